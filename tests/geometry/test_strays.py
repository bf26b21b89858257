import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapegraph.geometry.strays import not_stray

BOX = np.random.default_rng(0).uniform(-0.5, 0.5, (1000, 3))


@given(st.integers(0, 2**32 - 1), st.integers(1, 15), st.floats(2, 1e9))
def test_a_few_far_points_are_strays(seed, count, distance):
    directions = np.random.default_rng(seed).normal(size=(count, 3))
    points = np.vstack([BOX, distance * directions / np.linalg.norm(directions, axis=1, keepdims=True)])
    assert not_stray(points, points).tolist() == [True] * 1000 + [False] * count


def test_strays_at_every_distance_do_not_pass_for_an_antenna():
    points = np.vstack([BOX, [[1.3, 0, 0], [0, 1.7, 0], [0, 0, 2.2], [-2.9, 0, 0], [0, -3.8, 0]]])
    assert not not_stray(points, points)[1000:].any()


@pytest.mark.parametrize(
    "feature", [np.outer(np.linspace(0.5, 3, 12), [0, 0, 1]), BOX[:50] + 100], ids=["antenna", "second part"]
)
def test_real_features_stay(feature):
    points = np.vstack([BOX, feature])
    assert not_stray(points, points).all()
