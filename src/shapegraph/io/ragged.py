"""Rows of numbers that may differ in length, such as the corners of polygons."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError
from shapegraph.geometry.triangulate import triangulate
from shapegraph.io.validity import check_indices, whole_numbers


@dataclass(frozen=True)
class Ragged:
    values: NDArray[Any]
    """One row after another"""
    sizes: NDArray[np.int64]

    @classmethod
    def gather(
        cls, values: NDArray[Any], starts: NDArray[np.int64], sizes: NDArray[np.int64], step: int = 1
    ) -> "Ragged":
        """Row i is `sizes[i]` of the values, `step` apart, from `starts[i]` on."""
        shifts = starts - step * (sizes.cumsum() - sizes)
        return cls(values[np.repeat(shifts, sizes) + np.arange(0, step * sizes.sum(), step)], sizes)

    @property
    def starts(self) -> NDArray[np.int64]:
        return self.sizes.cumsum() - self.sizes

    def columns(self, start: int, stop: int) -> NDArray[Any]:
        return self.values[self.starts[:, None] + np.arange(start, stop)]

    def triangles(self, points: NDArray[np.float64]) -> NDArray[np.int64]:
        """The faces of a mesh whose polygons are these rows."""
        corners = whole_numbers(self.values, "face indices")
        check_indices(corners, len(points))
        if len(self.sizes) and self.sizes.max() < 3:
            raise ShapeError("the mesh has no area: no face has three corners")
        return triangulate(points, corners, self.sizes)
