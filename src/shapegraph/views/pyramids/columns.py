"""A scan seen from above: square columns of points, and the stray points that lie far off in them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shapegraph.jit import jit
from shapegraph.views.pyramids.octree import Floats, Level, Rows, build_levels, owners, z_order

Mask = NDArray[np.bool_]

WIDTH = 2
"""Of a column, in voxels. Wider columns reach the ground through more leaves, and follow it less closely."""

_NEIGHBOURS = 21
_CLUMP = 3
"""Stray points may fill this many of the columns around one of them."""
_BELOW = ((2.0, 16.0), (2.0, 10.0), (3.0, 10.0), (5.0, 10.0))
"""For columns of doubling widths: the gap that sets a clump apart, in voxels and in the unevenness around.

Under an uneven canopy, a lone point may be the ground. The ground filter decides on those.
"""
_ABOVE = ((6.0, 1.0), (40.0, 0.0), (40.0, 0.0), (40.0, 0.0))
"""Real things often hang above: a whole crown may show no trunk."""
_LEVEL = 1.0
"""Floors that differ by less, in voxels, may belong to one surface."""
_ROUNDS = 8
"""Strays hide other strays, which show once those are gone."""


@dataclass(frozen=True, eq=False)
class Columns:
    """Only those that hold points. So on a sparse scan, the neighbours are further away."""

    points: Floats
    """(N, 3)"""
    z: Floats
    """(N,) their heights, side by side in memory"""
    of_point: Rows
    """(N,)"""
    cells: Rows
    """(C, 2) places in the grid"""
    neighbours: Rows
    """(C, k) the column itself, then the nearest others"""

    def lowest(self, z: Floats, among: Mask) -> Rows:
        """(C,) the row of each column's lowest point among those marked, or -1."""
        return _lowest(self.points, self.of_point, z, among, len(self.cells))

    def cut_off(self, z: Floats, limits: Floats, gap: float) -> Mask:
        """The points under their column's limit (C,) that no steps below `gap` join to the others."""
        is_kept = np.ones(len(z), np.bool_)
        if np.isfinite(limits).any():
            _drop(self.of_point, np.arange(len(limits)), z, limits, gap, is_kept)
        return ~is_kept


def find_columns(points: Floats) -> tuple[Columns, list[Level]]:
    """The columns, also as the first of some levels of ever wider ones.

    `points` (N, 3) are in voxels and in `z_order`, which keeps a column's points in a few runs.
    """
    runs, cells = _runs(points)
    order, codes = z_order(cells)
    level, *_ = levels = build_levels(cells[order], codes, len(_BELOW), _NEIGHBOURS)
    of_run = np.empty_like(order)
    of_run[order] = np.repeat(np.arange(len(level.positions)), np.diff(level.starts))
    of_point = np.repeat(of_run, np.diff(runs, append=len(points)))
    z = np.ascontiguousarray(points[:, 2])
    return Columns(points, z, of_point, level.positions[:, :2].astype(np.int64), level.neighbours), levels


def find_strays(columns: Columns, levels: list[Level], *, low: bool = True) -> Mask:
    """Points, alone or in small clumps, that a gap parts from the underside or the top of all around them.

    Ditches and densely scanned wires are as far off, but they go on beyond a clump.
    """
    is_kept, z = np.ones(len(columns.points), np.bool_), columns.z
    for heights, gaps in [(z, _BELOW)] * low + [(-z, _ABOVE)]:
        for _ in range(_ROUNDS):
            rows, wide, dropped = columns.lowest(heights, is_kept), np.arange(len(columns.cells)), 0
            floors = np.where(rows < 0, np.float32(np.inf), heights[rows])
            for depth, (level, (gap, caution)) in enumerate(zip(levels, gaps, strict=True)):
                if depth:
                    floors, wide = np.minimum.reduceat(floors, level.starts[:-1]), owners(level.starts)[wide]
                cells = level.positions.astype(np.int64) >> depth
                limits = _limits(floors, cells, level.neighbours, gap, caution)
                if np.isfinite(limits).any():
                    dropped += _drop(columns.of_point, wide, heights, limits, gap, is_kept)
            if not dropped:
                break
    return ~is_kept


@jit()
def _runs(points: Floats) -> tuple[Rows, Floats]:
    """The first row of each run of points in one column, and that column's place, as a point."""
    starts, cells = np.empty(len(points), np.int64), np.empty((len(points), 3), np.float32)
    count, last_x, last_y = 0, -1, -1
    for i in range(len(points)):
        x, y = int(points[i, 0]) // WIDTH, int(points[i, 1]) // WIDTH
        starts[count], cells[count, 0], cells[count, 1], cells[count, 2] = i, x, y, 0
        count += (x != last_x) | (y != last_y)
        last_x, last_y = x, y
    return starts[:count], cells[:count]


@jit()
def _lowest(points: Floats, of_point: Rows, z: Floats, among: Mask, count: int) -> Rows:
    """Heights often tie. Then the place decides, so that the order of the points does not."""
    rows, least = np.full(count, -1), np.full(count, np.inf, np.float32)
    for i in range(len(z)):
        c = of_point[i]
        if among[i] and z[i] <= least[c]:
            held = rows[c]
            if z[i] < least[c] or (points[i, 0], points[i, 1]) < (points[held, 0], points[held, 1]):
                rows[c], least[c] = i, z[i]
    return rows


@jit()
def _limits(floors: Floats, cells: Rows, neighbours: Rows, gap: float, caution: float) -> Floats:
    """For a column whose floor is a pit, the height under which its points may be strays; else -inf."""
    limits, around = np.full(len(floors), -np.inf, np.float32), np.empty(neighbours.shape[1], np.float32)
    for c in range(len(floors)):
        near = 0
        for slot in range(1, neighbours.shape[1]):
            near += floors[neighbours[c, slot]] <= floors[c] + gap
        if near > _CLUMP:
            continue
        count = fellows = furthest = 0
        for other in neighbours[c, 1:]:
            if np.isfinite(floors[other]):
                place = count
                while place and around[place - 1] > floors[other]:
                    around[place], place = around[place - 1], place - 1
                around[place], count = floors[other], count + 1
                if abs(floors[other] - floors[c]) < _LEVEL:
                    apart = max(abs(cells[other, 0] - cells[c, 0]), abs(cells[other, 1] - cells[c, 1]))
                    fellows, furthest = fellows + 1, max(furthest, apart)
        if count > 2 * _CLUMP + 1 and (fellows < 2 or furthest < 2):
            # Among many strays, the lower floors are uneven and the next ones are the surface.
            low, middle, high = around[_CLUMP], around[2 * _CLUMP + 1], around[min(3 * _CLUMP + 2, count - 1)]
            limit = low - gap - caution * min(middle - low, high - middle)
            if floors[c] < limit:
                limits[c] = limit
    return limits


@jit()
def _drop(of_point: Rows, wide: Rows, z: Floats, limits: Floats, gap: float, is_kept: Mask) -> int:
    """Unmark the points under their `wide` column's limit, unless a wall or a slope joins them to others."""
    next_up, dropped = np.full(len(limits), np.inf, np.float32), 0
    suspects = np.array([i for i in range(len(z)) if is_kept[i] and limits[wide[of_point[i]]] > -np.inf])
    for i in suspects[np.argsort(-z[suspects])]:
        c = wide[of_point[i]]
        if z[i] >= limits[c] or next_up[c] - z[i] < gap:
            next_up[c] = z[i]
        else:
            is_kept[i], dropped = False, dropped + 1
    return dropped
