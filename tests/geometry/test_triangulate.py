import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shapegraph.geometry.triangulate import triangulate


def normals(points, faces):
    """Each as long as its triangle's area."""
    a, b, c = points[faces].transpose(1, 0, 2)
    return np.cross(b - a, c - a) / 2


@given(radii=st.lists(st.floats(0.1, 10), min_size=3, max_size=14), seed=st.integers(0, 99))
def test_a_star_in_any_plane_is_covered_once_and_keeps_its_winding(radii, seed):
    count, radii = len(radii), np.array(radii)
    angles = np.arange(count) * 2 * np.pi / count
    turn = Rotation.random(random_state=seed)
    points = turn.apply(np.c_[radii * np.cos(angles), radii * np.sin(angles), np.zeros(count)]) + 1000
    faces = triangulate(points, np.arange(count), np.array([count]))
    areas = normals(points, faces) @ turn.apply([0, 0, 1])
    assert len(faces) == count - 2
    assert areas.min() > -1e-9
    assert np.isclose(areas.sum(), radii @ np.roll(radii, 1) * np.sin(angles[1]) / 2)


def test_a_hole_joined_to_the_outline_stays_open():
    outer, inner = [[0, 0], [3, 0], [3, 3], [0, 3]], [[1, 1], [1, 2], [2, 2], [2, 1]]
    points = np.c_[outer + inner, np.zeros(8)]
    faces = triangulate(points, np.array([0, 1, 2, 3, 0, 4, 5, 6, 7, 4]), np.array([10]))
    assert np.abs(normals(points, faces)).sum() == 8


def test_polygons_keep_their_order_and_lines_give_nothing():
    points = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    faces = triangulate(points, np.array([0, 1, 2, 3, 0, 1, 3, 2, 1]), np.array([4, 2, 3]))
    assert faces.tolist() == [[0, 1, 2], [0, 2, 3], [3, 2, 1]]
