import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shapegraph.errors import ShapeError
from shapegraph.geometry.surface import sample_surface

seeds = st.integers(0, 2**32 - 1)
SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float), np.array([[0, 1, 2], [0, 2, 3]])


def untidy_mesh(rng):
    """Repeated and degenerate triangles, with corners on a lattice and some a hair's breadth off it."""
    points = rng.integers(-3, 4, (30, 3)) + rng.choice([0, 0, 1e-5], (30, 3))
    return points, rng.integers(30, size=(80, 3))


def test_triangles_get_points_in_proportion_to_their_area():
    # Right triangles with legs 1, 2 and 3, told apart by their height.
    points = np.array([corner for s in (1, 2, 3) for corner in ([0, 0, s], [s, 0, s], [0, s, s])], float)
    sample = sample_surface(points, np.arange(9).reshape(3, 3), 1400)
    assert np.bincount(sample[:, 2].astype(int))[1:] == pytest.approx([100, 400, 900], abs=3)
    assert np.bincount(sample[:140, 2].astype(int))[1:] == pytest.approx([10, 40, 90], abs=3)
    assert (sample[:, :2] >= 0).all()
    assert (sample[:, 0] + sample[:, 1] <= sample[:, 2]).all()


def test_points_are_uniform_within_triangles():
    x, y, _ = sample_surface(*SQUARE, 8000).T
    assert stats.chisquare(np.histogram2d(x, y, 8, [(0, 1), (0, 1)])[0].ravel()).pvalue > 0.01


def test_fine_triangles_get_no_more_than_their_share():
    # The unit square, beside another cut into 40,000 slivers, far thinner than a hashing cell.
    x = np.linspace(1, 2, 20_001)
    strip = np.column_stack([np.repeat(x, 2), np.tile([0, 1], len(x)), np.zeros(2 * len(x))])
    slivers = 4 + np.arange(40_000)[:, None] + np.arange(3)
    sample = sample_surface(np.vstack([SQUARE[0], strip]), np.vstack([SQUARE[1], slivers]), 2048)
    assert stats.kstest(sample[:, 0], "uniform", (0, 2)).pvalue > 0.01
    assert len(np.unique(sample[:, 1])) == 2048


@given(seeds)
def test_order_winding_and_welding_change_no_bit(seed):
    rng = np.random.default_rng(seed)
    points, faces = untidy_mesh(rng)
    soup = points[rng.permuted(rng.permutation(faces), axis=1)].reshape(-1, 3)
    order = rng.permutation(len(soup))
    relisted = sample_surface(soup[order], order.argsort().reshape(-1, 3), 200)
    assert np.array_equal(relisted, sample_surface(points, faces, 200))


@given(seeds, st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_points_follow_a_change_of_units_and_position(seed, scale, offset):
    points, faces = untidy_mesh(np.random.default_rng(seed))
    points = points.round()
    moved = sample_surface((points + offset) * scale, faces, 200)
    assert moved / scale - offset == pytest.approx(sample_surface(points, faces, 200), abs=1e-8)


@pytest.mark.parametrize(
    "extra", [[0, 0, 1], [0, 1, 4], [5, 5, 5], [2, 1, 0]], ids=["edge", "line", "point", "reversed"]
)
def test_a_triangle_that_adds_no_surface_changes_nothing(extra):
    points, faces = np.vstack([SQUARE[0], [50, 0, 0], [9, 9, 9]]), np.vstack([SQUARE[1], extra])
    assert np.array_equal(sample_surface(points, faces, 100), sample_surface(*SQUARE, 100))


def test_a_mesh_that_is_a_line_up_to_rounding_is_refused():
    with pytest.raises(ShapeError, match="no area"):
        sample_surface(np.outer([0.1, 0.7, 1.3], [0.3, 1.1, 1.7]), np.array([[0, 1, 2]]), 10)
