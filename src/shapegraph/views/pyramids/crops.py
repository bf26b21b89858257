"""Training examples: round pieces of a labelled scan, turned, thinned and bent into hills."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shapegraph.data import PreparedShape
from shapegraph.geometry.shape import NO_LABEL
from shapegraph.views.augmentation import NO_AUGMENTATION, Augmentation, draw_transforms
from shapegraph.views.pyramids.blocks import CELL, Cells, Points
from shapegraph.views.pyramids.octree import STEPS, Floats, Rows, z_order
from shapegraph.views.pyramids.pyramid import ABOVE_FLOOR, CLEARANCE, CROWDED, RELIEF
from shapegraph.views.pyramids.relief import floor_relief, relief

_THINNED, _SPARSEST = 0.5, 0.35
"""This share of the crops keep only some of their points, down to that share, as a sparser scan would."""
_ON_SLOPES, _ON_CRAGS = 0.1, 0.06
"""Flat training sites would teach that whatever is steep or high is built. These shares are bent."""
_CRAG_SIZE = 4
"""A crag takes this many times a crop's points, since only its surroundings tell it from a roof."""
_ROUGHENED, _ROUGHEST = 0.25, 0.12
"""This share get noise of up to that many voxels, as when flight lines disagree. A roof is still a roof."""
_WITHOUT_RETURNS, _WITHOUT_INTENSITY = 0.1, 0.05
"""These shares of the crops lose that channel, so that a model also serves scans that lack it."""
_GAIN = 0.15
"""The spread of a crop's log intensity. Flight lines differ, and so do the medians of a survey's tiles."""
_BARE = 0.5
"""The height, in voxels, under which a point counts as the land itself."""
_CELL = CELL // 2
_ROOM = 512
"""In voxels. Points further from a crop's centre are moved in."""


@dataclass(frozen=True, eq=False)
class Crop:
    points: Floats
    """(n, 3) in voxels, and in `z_order`"""
    codes: Rows
    values: Floats
    """(n, RELIEF + C)"""
    labels: NDArray[np.int64]


