"""Links, areas and normals from the nearest neighbours of points."""

import numpy as np
from numpy.typing import NDArray

from shapegraph.geometry.chunks import map_rows
from shapegraph.geometry.normalise import Points
from shapegraph.geometry.patches import Edges, Patches

_TIE = 1 + 1e-4
"""Distances within this ratio are equal, up to rounding."""
_SURFACE_NEIGHBOURS = 12


def nearest_links(points: Points, k: int) -> Edges:
    """Links from each of these distinct points to its k nearest, and to up to k more tied with the last.

    On a regular grid, choosing among ties would be left to rounding errors.
    """
    distances, neighbours = _nearest(points, 2 * k)
    reach = distances[:, min(k, len(points) - 1), None] * _TIE
    rows, columns = np.nonzero(distances <= reach)
    return np.stack([rows, neighbours[rows, columns]], axis=1)


def cloud_patches(points: Points, k: int) -> Patches:
    """A patch for each of two or more distinct points, with its area and normal estimated."""
    distances, neighbours = _nearest(points, _SURFACE_NEIGHBOURS)
    reach = distances[:, -1:]
    # Weights fall to zero at the rim, so it does not matter which of several tied points was found.
    weights = _TIE - distances / reach

    def normals(rows: NDArray[np.intp]) -> NDArray[np.float64]:
        offsets = (points[neighbours[rows]] - points[rows, None]) / reach[rows, None]
        offsets -= np.average(
            offsets, axis=1, weights=np.broadcast_to(weights[rows, :, None], offsets.shape)
        )[:, None]
        return _thinnest_direction((offsets * weights[rows, :, None]).mT @ offsets)

    return Patches(
        points, nearest_links(points, k), reach[:, 0] ** 2, map_rows(normals, np.arange(len(points)))
    )


def _nearest(points: Points, count: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The distances to, and indices of, each point itself and then up to `count` others."""
    from scipy.spatial import KDTree

    return KDTree(points).query(points, k=range(1, min(count + 1, len(points)) + 1))


def _thinnest_direction(scatter: NDArray[np.float64]) -> NDArray[np.float64]:
    """n nT for the direction of least scatter. Directions that tie, as around a wire, share it."""
    floor = 1e-3 * np.einsum("vii->v", scatter)[:, None, None] * np.eye(3)
    inverse = np.linalg.inv(scatter + floor)
    sharpened = inverse @ inverse
    return sharpened / np.einsum("vii->v", sharpened)[:, None, None]
