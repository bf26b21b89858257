"""What the columns of a table of points mean: by their names or, with none, by their values."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape

COORDINATES = ("x", "y", "z")
_NORMALS = ("nx", "ny", "nz")
_COLORS = ("red", "green", "blue")
LABEL_NAMES = ("label", "labels", "class", "classification", "seg", "segment", "semantic")
MOST_COLUMNS = 16
"""An unnamed table with more is taken to have a point in each column."""
_MOST_LABELS_AFTER_COLORS = 64

_AXIS_FORMS = ("{}", "pos{}", "position{}", "point{}", "{}coord", "{}coordinate", "coord{}", "{}pos", "{}1")
_SURVEY_NAMES = {"x": ("easting", "east"), "y": ("northing", "north"), "z": ("elevation", "height")}
# Where a table has two columns of one meaning, the spelling listed first wins.
_SPELLINGS = {
    **{
        axis: (*(form.format(axis) for form in _AXIS_FORMS), f"points{index}", *_SURVEY_NAMES[axis])
        for index, axis in enumerate(COORDINATES)
    },
    **{name: (name, f"normal{name[1]}") for name in _NORMALS},
    **{name: (name, name[0], f"diffuse{name}", f"{name[0]}f") for name in _COLORS},
    "label": LABEL_NAMES,
}
# A unit in brackets or after the name, CloudCompare's prefix, and punctuation.
_DECORATION = re.compile(r"\(.*\)|\[.*\]|[_ /](mm|cm|m|in|ft)$|^scalar_|[^a-z0-9]")


def meanings(names: list[str]) -> dict[str, int]:
    """The position of each column that a shape has a use for."""
    plain = [_DECORATION.sub("", name.strip().lower()) for name in names]
    return {
        meaning: plain.index(spelling)
        for meaning, spellings in _SPELLINGS.items()
        for spelling in reversed(spellings)
        if spelling in plain
    }


def cloud_from_named(columns: Mapping[str, NDArray[Any]]) -> Shape:
    names = list(columns)
    found = {meaning: columns[names[index]] for meaning, index in meanings(names).items()}

    def stacked(parts: tuple[str, ...]) -> NDArray[Any] | None:
        return np.stack([found[part] for part in parts], axis=1) if found.keys() >= set(parts) else None

    points, colors = stacked(COORDINATES), stacked(_COLORS)
    if points is None:
        raise ShapeError(f"the points need x, y and z, but have: {', '.join(names) or 'nothing'}")
    return Shape(
        points.astype(np.float64, copy=False),
        labels=found.get("label"),
        colors=None if colors is None else unit_colors(colors),
        normals=stacked(_NORMALS),
    )


def cloud_from_unnamed(table: NDArray[Any]) -> Shape:
    """x, y and z; then normals and colours in either order; then one column of labels."""
    if _starts_with_row_numbers(table):
        raise ShapeError("the first column looks like row numbers; remove it, or name the columns x, y and z")
    columns = dict(zip(COORDINATES, table.T, strict=False))
    rest = table[:, 3:]
    while rest.shape[1] >= 3:
        triple = rest[:, :3]
        if "nx" not in columns and _are_normals(triple):
            columns.update(zip(_NORMALS, triple.T, strict=True))
        elif "red" not in columns and _are_colors(triple):
            columns.update(zip(_COLORS, triple.T, strict=True))
        else:
            break
        rest = rest[:, 3:]
    if rest.shape[1] == 1 and _are_whole(rest) and (rest >= -1).all():
        opaque_alpha = "red" in columns and (rest == 255).all()
        if "red" in columns and _are_colors(rest) and len(np.unique(rest)) > _MOST_LABELS_AFTER_COLORS:
            # As likely intensity and then the colours, so which three are the colours is not known.
            columns = {name: column for name, column in columns.items() if name not in _COLORS}
        elif not opaque_alpha:
            columns["label"] = rest[:, 0]
    return cloud_from_named(columns)


def unit_colors(colors: NDArray[Any]) -> NDArray[np.float32]:
    """Colours from 0 to 1. The values tell the scale, since 16-bit fields often hold 8-bit colours."""
    largest = np.nan_to_num(colors).max(initial=0)
    full = 1 if largest <= 1.001 and colors.dtype.kind == "f" else 255 if largest <= 255 else 65535
    return (colors / full).clip(0, 1).astype(np.float32)


def _starts_with_row_numbers(table: NDArray[Any]) -> bool:
    first = table[:, 0]
    if min(table.shape) <= 3 or not _are_whole(first) or (first[1:] <= first[:-1]).any():
        return False
    return bool((np.diff(first) == 1).all() or (table[:, 1:4] % 1).any(axis=0).all())


def _are_whole(values: NDArray[Any]) -> bool:
    return bool(((np.abs(values) < 2**53) & (values == np.round(values))).all())


def _are_normals(triple: NDArray[Any]) -> bool:
    lengths = np.linalg.norm(triple, axis=1)
    known = lengths[lengths > 0]
    return len(known) > 0 and bool((np.abs(known - 1) < 0.02).mean() > 0.9)


def _are_colors(triple: NDArray[Any]) -> bool:
    return bool(triple.min(initial=0) >= 0 and triple.max(initial=0) <= (255 if _are_whole(triple) else 1))
