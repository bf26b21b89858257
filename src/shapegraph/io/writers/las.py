"""LAS and LAZ, through laspy. The label is the class; what has no field of its own becomes extra bytes."""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError, ShapegraphError
from shapegraph.io.columns import COLORS, COORDINATES, Columns, free_name, meanings, plain_name
from shapegraph.io.guards import blaming, require
from shapegraph.io.readers.las import (
    POINTS_AT_ONCE,
    LasScan,
    chunks_of,
    laz_backend,
    opened_las,
    read_extended_records,
)
from shapegraph.io.writers.result import Result, set_aside
from shapegraph.storage import first_bytes
from shapegraph.text import warn

_MOST_EXTRAS = 341  # their descriptions share one record
_NAME_BYTES = 28  # of 32, to leave room for a number
_MOST_RAW_BYTES = 7  # in one description, since laspy takes a larger count's bits for flags
_LARGEST_OLD_CLASS = 31
_FORMAT_WITH_WIDE_CLASS = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
_DEGREES_PER_ANGLE_STEP = 0.006


def check_las_target(source: Path, path: Path, codes: NDArray[np.int64]) -> None:
    with blaming(path):
        require("laspy", "las")
        if path.suffix.lower() == ".laz":
            require("lazrs", "las")
    if path.name.lower().endswith(".copc.laz"):
        raise ShapegraphError(f"{path} would be a plain LAZ file, not a cloud-optimised one; leave out .copc")
    for code in codes[(codes < 0) | (codes > 255)][:1]:
        raise ShapegraphError(f"{path} holds labels from 0 to 255, not {code}; write PLY or CSV")
    if _is_las(source):
        with blaming(source), opened_las(source, for_header=True) as reader:
            if (
                reader.header.start_of_waveform_data_packet_record
                and reader.header.point_format.has_waveform_packet
            ):
                raise ShapeError(f"its waveforms would be lost in {path}; write PLY or CSV")


def write_las(file: BinaryIO, result: Result) -> None:
    import laspy

    header, chunks = _relabelled_scan(result) if _is_las(result.source) else _new_scan(result)
    for record in header.vlrs.get("ExtraBytesVlr"):
        for struct in record.extra_bytes_structs:
            if struct.data_type:  # laspy would give the range of a chunk's first point as that of all
                struct.options &= ~(struct.MIN_BIT_MASK | struct.MAX_BIT_MASK)
    is_compressed, backend = result.target.suffix.lower() == ".laz", laz_backend(len(result.labels))
    try:
        with laspy.LasWriter(
            file, header, is_compressed, backend, closefd=False, encoding_errors="ignore"
        ) as writer:
            for chunk in chunks:
                writer.write_points(chunk)
            if header.evlrs:
                writer.write_evlrs(header.evlrs)
    except Exception as error:
        if type(error).__name__ != "LazrsError":  # which hides the system's own error
            raise
        raise OSError(f"the disk may be full ({error})") from error


def _is_las(path: Path) -> bool:
    return first_bytes(path).startswith(b"LASF")


def _new_scan(result: Result) -> tuple[Any, Iterator[Any]]:
    import laspy

    shape, rest = result.shape, result.table(with_text=False, with_gaps=False)[1]
    header = laspy.LasHeader(version="1.4", point_format=6 if shape.colors is None else 7)
    header.global_encoding.wkt = True
    header.generating_software = "shapegraph"
    once = np.ones(len(shape.points), np.uint8)
    fields: Columns = {"classification": result.labels, "return_number": once, "number_of_returns": once}
    fields |= _take_standard(rest, header.point_format, shape.colors)
    grids = [_grid(values) for values in shape.points.T]
    header.scales, header.offsets = np.array(grids).T
    for axis, values, grid in zip(COORDINATES, shape.points.T, grids, strict=True):
        fields[axis.upper()] = _steps(values, *grid).astype(np.int32)
        if not _keeps_digits(values, *grid, np.float32):
            rest[f"exact_{axis}"] = values
    if rounded := [axis for axis in COORDINATES if f"exact_{axis}" in rest]:
        warn(
            f"{result.target} rounds {', '.join(rounded)} to steps of at most {header.scales.max():g}, the "
            "finest that LAS allows here; every digit is in extra fields such as exact_" + rounded[0]
        )

    reserved = {*header.point_format.dimension_names, *header.point_format.dtype().names}
    reserved |= laspy.point.dims.OLD_LASPY_NAMES.keys()
    extras = {name: _storable(c) for name, c in set_aside(rest, reserved.__contains__, _spelled).items()}
    if len(extras) > _MOST_EXTRAS:
        raise ShapegraphError(
            f"LAS holds {_MOST_EXTRAS} extra properties, not {len(extras)}; write PLY or CSV"
        )
    header.add_extra_dims([laspy.ExtraBytesParams(name, column.dtype) for name, column in extras.items()])

    def chunk(start: int) -> Any:
        points = laspy.PackedPointRecord.zeros(min(POINTS_AT_ONCE, len(once) - start), header.point_format)
        for name, column in (fields | extras).items():
            points[name] = column[start : start + POINTS_AT_ONCE]
        return points

    return header, map(chunk, range(0, len(once), POINTS_AT_ONCE))