class TrainingScan(PreparedShape):
    """Finds random crops of (N, 3) points with (N, C) channels. The channels are those of `inputs`."""

    def __init__(
        self,
        points: Points,
        channels: Floats,
        labels: NDArray[np.int64],
        voxel: float,
        inputs: Collection[str],
    ) -> None:
        cells, rng, pieces = Cells(points, voxel), np.random.default_rng(0), []
        for block in map(cells.block, cells.split()):
            # More points in a voxel would cost time, and tell the network nothing new.
            counts = np.unique(block.codes, return_counts=True)[1]
            is_kept = block.is_own & (rng.random(len(block.rows)) * np.repeat(counts, counts) < CROWDED)
            pieces.append((block.rows[is_kept], relief(block.points)[is_kept]))
        rows, values = map(np.concatenate, zip(*pieces, strict=True))
        self._points = ((points[rows] - points[rows[len(rows) // 2]]) / voxel).astype(np.float32)
        self._values, self._labels = np.concatenate([values, channels[rows]], axis=1), labels[rows]
        super().__init__(self._points, labels=self._labels)
        first = RELIEF + 3 * ("color" in inputs)
        self._normals = slice(first, first + 3) if "normals" in inputs else None
        self._has_returns = "returns" in inputs
        self._intensity = first + 3 * ("normals" in inputs) if "intensity" in inputs else None
        self._cells = Cells(self._points, _CELL / CELL)
        labelled = np.flatnonzero(self._labels != NO_LABEL)
        self._by_label = labelled[self._labels[labelled].argsort(kind="stable")].astype(np.uint32)
        self._sizes = np.unique(self._labels[labelled], return_counts=True)[1]

    def __len__(self) -> int:
        """How many labelled points there are to learn from."""
        return len(self._by_label)

    def crop(self, count: int, augmentation: Augmentation, rng: np.random.Generator) -> Crop:
        """About `count` points. Without augmentation they are a fair sample of the scan, as it is."""
        (matrix,), share, chance = draw_transforms(augmentation, 1, rng).matrices, 1.0, 1.0
        matrix[2, 2] = 1  # many classes are defined by height
        if augmentation == NO_AUGMENTATION:
            centre = self._points[rng.choice(self._by_label)]
        else:
            share, chance = rng.uniform(_SPARSEST, 1) if rng.random() < _THINNED else 1, rng.random()
            # Off centre, or the network would learn that rare things are in the middle.
            centre = self._points[rng.choice(self._nearest(self._points[self._draw(rng)], count // 4 + 1))]
        count *= _CRAG_SIZE if chance < _ON_CRAGS else 1
        rows = self._nearest(centre, int(count / share))
        # Only bare land is crumpled, so that roofs stay flat and can be told from rocks.
        is_crag = chance < _ON_CRAGS and (is_low := self._values[rows, CLEARANCE] < _BARE).any()
        rows = rows[is_low] if is_crag else rows
        rows = rng.choice(rows, count, replace=False) if len(rows) > count else rows
        points, values = self._points.take(rows, axis=0) - centre, self._values.take(rows, axis=0)
        x, y, z = np.einsum("ij,nj->in", matrix, points).clip(-_ROOM, _ROOM)
        if self._normals:
            turn = matrix / np.linalg.norm(matrix, axis=0)
            values[:, self._normals] = np.einsum("ij,nj->ni", turn, values[:, self._normals])
        if self._has_returns and augmentation != NO_AUGMENTATION and rng.random() < _WITHOUT_RETURNS:
            values[:, -2:] = 0
        if self._intensity and augmentation != NO_AUGMENTATION:
            values[:, self._intensity] += rng.normal(0, _GAIN)
            values[:, self._intensity] *= rng.random() >= _WITHOUT_INTENSITY
        if augmentation != NO_AUGMENTATION and rng.random() < _ROUGHENED:
            noise = rng.standard_normal((3, len(x)), np.float32) * np.float32(rng.uniform(0, _ROUGHEST))
            # Near the ground, a few centimetres of height decide the class.
            x, y, z = x + noise[0], y + noise[1], z + noise[2] * (values[:, CLEARANCE] > 6 * _BARE)
        if is_crag:
            moved = (_cliff if chance < _ON_CRAGS / 2 else _boulder)(x, y, rng)
            # Slanting pulses see some of the land under an overhang.
            x, y, up = np.where(rng.random(len(x)) < rng.uniform(-0.4, 0.25), (x, y, 0 * z), moved)
            z += up
            # The ground surface cuts through some knolls, and passes under some overhangs.
            missed = _waves(x, y, rng.exponential(0.5), (5, 10), rng)
            values[:, CLEARANCE] += up if rng.random() < 0.3 else missed.clip(0, up.clip(0))
        elif chance < _ON_CRAGS + _ON_SLOPES:
            z += _waves(x, y, rng.exponential(0.3), (25,), rng)
        points = np.column_stack([axis - axis.min() + np.float32(rng.uniform(0, 16)) for axis in (x, y, z)])
        points = np.floor(points * STEPS) / STEPS
        order, codes = z_order(points)
        points, values = points.take(order, axis=0), values.take(order, axis=0)
        if chance < _ON_SLOPES + _ON_CRAGS:
            # A crop is too small to find the ground in, but its floor shows how a surface fits the slopes.
            floor_height = values[:, CLEARANCE] - values[:, ABOVE_FLOOR]
            values[:, :RELIEF] = floor_relief(points)
            values[:, CLEARANCE] += floor_height
        return Crop(points, codes, values, self._labels[rows[order]])

    def _draw(self, rng: np.random.Generator) -> int:
        """A label is drawn by the square root of its count, so that rare ones are not starved."""
        chances = np.sqrt(self._sizes)
        label = rng.choice(len(chances), p=chances / chances.sum())
        return int(self._by_label[self._sizes[:label].sum() + rng.integers(self._sizes[label])])

    def _nearest(self, centre: Floats, count: int) -> Rows:
        apart = np.hypot(*((self._cells.places + 0.5) * _CELL - centre[:2]).T)
        cells = np.argpartition(apart, min(count, len(apart) - 1))[: count + 1]
        cells = cells[apart[cells].argsort()]
        last = cells[min(np.searchsorted(self._cells.sizes[cells].cumsum(), count), len(cells) - 1)]
        rows = self._cells.rows(cells[apart[cells] <= apart[last] + _CELL / 2])
        x, y, _ = (self._points.take(rows, axis=0) - centre).T
        return rows[np.argpartition(x * x + y * y, min(count, len(rows) - 1))[:count]]


def _waves(
    x: Floats, y: Floats, slope: float, lengths: tuple[float, ...], rng: np.random.Generator
) -> Floats:
    """Heights: a sum of waves in random directions, each of about that slope, and that length a radian."""
    heights = np.zeros_like(x)
    for length in lengths:
        (along_x, along_y), phase = rng.normal(0, 1 / length, 2).tolist(), rng.uniform(0, 2 * np.pi)
        heights += slope * length * np.sin(along_x * x + along_y * y + phase)
    return heights


def _roughness(x: Floats, y: Floats, rng: np.random.Generator) -> Floats:
    """Rock is never as even as a roof, though it may be smooth close up."""
    swell = _waves(x, y, rng.uniform(0.1, 0.3), (12, 12, 5, 5), rng)
    return swell + _waves(x, y, rng.uniform(0, 0.25), (2, 2, 1, 0.5), rng)


def _cliff(x: Floats, y: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """The new X and Y, and the rise, that fold a strip into a cliff with a rough slope on top."""
    inside = np.maximum(x + rng.uniform(0, 30) + _waves(x, y, 0.4, (15, 6), rng), 0)
    folded = np.minimum(inside, rng.uniform(0, 20))
    rough = _roughness(x, y, rng) * np.minimum(inside, 1)
    up = folded * rng.uniform(1, 2) + (inside - folded) * rng.uniform(0.1, 1.5) + rough
    return (x - folded * rng.uniform(0.5, 1.5) - rough / 2).astype(np.float32), y, up


def _boulder(x: Floats, y: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """The same, to wrap a disc about as wide as the crop over a rounded rock, whose sides may overhang."""
    reach = (float(np.hypot(x, y).max()) + 1) * rng.uniform(0.7, 2)
    middle, rim = reach * rng.uniform(0, 0.9), rng.uniform(1.1, 2.2)
    angle = np.hypot(x - middle, y).clip(1e-3) / reach * rim
    is_on, radius = angle < rim, reach / rim * rng.uniform(1, 1.3)
    shrink = np.where(is_on, np.sin(angle) * radius / (angle * reach / rim), 1)
    dome = radius * rng.uniform(0.4, 1) * (np.cos(angle) - float(np.cos(rim))) + rng.uniform(0, 4)
    up = is_on * (dome + _roughness(x, y, rng) / 2)
    return (middle + (x - middle) * shrink).astype(np.float32), y * shrink, up
