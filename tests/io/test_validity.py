import numpy as np
import pytest

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.io import checked

CORNER = np.eye(3)
FACE = [[0, 1, 2]]


def test_arrays_take_the_documented_types():
    shape = checked(
        Shape(CORNER.astype(int).T, np.uint8(FACE), labels=[4.0, 12.0, 14.0], normals=CORNER * np.nan)
    )
    assert (shape.points.dtype, shape.faces.dtype, shape.labels.dtype) == (np.float64, np.int64, np.int64)
    assert shape.points.flags.c_contiguous
    assert shape.normals.dtype == np.float32
    assert not shape.normals.any()


@pytest.mark.parametrize("points", [CORNER * 1e-200, CORNER * 1e200, CORNER * 1e-3 + 5e6])
def test_one_face_with_area_is_enough_at_any_scale(points):
    assert len(checked(Shape(points, [[0, 0, 1]] * 2000 + FACE)).faces) == 2001


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (Shape(np.empty((0, 3))), "no points"),
        (Shape(np.ones((4, 2))), r"shape \(N, 3\), not \(4, 2\)"),
        (Shape([[1, 2, 3], [4]]), "array of numbers"),
        (Shape([["a", "b", "c"]]), "real numbers"),
        (Shape([[0, 0, 0], [0, np.inf, 0]]), "point 2 of 2"),
        (Shape(CORNER, [[0, 1, 3]]), "out of range"),
        (Shape(np.outer([1, 2, 7], [0.1, 0.7, 0.3]) + 100, FACE), "no area"),
        (Shape(np.float32(np.outer([0, 1 / 3, 1], [0.7, 0.9, 1.3])), FACE), "no area"),
        (Shape(CORNER, labels=[1, 2]), "labels must have shape"),
        (Shape(CORNER, labels=[1, 2, 2.5]), "whole numbers"),
        (Shape(CORNER, up="w"), "up axis"),
    ],
)
def test_faults_are_named(shape, cause):
    with pytest.raises(ShapeError, match=f"^my part: .*{cause}"):
        checked(shape, "my part")
