"""Bringing a clean mesh to a number of vertices, together with the links that its faces give."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shapegraph.geometry.cleaning import Mesh, distinct_rows, sides, vertex_sums
from shapegraph.geometry.normalise import Points
from shapegraph.geometry.patches import Patches, merge

T = TypeVar("T")

_OFFSET = np.array([0.381966, 0.585786, 0.267949])
"""Keeps the walls of a grid off a shape's planes of symmetry, where vertices and faces lie."""
_RUNG = 2 ** (1 / 64)
"""Cell widths are powers of this, so that rounding errors do not move the grid."""
_FULL = 0.92
"""A grid that uses this share of the budget is good enough."""
_WELD_WIDTH = 1.021318e-6
_CRUMB = 1e-12
"""A share of the surface that is only rounding."""


def even_patches(mesh: Mesh, budget: int) -> Patches:
    """The surface inside each cell of a grid, linked where it passes from one cell into the next.

    Nothing here depends on how the surface is split into triangles.
    """
    from shapegraph.geometry.clipping import AXIS_BITS, cell_sums

    low, high = mesh.points.min(), mesh.points.max()
    narrowest = (high - low) / (2**AXIS_BITS - 4)

    def cut(width: float) -> tuple[int, tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.bool_]]]:
        width = max(width, narrowest)
        points = _in_cells(mesh.points, width) - np.floor(low / width)
        cells = cell_sums(points, mesh.faces, mesh.normals, room=2 * budget)
        return len(cells[0]), cells

    keys, sums, exits = _fit_budget(cut, budget, np.sqrt(mesh.areas.sum() / budget))
    solid = sums[:, 0] > _CRUMB * sums[:, 0].sum()
    keys, sums, exits = keys[solid], sums[solid], exits[solid]

    cells, axes = np.nonzero(exits)
    wanted = keys[cells] + (1 << AXIS_BITS * (2 - axes))
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    links = np.stack([cells, found], axis=1)[keys[found] == wanted]
    means = sums[:, 1:] / sums[:, :1]
    return Patches(means[:, :3], links, sums[:, 0], means[:, 3:].reshape(-1, 3, 3))


def vertex_patches(mesh: Mesh) -> Patches:
    """The mesh's own vertices, each with a third of its triangles. Those a rounding error apart are one."""
    areas = vertex_sums(mesh, mesh.areas)
    normals = np.empty((len(areas), 3, 3))
    for i, j in zip(*np.triu_indices(3), strict=True):
        moments = mesh.areas * mesh.normals[:, i] * mesh.normals[:, j]
        normals[:, i, j] = normals[:, j, i] = vertex_sums(mesh, moments) / areas
    patches = Patches(mesh.points, sides(mesh.faces), areas, normals)
    return merge(patches, _cell_numbers(mesh.points, _WELD_WIDTH))


def decimated_patches(mesh: Mesh, budget: int) -> Patches:
    """Vertex clustering: the vertices in each cell of a grid become one. No side is split."""
    patches = vertex_patches(mesh)
    if len(patches.points) <= budget:
        return patches

    def cluster(width: float) -> tuple[int, float]:
        return len(distinct_rows(_cells(patches.points, width))[0]), width

    width = _fit_budget(cluster, budget, np.sqrt(mesh.areas.sum() / budget))
    return merge(patches, _cell_numbers(patches.points, width))


def _in_cells(points: Points, width: float) -> Points:
    return points / width + _OFFSET


def _cells(points: Points, width: float) -> NDArray[np.int64]:
    return np.floor(_in_cells(points, width)).astype(np.int64)


def _cell_numbers(points: Points, width: float) -> NDArray[np.int64]:
    """Number the occupied cells by x, then y, then z, and give each point's number."""
    cells = _cells(points, width)
    chosen, kinds = distinct_rows(cells)
    return np.lexsort(cells[chosen].T[::-1]).argsort()[kinds]


def _fit_budget(attempt: Callable[[float], tuple[int, T]], budget: int, guess: float) -> T:
    """Try cell widths until one gives nearly `budget` cells, and never more."""
    rung = round(np.log(guess) / np.log(_RUNG))
    too_fine, too_coarse = -np.inf, np.inf
    target = (1 + _FULL) / 2 * budget
    while True:
        count, result = attempt(_RUNG**rung)
        if count > budget:
            too_fine = rung
        else:
            too_coarse, best = rung, result
        if _FULL * budget <= count <= budget or too_coarse - too_fine <= 1:
            return best
        # A surface meets cells in inverse proportion to the square of their width.
        rung += round(np.log(count / target) / np.log(_RUNG) / 2)
        rung = int(np.clip(rung, too_fine + 1, too_coarse - 1))
