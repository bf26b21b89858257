"""A network's input: points, the voxels over them, and a graph on each level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shapegraph.jit import jit
from shapegraph.views.pyramids.columns import Mask
from shapegraph.views.pyramids.octree import Floats, Level, Rows, build_levels, owners
from shapegraph.views.pyramids.planes import SHAPE, fit_planes

ABOVE_GROUND, CLEARANCE, ABOVE_FLOOR, BELOW_TOP, IS_STRAY = range(RELIEF := 5)
"""The columns of a point's `relief`."""

_SCALES = (
    *((CLEARANCE, scale) for scale in (0.25, 1.0, 3.0, 12.0)),
    *((ABOVE_FLOOR, scale) for scale in (0.25, 2.0)),
    (BELOW_TOP, 2.0),
)
"""Each height enters as `h / (|h| + scale)`, in voxels, which tells apart what lies near that scale."""
_OFF_PLANE = 0.2
"""That scale for the distance from a voxel's plane."""
_SHAFT = 2
"""How far to each side a stray first seeks its voxel, in voxels."""
_SQUASHED = len(_SCALES)
_PLAIN = _SQUASHED + 2
"""Features of a point and of a voxel, before the scan's own channels and the planes."""
CROWDED = 6
"""A voxel's count of points is an input up to this many, so that any denser scan looks the same."""


@dataclass(frozen=True, eq=False)
class Pyramid:
    point_features: Floats
    """(N, F) heights, the height over its voxel's centre, whether it is a stray, channels, and planes"""
    voxel_features: Floats
    """(V_0, F) the means of those, with the points' spread in height and their count between"""
    positions: list[Floats]
    """(V_l, 3) for each level, in that level's voxel widths"""
    neighbours: list[Rows]
    """(V_l, k)"""
    parents: list[Rows]
    """(N,) each point's voxel, then (V_l,) each voxel's parent, for all levels but the last"""

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        """As the network takes them."""
        levels = zip(self.positions, self.neighbours, self.parents, strict=True)
        return self.point_features, self.voxel_features, *(array for level in levels for array in level)

    @classmethod
    def over(cls, levels: Sequence[Level], voxels: Rows, of_points: Floats, of_voxels: Floats) -> Self:
        """`voxels` (N,) says which of the finest labels each point."""
        return cls(
            of_points,
            of_voxels,
            [level.positions * np.float32(0.5**depth) for depth, level in enumerate(levels)],
            [level.neighbours for level in levels],
            [voxels, *(owners(level.starts) for level in levels[1:])],
        )

    @classmethod
    def from_arrays(cls, arrays: Sequence[NDArray[Any]]) -> Self:
        return cls(arrays[0], arrays[1], list(arrays[2::3]), list(arrays[3::3]), list(arrays[4::3]))


def feature_names(channels: Sequence[str], planes: int) -> list[str]:
    of_planes = [f"plane {place}" for place in range(planes and 1 + SHAPE * planes)]
    return [*(f"relief {place}" for place in range(_PLAIN)), *channels, *of_planes]


def build_pyramid(
    points: Floats,
    codes: Rows,
    values: Floats,
    levels: int,
    k: int,
    planes: int,
    is_wanted: Mask | None = None,
) -> Pyramid:
    """For points (N, 3) in `z_order`, whose `values` (N, RELIEF + C) are their `relief` and then channels.

    Points that are not wanted shape the voxels, and get no row of their own.
    Strays are in no voxel, so they change nothing. Each reads the nearest voxel over or under it.
    """
    is_stray, body = values[:, IS_STRAY] != 0, points
    if has_strays := is_stray.any() and not is_stray.all():
        body, codes = points.compress(~is_stray, axis=0), codes[~is_stray]
    built = build_levels(body, codes, levels, k)
    voxels, centres = owners(built[0].starts), built[0].positions
    if has_strays:
        voxels, of_body = np.empty(len(points), np.int64), voxels
        voxels[~is_stray] = of_body
        voxels[is_stray] = _nearest(points[is_stray], centres, centres[:, 0].argsort())
    is_wanted = np.ones(len(points), np.bool_) if is_wanted is None else is_wanted
    features = _features(points, values, voxels, is_wanted, centres, *fit_planes(body, built[:planes]))
    return Pyramid.over(built, voxels[is_wanted], *features)


