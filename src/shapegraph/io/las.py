"""LAS and LAZ scans, through laspy. The classification is the label."""

import struct
from pathlib import Path

import numpy as np

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.io.columns import cloud_from_named
from shapegraph.io.libraries import failures_as, require
from shapegraph.io.limits import check_complete, check_count

_POINTS_AT_ONCE = 1_000_000
_RECORD_HEADER_SIZE = 54


def read_las(path: Path) -> Shape:
    require("laspy", "las")
    import laspy

    size = path.stat().st_size
    with failures_as("truncated, or not a LAS file"):
        _check_records(path, size)
        # The parallel decoder would start a thread pool in every worker process.
        with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as reader:
            header = reader.header
            check_count(header.point_count, "points")
            if header.are_points_compressed:
                require("lazrs", "las")
                _check_chunk_table(path, size, header.offset_to_point_data)
            else:
                room = (size - header.offset_to_point_data) // header.point_format.size
                check_complete(header.point_count, room, "points")
            colors = [
                name for name in header.point_format.dimension_names if name in ("red", "green", "blue")
            ]
            names = ["x", "y", "z", "classification", *colors]
            chunks = [
                [np.array(chunk[name]) for name in names] for chunk in reader.chunk_iterator(_POINTS_AT_ONCE)
            ]
    if not chunks:
        raise ShapeError("there are no points")
    columns = dict(zip(names, map(np.concatenate, zip(*chunks, strict=True)), strict=True))
    check_complete(header.point_count, len(columns["x"]), "points")
    return cloud_from_named(columns)


def _check_records(path: Path, size: int) -> None:
    """laspy would loop over any number of variable-length records that a header declares."""
    with path.open("rb") as file:
        signature, count = struct.unpack("<4s96xI", file.read(104))
    if signature == b"LASF":
        check_complete(count, size // _RECORD_HEADER_SIZE, "header records")


def _check_chunk_table(path: Path, size: int, points_start: int) -> None:
    """lazrs allocates for however many chunks the table declares, and ends the process if it cannot."""
    with path.open("rb") as file:
        file.seek(points_start)
        (table_start,) = struct.unpack("<q", file.read(8))
        if table_start <= points_start:  # a writer that cannot seek puts the position last
            file.seek(size - 8)
            (table_start,) = struct.unpack("<q", file.read(8))
        if not points_start < table_start <= size - 8:
            raise ShapeError("truncated: the table of compressed chunks is missing")
        file.seek(table_start)
        check_complete(struct.unpack("<4xI", file.read(8))[0], size, "compressed chunks")
