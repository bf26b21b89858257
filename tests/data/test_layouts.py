import pytest

from shapegraph.data import find_files, find_samples
from shapegraph.errors import ShapegraphError
from shapegraph.storage import write_record


def make(root, files):
    for name in files.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def found(root):
    return " ".join(f"{sample.path.stem}:{sample.label}:{sample.split}" for sample in find_samples(root))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("nut/b.STL nut/m6/steel/c.obj bolt/a.npy", "a:bolt:None b:nut:None c:nut:None"),
        ("nut/Train/x/c.off nut/TEST/b.off bolt/valid/a.off", "a:bolt:val b:nut:test c:nut:train"),
        ("train/nut/x/b.off Validation/nut/a.off", "a:nut:val b:nut:train"),
        ("car/17/model.json car/17/model.obj", "model:car:None"),
        ("car/a.off train/b.off", "a:car:None b:train:None"),
        ("car/train/a.off train/test/b.off", "a:car:train b:train:test"),
        ("test/train/a.off train/car/b.off", "a:train:test b:car:train"),
        ("invalid/a.off valid/b.off", "a:invalid:None b:valid:None"),
    ],
)
def test_layouts(tmp_path, caplog, files, expected):
    assert found(make(tmp_path, files)) == expected
    assert not caplog.records


def test_clutter_is_passed_over_in_silence(tmp_path, caplog):
    clutter = "README.md nut/.DS_Store nut/._a.off nut/a.jpg .git/b.off __MACOSX/nut/c.off"
    make(tmp_path, f"nut/a.off nut/run.json {clutter} runs/1/d.npy runs/2/metrics.csv runs/3/metrics.csv")
    for record in ("1/model.json", "2/run.json", "3/pending.json"):
        write_record(tmp_path / "runs" / record, {})
    assert found(tmp_path) == "a:nut:None"
    assert not caplog.records


def test_what_may_be_a_shape_is_not_dropped_in_silence(tmp_path, caplog):
    assert found(make(tmp_path, "nut/a.off \x1bloose.off gear/b.sldprt")) == "a:nut:None"
    assert r"\x1bloose.off" in caplog.text
    assert str(tmp_path / "gear") in caplog.text


def test_links_are_followed_but_not_in_circles(tmp_path):
    root = make(tmp_path, "data/nut/b.off elsewhere/a.off") / "data"
    (root / "bolt").symlink_to(tmp_path / "elsewhere")
    (root / "nut/up").symlink_to(tmp_path)
    (root / "nut/self").symlink_to(root / "nut/self")
    (root / "nut/gone.off").symlink_to(tmp_path / "nothing")
    assert found(root) == "a:bolt:None b:nut:None gone:nut:None"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("", "does not exist"),
        ("notes.md", "no shape files"),
        ("a.off b.off", "no class folders"),
        ("train/a.off test/b.off", "no class folder"),
        ("nut/train/a.off nut/b.off", "b.off is not"),
        ("nut/train/a.off bolt/b.off", "b.off is not"),
        ("train/nut/a.off bolt/b.off", "among class folders"),
        ("nut/a.off test/b.off", "among class folders"),
        ("nut/a.off valid/b.off", "among class folders"),
        ("ModelNet/chair/test/a.off", "too deep"),
    ],
)
def test_a_folder_that_is_no_data_set_is_refused(tmp_path, files, cause):
    with pytest.raises(ShapegraphError, match=cause):
        find_samples(make(tmp_path / "data", files))


def test_folders_expand_and_named_files_stay(tmp_path):
    make(tmp_path, "in/b.off in/a/c.ply in/notes.md")
    files = find_files([tmp_path / "missing.stl", str(tmp_path / "in")])
    assert [file.name for file in files] == ["missing.stl", "c.ply", "b.off"]


def test_a_folder_with_nothing_to_predict_is_refused(tmp_path):
    with pytest.raises(ShapegraphError, match="no shape files"):
        find_files([tmp_path])
