"""PTX and E57: the scans of a terrestrial scanner's stations, each placed by its pose."""

import struct
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.io.columns import COLORS, COORDINATES, NORMALS, Columns, cloud_from_named, narrowed, padded
from shapegraph.io.guards import check_complete, check_count, failures_as, require
from shapegraph.io.readers.gltf import local_matrix
from shapegraph.io.readers.lines import Lines, decode

_PTX_HEADER_LINES = 10
_E57_COLORS = dict(zip(("colorRed", "colorGreen", "colorBlue"), COLORS, strict=True))


def read_ptx(path: Path) -> Shape:
    return cloud_from_named(ptx_columns(path))


def read_e57(path: Path) -> Shape:
    return replace(cloud_from_named(e57_columns(path)), unit=1.0)


def ptx_columns(path: Path) -> Columns:
    """A scan is its columns and rows, its position and axes, a matrix that acts on rows, then every ray."""
    rest, scans = Lines.of(decode(path.read_bytes())), []
    while rest:
        header, rest = rest.split_off(_PTX_HEADER_LINES, "header lines")
        header[:2].refuse(np.array([not n.isdecimal() for n in header.text[:2]]), "should be a scan's size")
        rows, rest = rest.split_off(int(header[:2].table(1).prod()), "points")
        # Some programs write no colour for a ray that met nothing.
        rays = rows.rows()
        rows.refuse(rays.sizes < 3, "is truncated: a point needs x, y and z")
        points, width = rays.columns(0, 3), int(rays.sizes.max(initial=3))
        is_return = np.count_nonzero(points, axis=1) > 0
        rows.refuse(is_return & (rays.sizes < width), f"has fewer than {width} columns")
        table = np.zeros((len(rows), width))
        table[np.arange(width) < rays.sizes[:, None]] = rays.values
        names = [*COORDINATES, *["intensity"] * (width in (4, 7, 10)), *COLORS * (width >= 6)]
        columns = dict(zip(padded(names, width), map(narrowed, table.T), strict=True))
        scans.append(columns | _placed(points, is_return, header[6:].table(4).T))
    return _together(scans)


def e57_columns(path: Path) -> Columns:
    require("pye57", "e57")
    from pye57 import libe57

    with failures_as("truncated, or not an E57 file"):
        _check_prototypes(path)
        # Not pye57.E57, which narrows colours to bytes, and has a path on which it deletes its file.
        with closing(libe57.ImageFile(str(path), "r")) as file:
            scans = list(file.root()["data3D"])
            check_count(sum(scan["points"].childCount() for scan in scans), "points")
            return _together([_e57_scan(file, scan) for scan in scans if scan["points"].childCount()])


def _check_prototypes(path: Path) -> None:
    """libE57 crashes the process on records whose fields are not described."""
    with path.open("rb") as file:
        start, length, page = struct.unpack("<24x3Q", file.read(48))
        file.seek(start - start % page)
        stored = file.read(min(2 * (length + page), path.stat().st_size))
    # Each page ends in a checksum.
    text = b"".join(stored[at : at + page - 4] for at in range(0, len(stored), page))[start % page :][:length]
    for records in ElementTree.fromstring(text).iterfind(".//*[@type='CompressedVector']"):
        if records.find("{*}prototype") is None:
            raise ShapeError("damaged: a scan does not say which fields its points have")


def _e57_scan(file: Any, scan: Any) -> Columns:
    from pye57 import libe57

    count, prototype = scan["points"].childCount(), libe57.StructureNode(scan["points"].prototype())
    nodes = map(prototype.get, range(prototype.childCount()))
    numbers = libe57.E57_INTEGER, libe57.E57_SCALED_INTEGER, libe57.E57_FLOAT
    fields = {node.elementName(): np.empty(count) for node in nodes if node.type() in numbers}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(file, name, values, count, True, True))
    with closing(scan["points"].reader(buffers)) as reader:
        check_complete(count, reader.read(), "points")

    if "cartesianX" in fields:
        points, state = np.column_stack([fields.pop(f"cartesian{a}") for a in "XYZ"]), "cartesianInvalidState"
    else:
        reach, turn, tilt = (fields.pop(f"spherical{name}") for name in ("Range", "Azimuth", "Elevation"))
        directions = np.column_stack([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)])
        points, state = reach[:, None] * directions, "sphericalInvalidState"
    pose = {
        part: [scan["pose"][part][axis].value() for axis in axes]
        for part, axes in (("rotation", "xyzw"), ("translation", "xyz"))
        if scan.isDefined("pose") and scan["pose"].isDefined(part)
    }
    matrix = local_matrix({part: values for part, values in pose.items() if any(values)})
    columns = _placed(points, fields.pop(state, np.zeros(count)) == 0, matrix)
    if "nor:normalX" in fields:
        normals = matrix[:3, :3] @ [fields.pop(f"nor:normal{axis}") for axis in "XYZ"]
        columns |= dict(zip(NORMALS, normals, strict=True))
    return columns | {_E57_COLORS.get(name, name): narrowed(values) for name, values in fields.items()}


def _placed(
    points: NDArray[np.float64], is_return: NDArray[np.bool_], matrix: NDArray[np.float64]
) -> Columns:
    placed = np.where(is_return, matrix[:3, :3] @ points.T + matrix[:3, 3:], np.nan)
    return dict(zip(COORDINATES, placed, strict=True))


def _together(scans: list[Columns]) -> Columns:
    """What all scans have, and which scan each row is from."""
    if len(scans) < 2:
        if not scans:
            raise ShapeError("there are no points")
        return scans[0]
    shared = [name for name in scans[0] if all(name in scan for scan in scans)]
    places = np.repeat(np.arange(len(scans), dtype=np.int32), [len(scan["x"]) for scan in scans])
    return {name: np.concatenate([scan[name] for scan in scans]) for name in shared} | {"scan": places}
