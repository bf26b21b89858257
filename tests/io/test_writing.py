"""Labelled files, as trimesh, laspy and the csv module read them."""

import csv
import sys

import laspy
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from laspy.vlrs.vlrlist import VLRList

from shapegraph.errors import ShapegraphError
from shapegraph.geometry.palette import label_colors
from shapegraph.io import check_target, read, write_labels

TARGETS = ["ply", "las", "laz", "csv"]


def columns_of(path):
    if path.suffix == ".ply":
        with path.open("rb") as file:
            records = trimesh.exchange.ply.load_ply(file)["metadata"]["_ply_raw"]["vertex"]["data"]
        return {name: records[name] for name in records.dtype.names}
    if path.suffix == ".csv":
        header, *rows = csv.reader(path.read_text("utf-8").splitlines())
        return dict(zip(header, np.array(rows).T, strict=True))
    scan = laspy.read(path)
    names = [*"xyz", *scan.point_format.dimension_names]
    return {name: np.array(scan[name]) for name in names} | {"label": np.array(scan.classification)}


def save(path, columns):
    names, count = list(columns), len(columns["x"])
    records = np.rec.fromarrays(list(columns.values()), names=names)
    types = [column.dtype for column in columns.values()]
    if path.suffix == ".csv":
        rows = [",".join(map(repr, row)) for row in records.tolist()]
        path.write_text("\n".join([",".join(names), *rows]))
    elif path.suffix == ".npy":
        np.save(path, records)
    elif path.suffix == ".npz":
        rest = dict(columns)
        np.savez(path, points=np.stack([rest.pop(axis) for axis in "xyz"], 1), **rest)
    elif path.suffix == ".ply":
        lines = "".join(f"property {kind} {name}\n" for kind, name in zip(types, names, strict=True))
        header = f"ply\nformat binary_big_endian 1.0\nelement vertex {count}\n{lines}end_header\n"
        path.write_bytes(header.encode() + records.astype(records.dtype.newbyteorder(">")).tobytes())
    else:
        sizes, kinds = " ".join(str(t.itemsize) for t in types), " ".join(t.kind.upper() for t in types)
        header = f"FIELDS {' '.join(names)}\nSIZE {sizes}\nTYPE {kinds}\nPOINTS {count}\nDATA binary\n"
        path.write_bytes(header.encode() + records.tobytes())
    return path


@pytest.fixture
def cloud(tmp_path):
    (tmp_path / "in.csv").write_text("x,y,z,label\n1,2,3,7\n4,5,6,8\n")
    return tmp_path / "in.csv"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("source", ["ply", "pcd", "csv", "npy", "npz"])
@settings(max_examples=4, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), count=st.integers(1, 40))
def test_every_point_and_property_is_kept(tmp_path_factory, source, target, seed, count):
    folder, random = tmp_path_factory.mktemp("round"), np.random.default_rng(seed)
    millimetres = random.integers(0, 10**6, (3, count)) + np.array([[5 * 10**8], [4 * 10**9], [-1000]])
    columns = dict(zip("xyz", millimetres / 1000, strict=True)) | {
        **{name: random.normal(size=count).astype("f4") for name in ("nx", "ny", "nz", "Roughness")},
        "gps_time": random.random(count) * 1e9,
        "intensity": random.integers(1, 65536, count).astype("u2"),
        "label": random.integers(-5, 5, count).astype("i4"),
    }
    labels, out = random.integers(0, 256, count), folder / f"out.{target}"
    write_labels(save(folder / f"in.{source}", columns), out, labels)
    written = columns_of(out)
    for name, column in (columns | {"label": labels, "original_label": columns["label"]}).items():
        tolerance = 1e-9 if name in "xyz" and target in ("las", "laz") else 0
        np.testing.assert_allclose(written[name].astype(column.dtype), column, rtol=0, atol=tolerance)
    assert read(out).labels.tolist() == labels.tolist()
    assert read(out).intensity.tolist() == columns["intensity"].tolist()


