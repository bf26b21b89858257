"""Points as rows of text: XYZ, PTS, TXT and CSV."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.io.columns import MOST_COLUMNS, cloud_from_named, cloud_from_unnamed
from shapegraph.io.limits import check_complete
from shapegraph.io.lines import COMMENT, Lines, decode
from shapegraph.io.table_layout import Layout, cells, declared_count, find_layout, is_comment

_SUMMARY = re.compile(r'[\s",;|]*((grand |sub)?totals?|sum|summe|average|mean)\b', re.IGNORECASE)


def read_table(path: Path) -> Shape:
    text = decode(path.read_bytes()).replace("\N{MINUS SIGN}", "-")
    every = text.split("\n")
    lines = Lines(every, np.arange(1, len(every) + 1)).where(
        [bool(line.strip(' \t\xa0,;|"\x1a')) for line in every]
    )
    layout = find_layout(lines)
    preamble, rows = lines.text[: layout.first_row], lines[layout.first_row :]
    if any(mark in text for mark in "#/%") or (layout.is_named and preamble):
        # Joined files repeat their header.
        repeated = {line for line in preamble if declared_count(line) is None}
        rows = rows.where([line not in repeated and not is_comment(line) for line in rows.text])
    while len(rows) > 1 and _SUMMARY.match(rows.text[-1]):
        rows = rows[:-1]
    counts = [count for count in map(declared_count, preamble) if count is not None]
    if counts:
        rows = _counted_rows(rows, counts[-1])

    table = _numbers(rows, layout)
    if layout.is_named:
        return cloud_from_named(dict(zip(layout.columns, table.T, strict=True)))
    if counts and path.suffix.lower() == ".pts" and table.shape[1] in (4, 7):
        return cloud_from_unnamed(np.delete(table, 3, axis=1))  # Leica's fourth column is intensity
    cloud = cloud_from_unnamed(table)
    _refuse_ambiguous(table, layout, cloud)
    return cloud


def _counted_rows(rows: Lines, declared: int) -> Lines:
    """A PTS file may hold several scans, each after its own count."""
    is_point = np.ones(len(rows), bool)
    start = 0
    while True:
        check_complete(declared, len(rows) - start, "points")
        start += declared
        following = declared_count(rows.text[start]) if start < len(rows) else None
        if following is None:
            rows[start:].refuse_surplus()
            return rows.where(is_point.tolist())
        is_point[start] = False
        start, declared = start + 1, following


def _numbers(rows: Lines, layout: Layout) -> NDArray[np.float64]:
    wanted = list(layout.columns.values())
    with suppress(ValueError):  # a table of nothing but plain numbers needs no loop
        table = np.loadtxt(rows.text, delimiter=layout.separator, comments=None, ndmin=2)
        if table.shape == (len(rows), layout.width):
            return table[:, wanted]

    picked = []
    for index, line in enumerate(rows.text):
        row = cells(line, layout.separator)
        if "#" in line and not _fits(row, layout.width, wanted):
            row = cells(COMMENT.sub("", line), layout.separator)
        if len(row) < layout.width or "".join(row[layout.width :]).strip():
            raise rows.error(index, f"has {len(row)} columns where {layout.width} are expected")
        for column in wanted:
            if len(row[column].split()) != 1:
                raise rows.error(
                    index, f"has {row[column][:40]!r} in column {column + 1}, where a number should be"
                )
        picked.append(" ".join([row[column] for column in wanted]))
    return _with_decimal_points(Lines(picked, rows.numbers)).table(len(wanted))


def _fits(row: list[str], width: int, wanted: list[int]) -> bool:
    """Whether any # in the row is part of a name, and not the start of a comment."""
    return len(row) == width and not any("#" in row[column] for column in wanted)


def _with_decimal_points(rows: Lines) -> Lines:
    has_commas = np.array(["," in line for line in rows.text])
    if has_commas.any() and any("." in line for line in rows.text):
        rows.refuse(
            has_commas, "has a comma in a number, among numbers with points; remove thousands separators"
        )
    return Lines([line.replace(",", ".") for line in rows.text], rows.numbers)


def _refuse_ambiguous(table: NDArray[np.float64], layout: Layout, cloud: Shape) -> None:
    """Tables without a header whose first three columns may well not be x, y and z."""
    if table.shape[1] > max(MOST_COLUMNS, len(table)):
        raise ShapeError(f"{len(table)} rows of {table.shape[1]} numbers; write one point to a line")
    could_be_halves = layout.separator == "," and table.shape[1] == 6 and (table[:, 1::2] >= 0).all()
    if could_be_halves and (table % 1 == 0).all() and cloud.normals is None:
        raise ShapeError(
            "commas may mark both decimals and columns; use decimal points, or add a header line"
        )
