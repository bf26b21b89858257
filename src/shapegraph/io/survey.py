"""The tiles of a survey: which files lie side by side, and the points of its neighbours around each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.io.formats import format_of
from shapegraph.io.guards import blaming

_FIELDS = ("points", "colors", "normals", "intensity", "returns")
_MOST_OVERLAP = 0.5
"""Files that share more of the smaller one's area are two scans of one place, and not neighbours."""
_MOST_HELD_BYTES = 1 << 30


class Survey:
    """Hands each tile the strips of other tiles that lie within `halo` of it.

    Args:
        read: reads a file.
        halo: the width, in a shape's own X and Y units.
    """

    def __init__(
        self, files: Sequence[Path], read: Callable[[Path], Shape], halo: Callable[[Shape], Any]
    ) -> None:
        self.files, self._read, self._halo = list(files), read, halo
        self._boxes = np.array([self._box(file) for file in files]).reshape(-1, 2, 2)
        self._strips: dict[tuple[int, int], Shape] = {}
        self.halos: dict[int, Any] = {}
        """Of the tiles that have had their strips"""

    def in_order(self) -> list[int]:
        """Row by row across the map, so that few strips wait for their tiles."""
        return np.lexsort(self._boxes.mean(axis=1).T).tolist()

    def neighbours(self, tile: int, halo: Any) -> list[int]:
        """Those within `halo` of the tile."""
        (low, high), (lows, highs) = self._boxes[tile], self._boxes.swapaxes(0, 1)
        shared = np.minimum(high, highs) - np.maximum(low, lows)
        smaller = np.minimum((high - low).prod(), (highs - lows).prod(axis=1))
        is_near = (shared > -np.asarray(halo)).all(axis=1)
        return np.flatnonzero(is_near & (shared.clip(0).prod(axis=1) < _MOST_OVERLAP * smaller)).tolist()

    def around(self, tile: int, shape: Shape) -> Shape | None:
        """The points around that tile, whose own are `shape`. A neighbour that cannot be read gives none."""
        halo = self._halo(shape)
        if not np.any(halo) or shape.up != "z":
            return None
        self.halos[tile] = halo
        self._cut(tile, shape, halo)
        strips = []
        for other in self.neighbours(tile, halo):
            with suppress(ShapeError):
                if (other, tile) not in self._strips:
                    self._cut(other, self._read(self.files[other]), halo, tile)
                strips.append(self._strips.pop((other, tile)))
        strips = [strip for strip in strips if len(strip.points) and _are_alike(strip, shape)]
        while sum(strip.points.nbytes for strip in self._strips.values()) > _MOST_HELD_BYTES:
            del self._strips[next(iter(self._strips))]
        return joined(*strips) if strips else None

    def _cut(self, tile: int, shape: Shape, halo: Any, needed: int | None = None) -> None:
        """Keep what each neighbour will need of this tile, so that it is decoded at most twice."""
        x, y, _ = shape.points.T
        for other in {*self.neighbours(tile, halo)} - self.halos.keys() | {needed}:
            if other is None:
                continue
            low, high = self._boxes[other]
            rows = np.flatnonzero(_is_within(x, y, low - halo, high + halo))
            # Tiles with a buffer hold some of each other's points already.
            rows = rows[~_is_within(x[rows], y[rows], low, high)]
            rows = rows if shape.excluded is None else rows[~shape.excluded[rows]]
            fields = {name: a[rows] for name in _FIELDS if (a := getattr(shape, name)) is not None}
            self._strips[tile, other] = replace(Shape(**fields), map_units=shape.scan_units)

    def _box(self, file: Path) -> NDArray[np.float64]:
        with suppress(ShapeError), blaming(file):
            if box := format_of(file).box:
                return box(file)
            xy = self._read(file).points[:, :2]
            return np.array([xy.min(axis=0), xy.max(axis=0)])
        return np.full((2, 2), np.nan)


def _is_within(x: NDArray[Any], y: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> NDArray[np.bool_]:
    return (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1])


def _are_alike(a: Shape, b: Shape) -> bool:
    return not (a.scan_units and b.scan_units) or np.allclose(a.scan_units, b.scan_units, rtol=0.05)


def joined(first: Shape, *others: Shape) -> Shape:
    """The points of all, without labels. A channel that one of them lacks is zero there."""
    fields: dict[str, Any] = {}
    for name in (*_FIELDS, "excluded"):
        each = [(getattr(shape, name), len(shape.points)) for shape in (first, *others)]
        if like := [values[:0] for values, _ in each if values is not None]:
            parts = [np.zeros((n, *like[0].shape[1:]), like[0].dtype) if a is None else a for a, n in each]
            fields[name] = np.concatenate(parts)
    return Shape(**fields, up=first.up, map_units=first.scan_units)
