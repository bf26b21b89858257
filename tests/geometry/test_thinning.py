import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shapegraph.geometry.thinning import thin_cloud


def sphere(rng, count):
    points = rng.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 5, 64, 65, 300, 5000]))
def test_point_order_changes_no_bit(seed, size):
    rng = np.random.default_rng(seed)
    points = rng.integers(12, size=(size, 3)) + rng.choice([0, 1e-6], (size, 3))
    thinned = thin_cloud(points, 64)
    assert np.array_equal(thin_cloud(rng.permutation(points), 64), thinned)
    assert set(map(tuple, thinned)) <= set(map(tuple, points))


@pytest.mark.parametrize("count", [256, 2000], ids=["thinned", "whole"])
def test_a_prefix_of_a_grid_covers_it_as_well_as_a_random_draw(count):
    chances = []
    for width in range(20, 60, 4):
        grid = np.indices((width, 32, 1)).reshape(3, -1).T.astype(float)
        x, y, _ = thin_cloud(grid, count)[:160].T
        chances.append(stats.chisquare(np.histogram2d(x, y, 4, [(0, width), (0, 32)])[0].ravel()).pvalue)
    assert stats.combine_pvalues(chances).pvalue > 0.01


def test_a_uniform_cloud_stays_uniform():
    # On a sphere, height along any direction is uniform (Archimedes).
    thinned = thin_cloud(sphere(np.random.default_rng(0), 100_000), 2048)
    assert len(thinned) == 2048
    assert stats.kstest(thinned @ [0.6, 0, 0.8], "uniform", (-1, 2)).pvalue > 0.01


def test_a_crowded_half_does_not_crowd_out_the_other():
    points = sphere(np.random.default_rng(0), 110_000)
    points[:, 2] = np.abs(points[:, 2])
    points[:10_000, 2] *= -1
    below = thin_cloud(points, 2048)[:, 2] < 0
    assert below.mean() == pytest.approx(0.5, abs=0.06)
    assert below[:512].mean() == pytest.approx(0.5, abs=0.08)


def test_evening_out_does_not_turn_a_little_noise_into_much():
    rng = np.random.default_rng(0)
    points = np.vstack([sphere(rng, 200_000), rng.uniform(-0.5, 0.5, (200, 3))])
    assert np.mean(np.linalg.norm(thin_cloud(points, 1024), axis=1) < 0.9) < 0.03


def test_repeats_come_last():
    points = sphere(np.random.default_rng(0), 100)
    thinned = thin_cloud(np.tile(points, (3, 1)), 512)
    assert len(thinned) == 300
    assert len(np.unique(thinned[:100], axis=0)) == 100


def test_a_scanner_s_invalid_returns_at_the_origin_are_left_out():
    scan = sphere(np.random.default_rng(0), 20_000) + np.array([500_000, 4_000_000, 0])
    thinned = thin_cloud(np.vstack([scan, np.zeros((5000, 3))]), 256)
    assert len(np.unique(thinned, axis=0)) == 256
    assert thinned[:, 0].min() >= 499_999
