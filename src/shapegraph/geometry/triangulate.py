"""Polygons into triangles, concave ones included."""

import numpy as np
from mapbox_earcut import triangulate_float64
from numpy.typing import NDArray


def triangulate(
    points: NDArray[np.float64], corners: NDArray[np.int64], sizes: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Split each polygon of n corners into n - 2 triangles, keeping the polygons' order and winding.

    `corners` holds the vertex indices of one polygon after another, and `sizes` how many each has.
    Polygons of under three corners give no triangle.
    """
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    counts = np.maximum(sizes - 2, 0)
    first_corner, first_triangle = sizes.cumsum() - sizes, counts.cumsum() - counts
    triangles = np.empty((counts.sum(), 3), np.int64)
    for size in np.unique(sizes[sizes >= 3]):
        chosen = sizes == size
        polygons = corners[first_corner[chosen, None] + np.arange(size)]
        triangles[first_triangle[chosen, None] + np.arange(size - 2)] = _split(points, polygons)
    return triangles


def strip_triangles(strip: NDArray[np.int64]) -> NDArray[np.int64]:
    """The triangles of a strip, all wound like the first."""
    triangles = np.stack([strip[:-2], strip[1:-1], strip[2:]], axis=1)
    triangles[1::2] = triangles[1::2, [0, 2, 1]]
    return triangles


def fan_triangles(fans: NDArray[np.int64]) -> NDArray[np.int64]:
    """(..., n) corners -> (..., n - 2, 3) triangles that share the first corner."""
    return np.stack(np.broadcast_arrays(fans[..., :1], fans[..., 1:-1], fans[..., 2:]), axis=-1)


def _split(points: NDArray[np.float64], polygons: NDArray[np.int64]) -> NDArray[np.int64]:
    """(P, n) -> (P, n - 2, 3): a fan wherever none of its triangles folds back, else ear clipping."""
    triangles = fan_triangles(polygons)
    spokes = points[polygons] - points[polygons[:, :1]]
    fan_normals = np.cross(spokes[:, 1:-1], spokes[:, 2:])
    normals = fan_normals.sum(axis=1)
    folded = (np.einsum("pti,pi->pt", fan_normals, normals) < 0).any(axis=1) & np.isfinite(normals).all(
        axis=1
    )
    if polygons.shape[1] == 4:
        triangles[folded] = fan_triangles(np.roll(polygons[folded], 1, axis=1))  # the other diagonal
    else:
        for index in np.flatnonzero(folded):
            triangles[index] = polygons[index, _clip_ears(spokes[index], normals[index])]
    return triangles


def _clip_ears(outline: NDArray[np.float64], normal: NDArray[np.float64]) -> NDArray[np.int64]:
    axis = np.abs(normal).argmax()
    flat = outline[:, [(axis + 1) % 3, (axis + 2) % 3]]
    ears = triangulate_float64(np.ascontiguousarray(flat), np.array([len(flat)], np.uint32)).reshape(-1, 3)
    ear_normals = np.cross(
        outline[ears[:, 1]] - outline[ears[:, 0]], outline[ears[:, 2]] - outline[ears[:, 0]]
    )
    # Earcut may skip corners on a straight side; their triangles are left without area.
    triangles = np.zeros((len(flat) - 2, 3), np.int64)
    triangles[: len(ears)] = ears if ear_normals.sum(axis=0) @ normal >= 0 else ears[:, ::-1]
    return triangles
