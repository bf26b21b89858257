"""The floors of a scan, which are its columns' lowest points, and the features that tell which are ground.

Lengths are in voxels.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shapegraph.jit import jit
from shapegraph.views.pyramids.columns import WIDTH, Columns, Mask
from shapegraph.views.pyramids.octree import Floats, Rows
from shapegraph.views.pyramids.surface import spread

_REACHES = (1, 2, 4, 8, 16, 32)
"""Half the widths of the windows of a morphological opening, in columns."""
_ADJACENT = 9
_STEPS = (0.7, 2.0)
"""Adjacent floors that differ by less than such a step lie in one patch."""
_AROUND, _WITHIN, _OF_PATCH = 8, 5, 4
_ROUGHNESS = 2
"""Its place among the features `_around` a floor."""
FLOOR_FEATURES = len(_REACHES) + _AROUND + _WITHIN + len(_STEPS) * _OF_PATCH


@dataclass(frozen=True, eq=False)
class Floors:
    rows: Rows
    """(F,) in the scan"""
    columns: Rows
    """(F,) the column of each. One that holds only strays has no floor"""
    points: Floats
    """(F, 3)"""
    features: Floats
    """(F, FLOOR_FEATURES), each from -1 to 1"""


def find_floors(columns: Columns, among: Mask) -> Floors:
    z = columns.z
    lowest = columns.lowest(z, among)
    is_used, neighbours = lowest >= 0, columns.neighbours
    if not is_used.all():
        number = np.cumsum(is_used) - 1
        neighbours = number[np.where(is_used[neighbours], neighbours, neighbours[:, :1])[is_used]]
    floors = columns.points.take(lowest[is_used], axis=0)
    within = _within(columns.of_point, z, among, z[lowest])[is_used]
    around = _around(floors, neighbours)
    patches = (_of_patches(floors, neighbours, around, step) for step in _STEPS)
    features = np.column_stack([*_above_openings(floors), around, within, *patches])
    return Floors(lowest[is_used], np.flatnonzero(is_used), floors, features)


def _above_openings(floors: Floats) -> list[Floats]:
    """An opening removes whatever stands out and is narrower than its window, be it a roof or a ridge."""
    cells = (floors[:, :2] // WIDTH).astype(np.int64)
    x, y = (cells - cells.min(axis=0)).T
    eroded = np.full((x.max() + 1, y.max() + 1), np.inf, np.float32)
    eroded[x, y] = floors[:, 2]
    is_empty, features = np.isinf(eroded), []
    for done, reach in pairwise((0, *_REACHES)):
        eroded = spread(eroded, done, reach, np.minimum)
        opened = spread(np.where(is_empty, np.float32(-np.inf), eroded), 0, reach, np.maximum)
        rise = floors[:, 2] - opened[x, y]
        features.append(rise / (rise + np.float32(reach**0.5)))
    return features


@jit(inline="always")
def _squashed(value: float, scale: float) -> float:
    return value / (abs(value) + scale)


@jit(error_model="numpy")
def _around(floors: Floats, neighbours: Rows) -> Floats:
    """How each floor lies among those of the nearest columns, however far off they are."""
    features = np.empty((len(floors), _AROUND), np.float32)
    for c in range(len(floors)):
        x = y = z = xx = xy = yy = xz = yz = zz = high = low = lowest = level = 0.0
        for slot in range(1, neighbours.shape[1]):
            j = neighbours[c, slot]
            dx, dy, dz = floors[j, 0] - floors[c, 0], floors[j, 1] - floors[c, 1], floors[j, 2] - floors[c, 2]
            lowest, level = min(lowest, dz), level + (abs(dz) < 1)
            if slot < _ADJACENT:
                x, y, z, high, low = x + dx, y + dy, z + dz, max(high, dz), min(low, dz)
                xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
                xz, yz, zz = xz + dx * dz, yz + dy * dz, zz + dz * dz
        count = _ADJACENT - 1
        x, y, z = x / count, y / count, z / count
        # The small addition levels a plane across points in a row.
        xx, xy, yy = xx / count - x * x + 0.1, xy / count - x * y, yy / count - y * y + 0.1
        xz, yz, zz, determinant = (
            xz / count - x * z,
            yz / count - y * z,
            zz / count - z * z,
            xx * yy - xy * xy,
        )
        along_x, along_y = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
        features[c, 0] = _squashed(along_x * x + along_y * y - z, 0.5)
        features[c, 1] = _squashed(np.hypot(along_x, along_y), 1)
        features[c, _ROUGHNESS] = _squashed(np.sqrt(max(zz - along_x * xz - along_y * yz, 0)), 0.5)
        features[c, 3] = _squashed(np.sqrt(xx + yy), 4)
        features[c, 4], features[c, 5] = _squashed(low, 2), _squashed(high, 2)
        features[c, 6], features[c, 7] = _squashed(lowest, 4), level / neighbours.shape[1]
    return features


@jit()
def _root(parents: Rows, c: int) -> int:
    while parents[c] != c:
        parents[c] = parents[parents[c]]
        c = parents[c]
    return c


@jit(error_model="numpy")
def _of_patches(floors: Floats, neighbours: Rows, around: Floats, step: float) -> Floats:
    """The size and roughness of each floor's patch, and how much of its rim drops, and how far.

    A roof drops all round, however wide it is.
    """
    parents, z = np.arange(len(floors)), floors[:, 2]
    for c in range(len(floors)):
        for j in neighbours[c, 1:_ADJACENT]:
            if abs(z[j] - z[c]) < step:
                a, b = _root(parents, c), _root(parents, j)
                parents[max(a, b)] = min(a, b)
    sums = np.zeros((len(floors), 5))
    for c in range(len(floors)):
        parents[c] = _root(parents, c)
        sums[parents[c], 0] += 1
        sums[parents[c], 1] += around[c, _ROUGHNESS]
    for c in range(len(floors)):
        for j in neighbours[c, 1:_ADJACENT]:
            if parents[c] != parents[j]:
                drop = max(z[c] - z[j], 0)
                sums[parents[c], 2] += 1
                sums[parents[c], 3] += drop > 0
                sums[parents[c], 4] += _squashed(drop, 6)
    features = np.empty((len(floors), _OF_PATCH), np.float32)
    for c in range(len(floors)):
        size, roughness, rim, drops, depths = sums[parents[c]]
        # A patch with little rim for its size, such as a field around a pit, does not count as raised.
        rim = max(rim, np.sqrt(size))
        features[c, 0], features[c, 1] = _squashed(np.sqrt(size), 8), roughness / size
        features[c, 2], features[c, 3] = drops / rim, depths / rim
    return features


@jit(error_model="numpy")
def _within(of_point: Rows, z: Floats, among: Mask, floors: Floats) -> Floats:
    """How each column's other points lie over its floor."""
    top, next_up = np.zeros_like(floors), np.full_like(floors, np.inf)
    counts, low = np.zeros_like(floors), np.zeros_like(floors)
    for i in range(len(z)):
        if among[i]:
            c = of_point[i]
            rise = z[i] - floors[c]
            top[c], counts[c], low[c] = max(top[c], rise), counts[c] + 1, low[c] + (rise < 1)
            next_up[c] = min(next_up[c], rise) if rise else next_up[c]
    features = np.empty((len(floors), _WITHIN), np.float32)
    for c in range(len(floors)):
        features[c, 0], features[c, 1] = _squashed(top[c], 0.5), _squashed(top[c], 8)
        features[c, 2] = _squashed(min(next_up[c], top[c]), 2)
        features[c, 3], features[c, 4] = low[c] / counts[c], _squashed(low[c] - 1, 2)
    return features
