"""From a shape to the points that a network sees: the one way, for training and prediction alike."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError, ShapegraphError
from shapegraph.geometry.normalise import into_unit_sphere, turn_upright
from shapegraph.geometry.shape import Shape
from shapegraph.geometry.strays import not_stray
from shapegraph.geometry.surface import sample_surface
from shapegraph.geometry.thinning import thin_cloud

PREPARATION_VERSION = 2
"""Part of the cache's key. Raise it whenever a file would be read or prepared into other points."""


@dataclass(frozen=True)
class Preprocessing:
    """How shapes are prepared. Stored with a model's weights."""

    points: int = 1024
    """How many points the network sees"""
    stored_points: int = 2048
    """How many are kept of each shape: the spare ones make epochs differ"""

    def __post_init__(self) -> None:
        if not 2 <= self.points <= self.stored_points:
            raise ShapegraphError(
                f"points must be from 2 to stored_points ({self.stored_points}), not {self.points}"
            )


def prepare(shape: Shape, preprocessing: Preprocessing, source: str | None = None) -> NDArray[np.float32]:
    """(n, 3) points, n <= `stored_points`: Z up, in the unit sphere, in a canonical random order.

    Any prefix of the result is a fair sample of the shape. `source` names the shape in errors.
    """
    try:
        points = _near_unit_scale(shape.points)
        # Turning first makes a file saved Y up give the very points of the same shape saved Z up.
        points = np.ascontiguousarray(turn_upright(points, shape.up))
        if len(shape.faces):
            points = sample_surface(points, shape.faces, preprocessing.stored_points)
            points = points[not_stray(points, sample=points)]
        else:
            points = thin_cloud(points, preprocessing.stored_points)
        return into_unit_sphere(points).astype(np.float32)
    except ShapeError as error:
        raise ShapeError(error.cause, source) from None


def network_input(prepared: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """The first `count` prepared points, starting over where there are too few."""
    return prepared.take(np.arange(count) % len(prepared), axis=0)


def _near_unit_scale(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scale by a power of two, which loses no digits, so that squares neither overflow nor vanish."""
    if len(points) == 0:
        raise ShapeError("has no points")
    largest = np.maximum(points.max(), -points.min())
    if not np.isfinite(largest):
        raise ShapeError("has coordinates that are NaN or infinite")
    return np.ldexp(points, -np.frexp(largest)[1], dtype=np.float64)
