import json
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from toy_data import box, write_clouds, write_mesh
from toy_step import assembly, plates

import shapegraph as sg
from shapegraph.cli import main
from shapegraph.data.workers import map_in_workers


@pytest.fixture
def inspect(capsys):
    return lambda *arguments: (main(["inspect", *map(str, arguments)]), *capsys.readouterr())


@pytest.fixture
def data(tmp_path):
    write_clouds(tmp_path, range(3), "{label}/train", ["ball", "rod"])
    write_mesh(tmp_path / "rod/test/flat.off", box((1, 0, 0)))
    (tmp_path / "rod/test/cut.off").write_text("OFF\n8 6 0\n")
    shutil.copy(tmp_path / "rod/train/rod0.npy", tmp_path / "rod/test/leak.npy")
    shutil.copy(tmp_path / "ball/train/ball0.npy", tmp_path / "ball/train/twin.npy")
    shutil.copy(tmp_path / "ball/train/ball1.npy", tmp_path / "rod/train/wrong.npy")
    return tmp_path


def test_a_file_is_described(inspect, tmp_path):
    status, out, _ = inspect(write_mesh(tmp_path / "box.off", box((1, 2, 3))))
    assert status == 0 and "1 x 2 x 3" in out and "12 triangles" in out
    (tmp_path / "scan.csv").write_text("x,y,z,label\n0,0,0,4\n1,0,0,65\n0,2,0,4\n")
    report = json.loads(inspect(tmp_path / "scan.csv", "--json")[1])
    assert (report["format"], report["vertices"], report["faces"]) == ("csv", 3, 0)
    assert (report["labels"], report["colors"], report["extent"]) == ({"4": 2, "65": 1}, False, [1, 2, 0])


def test_the_components_of_an_assembly_are_listed(inspect, tmp_path):
    out = inspect(path := assembly(tmp_path / "whole.step", "nut\x1b"))[1]
    assert "5 instances of 2 components" in out and "6 triangles on 3 faces" in out and "\x1b" not in out
    assert out.splitlines()[-1].split() == ["plate", "1", "4", "x", "2", "x", "1", "mm"]
    report = json.loads(inspect(path, "--json")[1])
    assert [(part["name"], part["count"]) for part in report["components"]] == [("nut\x1b", 4), ("plate", 1)]
    plates(tmp_path / "part.step", 1, 2)
    assert json.loads(inspect(tmp_path, "--json")[1])["assemblies"] == [str(path)]


def test_a_bad_file_gives_its_cause(inspect, data):
    status, out, err = inspect(data / "rod/test/cut.off", "--json")
    assert (status, err.count("\n")) == (1, 1)
    assert "truncated" in json.loads(out)["error"] and "cut.off: truncated" in err


def test_a_folder_is_counted_and_its_faults_are_listed(inspect, data):
    report = json.loads(inspect(data, "--json")[1])
    assert report["classes"] == {"ball": {"train": 4, "test": 0}, "rod": {"train": 4, "test": 1}}
    cut, flat = report["unreadable"]
    assert "truncated" in cut["error"] and "no area" in flat["error"]
    assert [(group["classes"], group["splits"]) for group in report["identical"]] == [
        (["rod"], ["test", "train"]),
        (["ball", "rod"], ["train"]),
        (["ball"], ["train"]),
    ]
    text = inspect(data)[1]
    assert all(part in text for part in ("9 usable shapes", "across splits", "across classes", "leak.npy"))


def test_workers_find_the_same(data, monkeypatch):
    expected = sg.inspect(data).to_json()
    monkeypatch.setattr(
        "shapegraph.inspection.parallel_map", partial(map_in_workers, workers=2, chunk_size=3)
    )
    assert sg.inspect(data).to_json() == expected


def test_a_folder_that_is_no_data_set_is_read_all_the_same(inspect, tmp_path):
    assert "no shape files" in inspect(tmp_path)[2]
    write_mesh(tmp_path / "a\x1b[31m.stl", box((1, 1, 1)))
    write_mesh(tmp_path / "b.stl", box((1, 1, 1)))
    _, out, _ = inspect(tmp_path)
    assert "2 usable shapes" in out and "no class folders" in out and r"a\x1b[31m.stl" in out


def test_inspecting_loads_neither_torch_nor_numba(data):
    code = (
        "import sys, shapegraph.cli as cli; cli.main(sys.argv[1:]);"
        "sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    )
    assert "9 usable" in subprocess.check_output([sys.executable, "-c", code, "inspect", data], text=True)


def test_copies_and_unread_formats_are_listed(inspect, data):
    np.savetxt(data / "rod/test/again.xyz", 1000 * np.load(data / "rod/train/rod2.npy")[::-1, [1, 2, 0]])
    (data / "rod/train/native.sldprt").touch()
    report = json.loads(inspect(data, "--json")[1])
    paths = [str(data / "rod/test/again.xyz"), str(data / "rod/train/rod2.npy")]
    assert report["copies"] == [{"paths": paths, "classes": ["rod"], "splits": ["test", "train"]}]
    assert report["unread"] == [str(data / "rod/train/native.sldprt")]
    text = inspect(data)[1]
    assert "native.sldprt" in text
    assert text.index("Copies of one shape across splits") < text.index("Identical files across classes")


def test_a_table_is_inspected(inspect, tmp_path):
    write_clouds(tmp_path, range(2), "{label}", ["rod"])
    (tmp_path / "list.csv").write_text("File;Family;Maker\nrod/rod0.npy;long;A\nrod/gone.npy;long;B\n")
    report = json.loads(inspect(tmp_path / "list.csv", "--label", "family", "--json")[1])
    assert report["classes"] == {"long": {"all": 1}}
    assert report["rows_without_file"] == ["line 3 (rod/gone.npy)"]
    assert report["files_without_row"] == [str(tmp_path / "rod/rod1.npy")]
    assert "1 file without a row:" in inspect(tmp_path / "list.csv", "--label", "maker")[1]
    assert "name it with --label" in inspect(tmp_path / "list.csv")[2]


def test_depth_and_columns_reach_the_files(inspect, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    np.savetxt(tmp_path / "a/b/c.xyz", [[1, 0, 0, 0], [2, 5, 0, 0], [3, 0, 6, 7]])
    assert list(json.loads(inspect(tmp_path, "--depth", 2, "--json")[1])["classes"]) == ["a/b"]
    assert "5 x 6 x 7" in inspect(tmp_path / "a/b/c.xyz", "--columns", "_,x,y,z")[1]