def _take_standard(rest: Columns, point_format: Any, colors: NDArray[np.float32] | None) -> Columns:
    """Move out of `rest` the properties that one of the format's own fields holds without loss."""
    names = list(rest)
    found = {plain_name(name): name for name in reversed(names)}
    found |= {meaning: names[at] for meaning, at in meanings(names).items()}
    fields: Columns = {}
    if colors is not None:
        for name, values in zip(COLORS, colors.T, strict=True):
            fields[name] = np.rint(values * 65535).astype(np.uint16)
            if name in found and rest[found[name]].dtype.kind in "iu":
                del rest[found[name]]
    for field in point_format.dimensions:
        source = found.get(plain_name(field.name))
        if source is None or field.name in ("X", "Y", "Z", "classification", *COLORS):
            continue
        column = rest[source]
        if field.min <= float(column.min()) and float(column.max()) <= field.max:
            stored = column.astype(field.dtype or np.uint8, copy=False)
            if np.array_equal(stored.astype(column.dtype), column):
                fields[field.name] = stored
                del rest[source]
    return fields


def _grid(values: NDArray[np.float64]) -> tuple[float, float]:
    """The scale and offset of the coarsest decimal steps, from a thousandth down, that keep every digit."""
    low, high = float(values.min()), float(values.max())
    offset = float(round(low / 2 + high / 2))
    finest = math.floor(math.log10(2e9 / max(high - offset, offset - low, 1e-6)))
    for decimals in range(3, finest):
        if all(_keeps_digits(some, 10.0**-decimals, offset) for some in (values[:1000], values)):
            return 10.0**-decimals, offset
    return 10.0**-finest, offset


def _steps(values: NDArray[np.float64], scale: float, offset: float) -> NDArray[np.float64]:
    return np.rint((values - offset) / scale)


def _keeps_digits(values: NDArray[np.float64], scale: float, offset: float, kind: type = np.float64) -> bool:
    """Whether the values come back but for the rounding of a sum, or exactly once rounded to `kind`."""
    for start in range(0, len(values), POINTS_AT_ONCE):
        some = values[start : start + POINTS_AT_ONCE]
        back = _steps(some, scale, offset) * scale + offset
        is_close = np.abs(back - some) <= 2**-51 * (np.abs(some) + abs(offset))
        with np.errstate(over="ignore"):
            if not (is_close | (back.astype(kind) == some)).all():
                return False
    return True


def _spelled(name: str) -> str:
    return name.encode()[:_NAME_BYTES].decode(errors="ignore") or "_"


def _storable(column: NDArray[Any]) -> NDArray[Any]:
    kind = {"b1": "u1", "f2": "f4", "f16": "f8"}.get(column.dtype.str[1:], column.dtype.str[1:])
    return column.astype(kind, copy=False)


