"""How dense a scan is and how tall the things in it are, and the voxel that suits them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapegraph.views.pyramids.blocks import Points
from shapegraph.views.pyramids.octree import build_levels, z_order

_PROBES, _PROBE_POINTS, _SAMPLE = 9, 8192, 65_536
_RANK = 12
_VOXEL_SPACINGS = 0.9
"""Such a voxel holds two or three points. Wider ones are faster, and lose low vegetation."""
_MOST_VOXELS_TALL, _FEWEST_VOXELS_TALL = 64, 12
"""Finer voxels would show the network too little of each thing, and coarser ones would blur them."""
_ROUND = np.array([1, 1.25, 1.5625, 2, 2.5, 3.125, 4, 5, 6.25, 8, 10])
"""Voxels of these sizes, times a power of ten, keep their grid under a round map offset."""


class Scale(NamedTuple):
    spacing: float
    """The typical distance from a point to its twelfth neighbour"""
    height: float
    """Of the taller things, above what lies beside them"""

    @property
    def voxel(self) -> float:
        widest = max(self.height / _FEWEST_VOXELS_TALL, self.spacing / 3)
        size = max(min(_VOXEL_SPACINGS * self.spacing, widest), self.height / _MOST_VOXELS_TALL)
        decade = 10.0 ** np.floor(np.log10(size))
        return float(f"{decade * _ROUND[np.abs(np.log(_ROUND * decade / size)).argmin()]:.5g}")


def measure(scans: Sequence[NDArray[np.floating]], probe_points: int = _PROBE_POINTS) -> Scale:
    """From a few upright columns of points, at random places in scans (N, 3)."""
    rng, sizes = np.random.default_rng(0), np.array([len(points) for points in scans])
    marks = (np.arange(_PROBES * min(len(scans), 3)) + 0.5) / (_PROBES * min(len(scans), 3))
    chosen = np.searchsorted(sizes.cumsum(), marks * sizes.sum())
    spacings, heights = np.array([_of_probe(_probe(scans[i], probe_points, rng)) for i in chosen]).T
    return Scale(float(np.median(spacings)), float(np.quantile(heights, 0.75)))


def _probe(points: NDArray[np.floating], count: int, rng: np.random.Generator) -> Points:
    sample = points[:: len(points) // _SAMPLE + 1]
    centre, rank = sample[rng.integers(len(sample))], count * len(sample) // len(points) + 1
    apart = np.maximum(abs(sample[:, 0] - centre[0]), abs(sample[:, 1] - centre[1]))
    reach = np.sort(apart)[min(rank, int(0.99 * len(apart)))]
    strip = points[(points[:, 0] >= centre[0] - reach) & (points[:, 0] <= centre[0] + reach)]
    return np.unique(strip[abs(strip[:, 1] - centre[1]) <= reach].astype(np.float64) - centre, axis=0)


def _of_probe(points: Points) -> tuple[float, float]:
    low, high = np.quantile(points, (0.01, 0.99), axis=0)
    step = (high - low).max() / 4096
    if not step:
        return 0, 0
    local = ((points.clip(low, high) - low) / step).astype(np.float32)
    order, codes = z_order(local)
    (level,) = build_levels(local[order], codes, 1, _RANK + 1)
    spacings = np.linalg.norm(level.positions[level.neighbours] - level.positions[:, None], axis=2).max(
        axis=1
    )
    patches = (local[:, :2] / (local[:, :2].max() + 1) * 6).astype(int) @ (6, 1)
    lowest = np.full(36, np.inf)
    np.minimum.at(lowest, patches, local[:, 2])
    return step * np.median(spacings), step * np.quantile(local[:, 2] - lowest[patches], 0.95)