@pytest.mark.parametrize("target", TARGETS)
def test_a_second_run_keeps_both_earlier_labellings(cloud, target):
    first, second = cloud.with_name(f"1.{target}"), cloud.with_name(f"2.{target}")
    write_labels(cloud, first, [4, 65])
    write_labels(first, second, [12, 14])
    written = {name: column.astype(float).tolist() for name, column in columns_of(second).items()}
    previous = "original_classification" if target in ("las", "laz") else "original_label_2"
    assert [written[name] for name in ("original_label", previous, "label")] == [[7, 8], [4, 65], [12, 14]]


def test_a_mesh_keeps_its_faces_and_is_coloured_by_label(tmp_path):
    box = trimesh.creation.box()
    box.visual.vertex_colors = np.arange(32, dtype=np.uint8).reshape(8, 4)
    box.export(tmp_path / "in.ply")
    labels = np.array([-1, 0, 1, 2, 4, 12, 14, 2**40])
    write_labels(tmp_path / "in.ply", out := tmp_path / "out.ply", labels)
    mesh = trimesh.load(out, process=False)
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], box.vertices[box.faces])
    np.testing.assert_array_equal(mesh.visual.vertex_colors, np.c_[label_colors(labels), np.full(8, 255)])
    old = [columns_of(out)[f"original_{name}"] for name in ("red", "green", "blue", "alpha")]
    np.testing.assert_array_equal(np.stack(old, 1), box.visual.vertex_colors)
    assert read(out).labels.tolist() == labels.tolist()


def test_small_codes_have_colours_of_their_own():
    assert len(np.unique(label_colors(np.arange(-1, 256)), axis=0)) == 257


@pytest.mark.parametrize("largest", [31, 65])
@pytest.mark.parametrize("point_format", range(11))
def test_las_keeps_its_integers_records_and_extra_bytes(tmp_path, point_format, largest):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [0.001, 0.0025, 0.01], [500000.5, 4000000, -3]
    header.add_extra_dim(laspy.ExtraBytesParams("echo", "3i2", scales=[0.1] * 3, offsets=[1] * 3))
    header.add_extra_dim(laspy.ExtraBytesParams("depth", "i4", no_data=[-9]))
    header.vlrs.append(laspy.VLR("maker", 7, "notes", b"kept"))
    noise = np.random.default_rng(0).bytes(20 * header.point_format.size)
    old = laspy.LasData(header, laspy.PackedPointRecord.from_buffer(bytearray(noise), header.point_format))
    if point_format >= 6:
        old.evlrs = VLRList([laspy.VLR("maker", 8, "more", b"also")])
    old.write(tmp_path / "in.las")
    labels = np.arange(largest - 19, largest + 1)
    write_labels(tmp_path / "in.las", out := tmp_path / "out.las", labels)

    new = laspy.read(out)
    assert (new.point_format.id == point_format) == (largest == 31 or point_format >= 6)
    np.testing.assert_array_equal(new.classification, labels)
    np.testing.assert_array_equal(new.original_classification, old.classification)
    for name in {*"xyz", *old.point_format.dimension_names} - {"classification"}:
        if name == "scan_angle_rank" and largest > 31:
            np.testing.assert_allclose(new.scan_angle * 0.006, old[name], atol=0.003)
        else:
            np.testing.assert_array_equal(np.array(new[name]), np.array(old[name]))
    assert new.vlrs.get_by_id("maker")[0].record_data == b"kept"
    assert new.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[1].no_data == [-9]
    assert [record.record_data for record in new.evlrs or ()] == [b"also"] * (point_format >= 6)