def _relabelled_scan(result: Result) -> tuple[Any, Iterator[Any]]:
    """The header and the chunks of points of a scan with new classes, and all else as it was."""
    import laspy

    with blaming(result.source), opened_las(result.source, for_header=True) as reader:
        read_extended_records(reader, result.source)
        header = deepcopy(reader.header)
    result.check_count(header.point_count)
    if header.version.minor == 0:  # laspy writes no LAS 1.0, and 1.1 has the same layout
        header.version = laspy.header.Version(1, 1)

    described = _described(header)
    for records in filter(None, (header.vlrs, header.evlrs)):
        # A cloud-optimised file's index points into compressed chunks that are not kept.
        records[:] = [record for record in records if record.user_id != "copc"]
    if result.labels.max() > _LARGEST_OLD_CLASS and header.point_format.id in _FORMAT_WITH_WIDE_CLASS:
        wider = laspy.PointFormat(_FORMAT_WITH_WIDE_CLASS[header.point_format.id])
        wider.dimensions.extend(header.point_format.extra_dimensions)
        header.set_version_and_point_format(laspy.header.Version(1, 4), wider)
        if header.vlrs.get("GeoKeyDirectoryVlr") and not header.vlrs.get("WktCoordinateSystemVlr"):
            warn(
                f"{result.target} is LAS 1.4, since classes over 31 need that. Its coordinate system "
                "is still in GeoTIFF keys, which some programs ignore in LAS 1.4"
            )
        else:
            header.global_encoding.wkt = True
    taken = _name_apart(described, header.point_format)
    old_class = free_name("original_classification", taken)
    added = {free_name(name, taken): column for name, column in result.added.items()}
    kinds = {old_class: np.uint8} | {name: column.dtype for name, column in added.items()}
    header.add_extra_dims([laspy.ExtraBytesParams(name, kind) for name, kind in kinds.items()])
    # laspy describes the extra bytes anew, and forgets which value means "no data".
    header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[: -len(kinds)] = described
    fields = added | {"classification": result.labels}
    return header, (
        _chunk(old, header.point_format, old_class, {name: column[rows] for name, column in fields.items()})
        for rows, old in _old_chunks(result)
    )


def _described(header: Any) -> list[Any]:
    """Descriptions of all the extra bytes.

    Some programs add a record of their own, where laspy reads only the first. The others count if they fit.
    """
    import laspy

    records = [record.extra_bytes_structs for record in header.vlrs.get("ExtraBytesVlr")] or [[]]
    for structs in ([struct for record in records for struct in record], list(records[0])):
        with suppress(laspy.errors.UnknownExtraType):
            left = header.point_format.num_extra_bytes - sum(struct.dtype().itemsize for struct in structs)
            if left >= 0:
                break
    for start in range(0, left, _MOST_RAW_BYTES):
        structs.append(
            laspy.vlrs.known.ExtraBytesStruct(b"ExtraBytes", (0, min(_MOST_RAW_BYTES, left - start)))
        )
    return structs


def _name_apart(structs: list[Any], point_format: Any) -> set[str]:
    """Number the names that a standard field or an earlier one has. Returns all that are then in use."""
    taken = {*point_format.standard_dimension_names}
    for struct in structs:
        if (name := struct.format_name()) in taken:
            struct.name = (name := free_name(_spelled(name), taken)).encode()
        taken.add(name)
    return taken


def _old_chunks(result: Result) -> Iterator[tuple[slice, Any]]:
    if isinstance(result.shape, LasScan) and result.shape.records:
        for number, chunk in enumerate(result.shape.records):
            yield slice(number * POINTS_AT_ONCE, (number + 1) * POINTS_AT_ONCE), chunk
    else:
        with blaming(result.source), opened_las(result.source, in_parallel=True) as reader:
            yield from chunks_of(reader)


def _chunk(old: Any, point_format: Any, old_class: str, fields: Columns) -> Any:
    import laspy

    new = laspy.PackedPointRecord.zeros(len(old), point_format)
    if point_format.id == old.point_format.id:
        raw = old.array.view(np.uint8).reshape(len(old), -1)
        new.array.view(np.uint8).reshape(len(old), -1)[:, : raw.shape[1]] = raw
    else:
        for name in old.point_format.dimension_names:
            if name == "scan_angle_rank":
                new["scan_angle"] = np.rint(old[name] / _DEGREES_PER_ANGLE_STEP)
            elif name in old.array.dtype.names:
                new.array[name] = old.array[name]
            else:  # a few bits of a byte
                new[name] = np.asarray(old[name])
    new[old_class] = np.asarray(old["classification"])
    for name, column in fields.items():
        new[name] = column.astype(np.uint8) if name == "classification" else column
    return new
