"""Where each point lies between the ground and the top of things. No turn about Z changes that."""

import numpy as np

from shapegraph.views.pyramids.blocks import Cells, Points
from shapegraph.views.pyramids.columns import Columns, Mask, find_columns, find_strays
from shapegraph.views.pyramids.floors import find_floors
from shapegraph.views.pyramids.ground import GROUND, STRAY, judge_floors
from shapegraph.views.pyramids.octree import Floats
from shapegraph.views.pyramids.pyramid import (
    ABOVE_FLOOR,
    ABOVE_GROUND,
    BELOW_TOP,
    CLEARANCE,
    IS_STRAY,
    RELIEF,
)
from shapegraph.views.pyramids.surface import clearances, heights_at, surface

_ROUNDS, _FEW_STRAYS = 6, 0.001
"""Strays hide the ground and other strays. The floors are judged again while over that share are strays."""
_DEEP, _GAP = 1.0, 2.0
"""In voxels. A stray is further than these below the ground, and below the next point up."""


def relief(points: Floats) -> Floats:
    """(N, RELIEF) for points (N, 3) that are in voxels and in `z_order`."""
    columns, levels = find_columns(points)
    is_stray = find_strays(columns, levels)
    ground, has_strays = _ground(columns, ~is_stray)
    grid = surface(ground, columns.cells.max(axis=0))
    heights = columns.z - heights_at(grid, points)
    # The filter knows only land, and might take the legs of a table for strays.
    is_stray |= columns.cut_off(heights, np.where(has_strays, -_DEEP, -np.inf).astype(np.float32), _GAP)
    above_floor = columns.z - heights_at(_floor(columns, ~is_stray), points)
    return _relief(columns, is_stray, grid, heights, above_floor)


def floor_relief(points: Floats) -> Floats:
    """As `relief`, but it takes the floor for the ground."""
    columns, levels = find_columns(points)
    is_stray = find_strays(columns, levels)
    grid = _floor(columns, ~is_stray)
    heights = columns.z - heights_at(grid, points)
    return _relief(columns, is_stray, grid, heights, heights)


def _relief(columns: Columns, is_stray: Mask, ground: Floats, heights: Floats, above_floor: Floats) -> Floats:
    """`heights` are above the surface `ground`."""
    z, result = columns.z, np.empty((len(heights), RELIEF), np.float32)
    result[:, ABOVE_GROUND], result[:, CLEARANCE] = heights, clearances(ground, columns.points, heights)
    result[:, ABOVE_FLOOR] = above_floor
    result[:, BELOW_TOP] = np.where(is_stray, 0, z[columns.lowest(-z, ~is_stray)][columns.of_point] - z)
    result[:, IS_STRAY] = is_stray
    return result


def _floor(columns: Columns, among: Mask) -> Floats:
    """The lowest surface that was seen: the ground in the open and under trees, but also a roof."""
    lowest = columns.lowest(columns.z, among)
    return surface(columns.points[lowest[lowest >= 0]], columns.cells.max(axis=0))


def _ground(columns: Columns, among: Mask) -> tuple[Floats, Mask]:
    """The floors (G, 3) that are ground, and which columns (C,) have had a stray for a floor."""
    limits = np.full(len(columns.cells), -np.inf, np.float32)
    for _ in range(_ROUNDS):
        floors = find_floors(columns, among)
        kinds = judge_floors(floors.points, floors.features)
        is_stray = kinds == STRAY
        limits[floors.columns[is_stray]] = floors.points[is_stray, 2] + _DEEP
        if is_stray.mean() <= _FEW_STRAYS:
            break
        among = among & (columns.z > limits[columns.of_point])
    return floors.points[kinds == GROUND], np.isfinite(limits)


def measure_relief(points: Points, voxel: float) -> tuple[Floats, Mask]:
    """For each point of a whole scan (N, 3): its height above the ground, and whether it is a stray."""
    heights, is_stray = np.empty(len(points), np.float32), np.empty(len(points), np.bool_)
    cells = Cells(points, voxel)
    for block in map(cells.block, cells.split()):
        rows, values = block.rows[block.is_own], relief(block.points)[block.is_own]
        heights[rows], is_stray[rows] = values[:, ABOVE_GROUND] * voxel, values[:, IS_STRAY]
    return heights, is_stray
