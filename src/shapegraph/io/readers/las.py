"""LAS and LAZ scans, through laspy. The classification is the label."""

import io
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.io.columns import COLORS, COORDINATES, Columns, flat_columns, unit_colors
from shapegraph.io.guards import check_complete, check_count, check_only_padding, failures_as, require
from shapegraph.io.readers.las_units import map_units

POINTS_AT_ONCE = 1_000_000
_RECORD_HEADER_SIZE = 54
_EXTENDED_RECORD_HEADER_SIZE = 60
_LOW_NOISE, _HIGH_NOISE = 7, 18
_CHANNELS = {"color": COLORS, "intensity": ("intensity",), "returns": ("return_number", "number_of_returns")}
_MOST_KEPT_BYTES = 600_000_000
"""Decoded points up to this size wait in memory for their labels. Larger files are decoded twice."""
_LEAST_IN_PARALLEL = 200_000
_SPARE_BYTES = 16  # more than the compressor adds after a chunk's last point


@dataclass(frozen=True, eq=False)
class LasScan(Shape):
    records: list[Any] | None = None
    """The file's decoded points, in chunks, which spare a writer decoding them again"""


def read_las(path: Path, channels: Collection[str] | None = None) -> Shape:
    """With `channels`, it is read to be labelled: with those of color, intensity and returns alone."""
    with opened_las(path, for_header=True) as reader:
        is_kept = reader.header.point_count * reader.header.point_format.size <= _MOST_KEPT_BYTES
    is_lean, wanted = channels is not None, _CHANNELS.keys() & (_CHANNELS if channels is None else channels)
    records: list[Any] | None = [] if is_lean and is_kept else None
    with opened_las(path, in_parallel=is_lean, layers=None if records == [] else wanted) as reader:
        if not reader.header.vlrs.get_by_id("LASF_Projection"):
            read_extended_records(reader, path)
        count, known = reader.header.point_count, set(reader.header.point_format.dimension_names)
        points, classes, withheld = np.empty((count, 3)), np.empty(count, np.uint8), np.empty(count, np.bool_)
        tables = {
            channel: np.empty((count, len(names)), np.uint8 if channel == "returns" else np.uint16)
            for channel, names in _CHANNELS.items()
            if channel in wanted and known >= set(names)
        }
        for rows, chunk in chunks_of(reader):
            for axis, name in enumerate("XYZ"):
                points[rows, axis] = chunk.array[name] * chunk.scales[axis] + chunk.offsets[axis]
            classes[rows], withheld[rows] = chunk.classification, np.asarray(chunk.withheld)
            for channel, table in tables.items():
                table[rows] = np.column_stack([chunk[name] for name in _CHANNELS[channel]])
            if records is not None:
                records.append(chunk)
        units = map_units(reader.header)
    # Zeros are the format's way to say that something was not measured.
    tables = {channel: table for channel, table in tables.items() if table.any()}
    excluded = withheld | (classes == _LOW_NOISE) | (classes == _HIGH_NOISE)
    fields: dict[str, Any] = {
        "labels": classes,
        "colors": unit_colors(tables["color"]) if "color" in tables else None,
        "intensity": tables["intensity"][:, 0] if "intensity" in tables else None,
        "returns": tables.get("returns"),
        "excluded": excluded if excluded.any() else None,
        "map_units": units,
    }
    return LasScan(points, **fields, records=records) if records else Shape(points, **fields)


def las_box(path: Path) -> NDArray[np.float64]:
    with opened_las(path) as reader:
        return np.array([reader.header.mins[:2], reader.header.maxs[:2]])


def las_columns(path: Path) -> Columns:
    with opened_las(path) as reader:
        return _columns(reader, [*COORDINATES, *list(reader.header.point_format.dimension_names)[3:]])


@contextmanager
def opened_las(
    path: Path, *, in_parallel: bool = False, layers: Collection[str] | None = None, for_header: bool = False
) -> Iterator[Any]:
    """A `laspy.LasReader` whose counts are checked.

    Args:
        layers: if given, only these channels need be decoded, beside places, returns, classes and flags.
        for_header: no point will be read, so their count goes unchecked. Checking may decode 50,000 of them.
    """
    require("laspy", "las")
    import laspy

    size, layer = path.stat().st_size, laspy.DecompressionSelection
    decoded = layer.all() if layers is None else layer.base() | layer.Z | layer.CLASSIFICATION | layer.FLAGS
    for channel, flag in (("color", layer.RGB), ("intensity", layer.INTENSITY)):
        decoded |= flag if channel in (layers or ()) else decoded
    with failures_as("truncated, or not a LAS file"):
        _check_records(path, size)
        with laspy.open(path, read_evlrs=False, decompression_selection=decoded) as reader:
            header = reader.header
            reader.laz_backend = laz_backend(header.point_count if in_parallel else 0)
            check_count(header.point_count, "points")
            if not header.point_count:
                raise ShapeError("there are no points")
            if not for_header:
                (_check_chunks if header.are_points_compressed else _check_room)(path, size, header)
            yield reader