@pytest.mark.parametrize("largest", [31, 65])
@pytest.mark.parametrize("is_stale", [False, True])
def test_las_keeps_extra_bytes_that_several_records_describe(tmp_path, is_stale, largest):
    old = laspy.create(point_format=1)
    kinds = {"deviation": "u2", "confidence": "u1", "distance": "f4", "group": "u4"}
    old.add_extra_dims([laspy.ExtraBytesParams(*each) for each in kinds.items()])
    old.x = old.deviation = old.confidence = old.distance = old.group = np.arange(1, 4)
    (first,), second = old.vlrs.get("ExtraBytesVlr"), laspy.vlrs.known.ExtraBytesVlr()
    second.extra_bytes_structs = first.extra_bytes_structs[1:]
    if not is_stale:  # otherwise the second only repeats part of the first
        del first.extra_bytes_structs[1:]
    old.vlrs.append(second)
    old.write(tmp_path / "in.las")
    assert len(laspy.read(tmp_path / "in.las").vlrs.get("ExtraBytesVlr")) == 2

    added = {"confidence": np.float32([0.5, 0.25, 1]), "height": np.float32([7, 8, 9])}
    write_labels(tmp_path / "in.las", out := tmp_path / "out.las", [2, 2, largest], added=added)
    new = laspy.read(out)
    *kept, old_class, confidence, height = new.point_format.extra_dimension_names
    assert kept == list(kinds) and all(list(new[name]) == [1, 2, 3] for name in kept)
    assert (old_class, height) == ("original_classification", "height")
    assert list(new[confidence]) == [0.5, 0.25, 1] and list(new.height) == [7, 8, 9]


@pytest.mark.parametrize("raw", [1, 8, 24])
@pytest.mark.parametrize("later", ["none", "intensity", "depth", "unknown type"])
def test_las_keeps_extra_bytes_that_are_described_badly_or_not_at_all(tmp_path, later, raw):
    old = laspy.create(point_format=1)
    old.add_extra_dims([laspy.ExtraBytesParams(name, "u1") for name in ["depth", *map(str, range(raw + 1))]])
    old.x = np.arange(3)
    extras = old.points.array.view(np.uint8).reshape(3, -1)[:, 28:]
    extras[:] = np.arange(extras.size).reshape(3, -1)
    (first,), second = old.vlrs.get("ExtraBytesVlr"), laspy.vlrs.known.ExtraBytesVlr()
    del first.extra_bytes_structs[1:]
    if later != "none":
        second.extra_bytes_structs = [laspy.vlrs.known.ExtraBytesStruct(later.encode(), 1)]
        if later == "unknown type":
            second.extra_bytes_structs[0].data_type = 99
        old.vlrs.append(laspy.VLR("LASF_Spec", 4, "", second.record_data_bytes()))
    old.write(tmp_path / "in.las")

    write_labels(
        tmp_path / "in.las", out := tmp_path / "out.las", [2] * 3, added={"h": np.float32([7, 8, 9])}
    )
    new = laspy.read(out)
    np.testing.assert_array_equal(new.points.array.view(np.uint8).reshape(3, -1)[:, 28:-5], extras)
    assert list(new.h) == [7, 8, 9] and list(new.depth) == list(extras[:, 0])
    if later in ("intensity", "depth"):
        assert list(new[f"{later}_2"]) == list(extras[:, 1])


@pytest.mark.parametrize("target", ["ply", "csv", "laz"])
def test_a_compressed_scan_keeps_its_fields_in_any_format(tmp_path, target):
    scan = laspy.create(point_format=3)
    scan.header.offsets, scan.header.scales = [500000, 4000000, 0], [0.001] * 3
    scan.x, scan.y, scan.gps_time, scan.red = np.c_[[500000.123, 4000000.456, 1e9 + 1e-6, 40000]]
    scan.write(tmp_path / "in.laz")
    write_labels(tmp_path / "in.laz", out := tmp_path / f"out.{target}", [65])
    names = ("x", "y", "gps_time", "original_red" if target == "ply" else "red", "label")
    assert [float(columns_of(out)[name][0]) for name in names] == [
        500000.123,
        4000000.456,
        1e9 + 1e-6,
        40000,
        65,
    ]


