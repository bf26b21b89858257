"""What is written comes back exactly, and what is cut short does not come back at all."""

import io
import struct
from functools import partial

import laspy
import lzf
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shapegraph.errors import ShapeError

CORNER = np.eye(3)


def rows(table, prefix=""):
    return "".join(prefix + " ".join(map(repr, row)) + "\n" for row in table.tolist())


def off(points, faces):
    return f"OFF\n{len(points)} {len(faces)} 0\n{rows(points)}{rows(faces, '3 ')}".encode()


def obj(points, faces):
    return (rows(points, "v ") + rows(faces + 1, "f ")).encode()


def ply(points, faces, encoding, order=None):
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex {len(points)}\n"
        "property double x\nproperty double y\nproperty double z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()
    if order is None:
        return header + (rows(points) + rows(faces, "3 ")).encode()
    packed = b"".join(struct.pack(order + "B3i", 3, *face) for face in faces)
    return header + points.astype(order + "f8").tobytes() + packed


def by_trimesh(points, faces, file_type):
    data = trimesh.Trimesh(points, faces, process=False).export(file_type=file_type)
    return data.encode() if isinstance(data, str) else data


def saved(save, *unnamed, **named):
    stream = io.BytesIO()
    save(stream, *unnamed, **named)
    return stream.getvalue()


def pcd(points, encoding):
    header = f"FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nWIDTH {len(points)}\nHEIGHT 1\nDATA {encoding}\n"
    packed = lzf.compress(points.T.tobytes(), 2 * points.nbytes)
    bodies = {
        "ascii": rows(points).encode(),
        "binary": points.tobytes(),
        "binary_compressed": struct.pack("<2I", len(packed), points.nbytes) + packed,
    }
    return header.encode() + bodies[encoding]


def las(points, compress):
    scan = laspy.create(point_format=6)
    scan.x, scan.y, scan.z = points.T
    return saved(scan.write, do_compress=compress, laz_backend=laspy.LazBackend.Lazrs)


MESHES = {
    "off": off,
    "obj": obj,
    "text.ply": partial(ply, encoding="ascii"),
    "little.ply": partial(ply, encoding="binary_little_endian", order="<"),
    "big.ply": partial(ply, encoding="binary_big_endian", order=">"),
    "text.stl": partial(by_trimesh, file_type="stl_ascii"),
    "binary.stl": partial(by_trimesh, file_type="stl"),
    "glb": partial(by_trimesh, file_type="glb"),
    "npz": lambda points, faces: saved(np.savez_compressed, vertices=points, faces=faces),
}
CLOUDS = {
    "xyz": lambda points: rows(points).encode(),
    "csv": lambda points: ("x;y;z\n" + rows(points).replace(" ", ";").replace(".", ",")).encode(),
    "pts": lambda points: f"{len(points)}\n{rows(points)}".encode(),
    "npy": partial(saved, np.save),
    **{f"{kind}.pcd": partial(pcd, encoding=kind) for kind in ("ascii", "binary", "binary_compressed")},
}
SCANS = {"las": partial(las, compress=False), "laz": partial(las, compress=True)}


def clouds(elements):
    return arrays(np.float64, st.tuples(st.integers(1, 12), st.just(3)), elements=elements)


def small_file(kind):
    """One-digit numbers throughout, since no reader can tell that a last number lost digits."""
    points = np.r_[CORNER, [[2, 3, 4]]]
    if kind in MESHES:
        return MESHES[kind](points, np.array([[0, 1, 2], [3, 1, 2]]))
    return (CLOUDS | SCANS)[kind](points)


@pytest.mark.parametrize("kind", MESHES)
@settings(max_examples=15)
@given(extra=clouds(st.floats(-(2.0**20), 2.0**20, width=32)), data=st.data())
def test_mesh_round_trip(load, kind, extra, data):
    points = np.r_[CORNER, extra]
    corners = st.tuples(*[st.integers(0, len(points) - 1)] * 3)
    faces = np.array([(0, 1, 2), *data.draw(st.lists(corners, max_size=8))])
    shape = load(kind, MESHES[kind](points, faces))
    np.testing.assert_array_equal(shape.points[shape.faces], points[faces])
    if not kind.endswith("stl"):
        np.testing.assert_array_equal(shape.points, points)


@pytest.mark.parametrize("kind", CLOUDS)
@settings(max_examples=15)
@given(points=clouds(st.floats(allow_nan=False, allow_infinity=False)))
def test_cloud_round_trip(load, kind, points):
    shape = load(kind, CLOUDS[kind](points))
    np.testing.assert_array_equal(shape.points, points)
    assert shape.faces.shape == (0, 3)


@pytest.mark.parametrize("kind", sorted({*MESHES, *CLOUDS, *SCANS} - {"obj", "xyz", "csv"}))
def test_a_file_cut_at_any_byte_is_refused_or_whole(load, kind):
    """OBJ and plain tables declare no counts, so a cut between their lines leaves a valid file."""
    data = small_file(kind)
    whole = load(kind, data)
    for length in range(len(data)):
        try:
            shape = load(kind, data[:length])
        except ShapeError:
            continue
        assert length > len(data) - 20
        np.testing.assert_array_equal(shape.points, whole.points)
        np.testing.assert_array_equal(shape.faces, whole.faces)


@pytest.mark.parametrize("kind", [*MESHES, *CLOUDS, *SCANS])
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=25)
@given(place=st.integers(0, 2000), damage=st.binary(min_size=1, max_size=3))
def test_damage_gives_a_valid_shape_or_one_line(load, kind, place, damage):
    data = small_file(kind)
    place %= len(data)
    try:
        shape = load(kind, data[:place] + damage + data[place + len(damage) :])
    except ShapeError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(shape.points[shape.faces]).all()


@pytest.mark.parametrize("kind", ["off", "obj", "text.ply", "text.stl", "xyz", "csv", "pts", "ascii.pcd"])
@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n" + data.replace(b"\n", b" \n\n  "),
        lambda data: data.replace(b" ", b"\t").rstrip(),
        lambda data: b"# caf\xe9\n" + data.upper().replace(b".", b","),
    ],
    ids=["windows", "old-mac", "spaced", "tabs", "european"],
)
def test_text_as_other_programs_save_it(load, kind, resave):
    clean, shape = load(kind, small_file(kind)), load(kind, resave(small_file(kind)))
    np.testing.assert_array_equal(shape.points, clean.points)
    np.testing.assert_array_equal(shape.faces, clean.faces)