def laz_backend(points: int) -> Any:
    """The parallel one's threads do not survive a fork, and worker processes fill the cores anyway."""
    import laspy

    is_worth_it = points >= _LEAST_IN_PARALLEL and parent_process() is None
    return laspy.LazBackend.LazrsParallel if is_worth_it else laspy.LazBackend.Lazrs


def chunks_of(reader: Any) -> Iterator[tuple[slice, Any]]:
    """All of a reader's points, some at a time, with their rows."""
    done = 0
    for chunk in reader.chunk_iterator(POINTS_AT_ONCE):
        yield slice(done, done + len(chunk)), chunk
        done += len(chunk)
    check_complete(reader.header.point_count, done, "points")


def read_extended_records(reader: Any, path: Path) -> None:
    room = path.stat().st_size // _EXTENDED_RECORD_HEADER_SIZE
    check_complete(reader.header.number_of_evlrs, room, "extended records")
    reader.read_evlrs()


def _columns(reader: Any, names: list[str]) -> Columns:
    arrays: Columns = {}
    for rows, chunk in chunks_of(reader):
        for name in names:
            values = np.asarray(chunk[name])
            if not rows.start:
                arrays[name] = np.empty((reader.header.point_count, *values.shape[1:]), values.dtype)
            arrays[name][rows] = values
    return flat_columns(arrays.items())


def _check_records(path: Path, size: int) -> None:
    """laspy would loop over any number of variable-length records that a header declares."""
    with path.open("rb") as file:
        signature, count = struct.unpack("<4s96xI", file.read(104))
    if signature == b"LASF":
        check_complete(count, size // _RECORD_HEADER_SIZE, "header records")


def _check_room(path: Path, size: int, header: Any) -> None:
    start, count, length = header.offset_to_point_data, header.point_count, header.point_format.size
    check_complete(count, (size - start) // length, "points")
    others = header.start_of_waveform_data_packet_record, header.start_of_first_evlr
    end = min(place for place in (size, *others) if place > start)
    with path.open("rb") as file:
        file.seek(start + count * length)
        check_only_padding(file.read(max(0, end - file.tell())), count, length, "points")


def _check_chunks(path: Path, size: int, header: Any) -> None:
    require("lazrs", "las")
    import lazrs

    start, record = header.offset_to_point_data, header.vlrs.get("LasZipVlr")[0].record_data
    with path.open("rb") as file:
        file.seek(start)
        (table_start,) = struct.unpack("<q", file.read(8))
        if table_start <= start:  # a writer that cannot seek puts the position last
            file.seek(size - 8)
            (table_start,) = struct.unpack("<q", file.read(8))
        if not start < table_start <= size - 8:
            raise ShapeError("truncated: the table of compressed chunks is missing")
        file.seek(table_start)
        # lazrs allocates for however many chunks the table declares, and ends the process if it cannot.
        check_complete(struct.unpack("<4xI", file.read(8))[0], size, "compressed chunks")
        file.seek(start)
        chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(record))
        *others, (most, length) = [chunk for chunk in chunks if chunk[1] > header.point_format.size]
        file.seek(start + 8 + sum(length for _, length in others))
        last = file.read(length)
    left = header.point_count - sum(count for count, _ in others)
    is_low = left <= 0
    if header.point_format.id >= 6:  # a chunk has its count after its first point
        is_low = left < struct.unpack_from("<I", last, header.point_format.size)[0]
    elif 0 < left < most:
        source = io.BytesIO(struct.pack("<q", 8 + length) + last + bytes(8))  # with an empty table of chunks
        decoder = lazrs.LasZipDecompressor(source, record)
        source.truncate(8 + length - _SPARE_BYTES)
        with suppress(lazrs.LazrsError):  # which a right count gives, since it needs the chunk's end
            decoder.decompress_many(bytearray(left * header.point_format.size))
            is_low = True
    if is_low:
        raise ShapeError(f"{header.point_count} points declared, but the file holds more")