def test_las_keeps_in_extra_bytes_what_its_fields_would_round(tmp_path, caplog):
    columns = {"x": np.array([np.pi, 1e6]), "y": np.array([0.5, 0.123456]), "z": np.zeros(2)}
    columns |= {"intensity": np.array([0.25, 1]), **dict.fromkeys("rgb", np.array([1, 255]))}
    write_labels(save(tmp_path / "in.csv", columns), out := tmp_path / "out.las", [1, 2])
    scan = laspy.read(out)
    assert list(scan.point_format.extra_dimension_names) == ["original_intensity", "exact_x"]
    assert (scan.exact_x.tolist(), scan.original_intensity.tolist()) == ([np.pi, 1e6], [0.25, 1])
    assert (scan.red.tolist(), scan.header.y_scale) == ([257, 65535], 1e-6)
    assert "rounds x to" in caplog.text


def test_text_and_long_numbers_survive_and_formulas_stay_text(tmp_path, caplog):
    (source := tmp_path / "in.csv").write_text(
        "Survey\nid;X;Y;Z;=note;Temp (C);ns\n"
        '007;1,5;2;3;"=1+1;""é""";-2,5;1700000000123456789\n008;4;5;6;a, #b;;1700000000123456790\n',
        "utf-8",
    )
    write_labels(source, out := tmp_path / "out.csv", [-1, 300])
    assert {name: column.tolist() for name, column in columns_of(out).items()} == {
        **{"x": ["1.5", "4.0"], "y": ["2.0", "5.0"], "z": ["3.0", "6.0"], "label": ["-1", "300"]},
        **{"id": ["007", "008"], "'=note": ['\'=1+1;"é"', "a, #b"], "Temp (C)": ["-2.5", ""]},
        "ns": ["1700000000123456789", "1700000000123456790"],
    }
    assert read(out).labels.tolist() == [-1, 300]
    write_labels(source, out := tmp_path / "out.ply", [-1, 300])
    assert "lacks id, =note" in caplog.text
    assert (int(columns_of(out)["ns_high"][0]) << 32) + int(
        columns_of(out)["ns_low"][0]
    ) == 1700000000123456789


def test_text_that_is_not_utf_8_is_not_lost_silently(cloud, caplog):
    cloud.write_text("x,y,z,note\n1,2,3,Tür\n", "latin-1")
    write_labels(cloud, cloud.with_name("out.csv"), [1])
    assert "letters in note are lost" in caplog.text


@pytest.mark.parametrize("kind", ["pcd", "ply", "csv", "npy"])
def test_rows_with_no_return_are_left_out_of_the_shape_and_written_unlabelled(tmp_path, kind):
    rows = np.float32([[1, 2, 3, 7], [np.nan, np.nan, np.nan, 0], [np.inf, -np.inf, np.inf, 0], [4, 5, 6, 9]])
    source = save(tmp_path / f"in.{kind}", dict(zip("xyzh", rows.T, strict=True)))
    assert read(source).points.tolist() == [[1, 2, 3], [4, 5, 6]]
    for suffix, gap in (("ply", -(2**31)), ("csv", "")):
        write_labels(source, out := tmp_path / f"out.{suffix}", [1, 2])
        written = columns_of(out)
        np.testing.assert_array_equal(np.float32([written[name] for name in "xyzh"]).T, rows)
        assert written["label"][1:3].tolist() == [gap, gap]
        assert read(out).labels.tolist() == [1, 2]
    write_labels(source, out := tmp_path / "out.las", [1, 2])
    assert [columns_of(out)[name].tolist() for name in ("source_row", "h")] == [[0, 3], [7, 9]]


def test_degrees_are_written_beside_the_metres(tmp_path):
    (source := tmp_path / "in.csv").write_text("Lat,Lon,Alt\n47.5,8.25,300\n47.501,8.251,310\n")
    write_labels(source, out := tmp_path / "out.csv", [1, 2])
    assert [columns_of(out)[name].tolist() for name in ("Lat", "Lon")] == [
        ["47.5", "47.501"],
        ["8.25", "8.251"],
    ]
    np.testing.assert_array_equal(read(out).points, read(source).points)