def join(pyramids: Sequence[Pyramid]) -> Pyramid:
    """Several pyramids as one, with no edge between them."""
    levels = range(len(pyramids[0].positions))
    firsts = np.cumsum(
        [[0] * len(levels), *([len(level) for level in p.positions] for p in pyramids)], axis=0
    )
    shifted = list(zip(pyramids, firsts, strict=False))
    return Pyramid(
        np.concatenate([p.point_features for p in pyramids]),
        np.concatenate([p.voxel_features for p in pyramids]),
        [np.concatenate([p.positions[level] for p in pyramids]) for level in levels],
        [np.concatenate([p.neighbours[level] + first[level] for p, first in shifted]) for level in levels],
        [np.concatenate([p.parents[level] + first[level] for p, first in shifted]) for level in levels],
    )


@jit()
def _nearest(strays: Floats, centres: Floats, by_x: Rows) -> Rows:
    """The nearest voxel to each stray, in the narrowest upright shaft around it that holds any.

    A voxel further aside might lie outside the block. In a tie the place decides, since the order varies too.
    """
    found, xs = np.full(len(strays), -1), centres[:, 0][by_x]
    for i in range(len(strays)):
        x, y, z = strays[i].astype(np.float64)
        reach, least = _SHAFT, (np.inf, 0.0, 0.0, 0.0)
        while found[i] < 0:
            for v in by_x[np.searchsorted(xs, x - reach) : np.searchsorted(xs, x + reach, "right")]:
                dx, dy, dz = centres[v, 0] - x, centres[v, 1] - y, centres[v, 2] - z
                key = (dx * dx + dy * dy + dz * dz, dx, dy, dz)
                if abs(dy) <= reach and key < least:
                    found[i], least = v, key
            reach *= 2
    return found


@jit(error_model="numpy")
def _features(
    points: Floats,
    values: Floats,
    voxels: Rows,
    is_wanted: Mask,
    centres: Floats,
    shapes: Floats,
    planes: Floats,
) -> tuple[Floats, Floats]:
    channels = values.shape[1] - RELIEF
    own = _PLAIN + channels + (len(planes) > 0)
    # The next point overwrites the row of one that is not wanted, so the last needs a spare row.
    of_points, row = np.empty((is_wanted.sum() + 1, own + shapes.shape[1]), np.float32), np.uint64(0)
    of_voxels = np.zeros((len(centres), own + shapes.shape[1]), np.float32)
    counts, spreads = np.zeros(len(centres), np.int32), np.zeros(len(centres), np.float32)
    for i in range(len(points)):
        v = np.uint64(voxels[i])
        for f in range(_SQUASHED):
            height = values[i, _SCALES[f][0]]
            of_points[row, f] = height / (abs(height) + np.float32(_SCALES[f][1]))
        lift = min(max(points[i, 2] - centres[v, 2], np.float32(-1)), np.float32(1))
        of_points[row, _SQUASHED], of_points[row, _SQUASHED + 1] = 4 * lift, values[i, IS_STRAY]
        for c in range(channels):
            of_points[row, _PLAIN + c] = values[i, RELIEF + c]
        if len(planes):
            above = planes[v, 3]
            for axis in range(3):
                above += (points[i, axis] - centres[v, axis]) * planes[v, axis]
            of_points[row, own - 1] = (above + above) / (abs(above) + np.float32(_OFF_PLANE))
        for f in range(shapes.shape[1]):
            of_points[row, own + f] = of_voxels[v, own + f] = shapes[v, f]
        if not values[i, IS_STRAY]:
            counts[v], spreads[v] = counts[v] + 1, spreads[v] + lift * lift
            for f in range(own):
                of_voxels[v, f] += of_points[row, f]
        row += np.uint64(is_wanted[i])
    for voxel in range(len(centres)):
        share = np.float32(1 / max(counts[voxel], 1))
        for f in range(own):
            of_voxels[voxel, f] *= share
        of_voxels[voxel, _SQUASHED] = 4 * np.sqrt(spreads[voxel] * share)
        of_voxels[voxel, _SQUASHED + 1] = np.sqrt(np.maximum(share, 1 / CROWDED))
    return of_points[:-1], of_voxels
