"""PTX and E57."""

import numpy as np
import pye57
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapegraph.errors import ShapeError
from shapegraph.io import read, write_labels

# A quarter turn about Z, then a shift.
HEADER = "1\n3\n100 200 5\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n100 200 5 1\n"
RAYS = "1 0 0 0.25 255 0 51\n0 0 0 0.5\n0 2 1 0.75 0 0 0\n"
PLACED = [[100, 201, 5], [98, 200, 6]]


def test_ptx_scans_are_placed_and_missed_rays_are_kept_unlabelled(tmp_path):
    (path := tmp_path / "a.ptx").write_text(HEADER + RAYS + HEADER.replace("5 1", "7 1") + RAYS)
    shape = read(path)
    assert shape.points.tolist() == [*PLACED, [100, 201, 7], [98, 200, 8]]
    np.testing.assert_allclose(np.c_[shape.intensity, shape.colors][0], [0.25, 1, 0, 0.2])
    write_labels(path, out := tmp_path / "a.csv", [1, 2, 3, 4])
    rows = [line.split(",") for line in out.read_text().splitlines()]
    assert [row[3] + row[-1] for row in rows] == ["labelscan", "10", "0", "20", "31", "1", "41"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + RAYS[:20], "truncated: 3 points declared, 1 found"),
        (HEADER + RAYS[:-5], "line 13 has fewer than 7 columns"),
        (HEADER + RAYS + RAYS, "truncated"),
        (RAYS * 4, "line 1 should be a scan's size"),
    ],
)
def test_faults_of_ptx_are_named(refusal, text, cause):
    assert cause in refusal("ptx", text)


def test_e57_scans_are_placed_by_their_poses(tmp_path, refusal):
    fields = dict(
        zip(
            ("cartesianX", "cartesianY", "cartesianZ"),
            np.array([[1.0, 9, 0], [0, 9, 2], [0, 9, 1]]),
            strict=True,
        )
    )
    fields |= {"cartesianInvalidState": np.int8([0, 2, 0]), "intensity": np.float32([0.25, 0, 0.75])}
    colors = {f"color{name}": np.uint8([51, 0, 255]) for name in ("Red", "Green", "Blue")}
    with pye57.E57(str(path := tmp_path / "é.e57"), "w") as file:
        file.write_scan_raw(
            fields | colors, rotation=np.sqrt([0.5, 0, 0, 0.5]), translation=np.array([100.0, 200, 5])
        )
        file.write_scan_raw(fields | colors)
    shape = read(path)
    np.testing.assert_allclose(shape.points, [*PLACED, [1, 0, 0], [0, 2, 1]], atol=1e-6)
    np.testing.assert_allclose(np.c_[shape.intensity, shape.colors[:, 0]], [[0.25, 0.2], [0.75, 1]] * 2)
    assert shape.unit == 1 and shape.scan_units == (1, 1, 1)
    assert "which fields" in refusal("e57", path.read_bytes().replace(b"prototype", b"prototypo"))
    assert "truncated" in refusal("e57", path.read_bytes()[:-1024])


def test_a_real_ptx(real_data):
    chair = np.loadtxt(real_data / "reported" / "chair.xyz")
    np.testing.assert_array_equal(read(real_data / "reported" / "scan.ptx").points, chair)


@settings(max_examples=50)
@given(place=st.integers(0, len(HEADER + RAYS)), damage=st.text("0159-.e\n x", max_size=3))
def test_damage_to_ptx_gives_a_valid_shape_or_one_line(load, place, damage):
    try:
        shape = load("ptx", (HEADER + RAYS)[:place] + damage + (HEADER + RAYS)[place + 1 :])
    except ShapeError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(shape.points).all()