def test_columns_are_written_under_the_names_given(tmp_path):
    (source := tmp_path / "in.txt").write_text("9 1.5 2 3 7\n8 4.5 5 6 6\n")
    write_labels(source, out := tmp_path / "out.csv", [1, 2], columns="id,x,y,z")
    assert out.read_text() == "x,y,z,label,id,column_5\n1.5,2.0,3.0,1,9,7\n4.5,5.0,6.0,2,8,6\n"


def small_scan(path, point_format=1, version="1.2", count=2):
    scan = laspy.create(point_format=point_format, file_version=version)
    scan.x, scan.y, scan.z = np.random.default_rng(0).random((3, count)) * 1000
    scan.write(path)
    return bytearray(path.read_bytes())


def test_las_1_0_is_relabelled(tmp_path):
    data = small_scan(source := tmp_path / "in.las")
    data[25] = 0
    source.write_bytes(data)
    write_labels(source, out := tmp_path / "out.las", [1, 2])
    assert columns_of(out)["label"].tolist() == [1, 2]
    np.testing.assert_array_equal(read(out).points, read(source).points)


def test_waveforms_are_not_lost_silently(tmp_path):
    data = small_scan(source := tmp_path / "in.las", 4, "1.3")
    data[227:235] = len(data).to_bytes(8, "little")
    source.write_bytes(data + b"waves" * 50)
    assert len(read(source).points) == 2
    with pytest.raises(ShapegraphError, match=r"in\.las: its waveforms"):
        check_target(source, tmp_path / "out.laz")


@pytest.mark.parametrize("suffix", TARGETS)
def test_a_full_disk_is_a_clear_error(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    small_scan(source := tmp_path / "in.las", count=20_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(ShapegraphError, match="cannot be written"):
            write_labels(source, tmp_path / f"out.{suffix}", np.ones(20_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [source]


def test_the_input_is_never_overwritten(cloud):
    before = cloud.read_bytes()
    (soft := cloud.with_name("soft.ply")).symlink_to(cloud)
    (hard := cloud.with_name("hard.csv")).hardlink_to(cloud)
    (beside := cloud.with_name("in_labels.csv")).write_text("1\n2")
    for target in (cloud, soft, hard, beside):
        with pytest.raises(ShapegraphError, match="never overwritten"):
            write_labels(cloud, target, [1, 2], overwrite=True)
    assert cloud.read_bytes() == before


def test_a_target_is_replaced_only_if_asked_and_only_whole(cloud, monkeypatch):
    (out := cloud.with_name("out.ply")).write_text("mine")
    with pytest.raises(ShapegraphError, match="already exists"):
        write_labels(cloud, out, [1, 2])

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ShapegraphError, match="No space"):
        patch.setattr("os.fsync", full)
        write_labels(cloud, out, [1, 2], overwrite=True)
    assert (out.read_text(), set(out.parent.iterdir())) == ("mine", {cloud, out})
    write_labels(cloud, out, [1, 2], overwrite=True)
    assert read(out).labels.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "labels", "cause"),
    [
        ("out.obj", [1, 2], "extension"),
        ("absent/out.ply", [1, 2], "does not exist"),
        ("out.las", [1, 256], "0 to 255, not 256"),
        ("out.laz", [-1, 2], "0 to 255, not -1"),
        ("out.csv", [1], "2 points, but there are 1 labels"),
        ("out.csv", [1, 2.5], "whole numbers"),
    ],
)
def test_refusals_leave_nothing_behind(cloud, name, labels, cause):
    with pytest.raises(ShapegraphError, match=cause):
        write_labels(cloud, cloud.parent / name, labels)
    assert list(cloud.parent.iterdir()) == [cloud]


def test_a_missing_extra_is_told_before_the_work(cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "lazrs", None)
    with pytest.raises(ShapegraphError, match=r"out\.laz.*pip install"):
        check_target(cloud, cloud.with_name("out.laz"))
