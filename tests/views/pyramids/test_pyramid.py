"""Which voxel each point reads, and what it is given."""

import numpy as np
import pytest

from shapegraph.views.pyramids.octree import z_order
from shapegraph.views.pyramids.pyramid import IS_STRAY, RELIEF, build_pyramid

FIELD = np.mgrid[:64, :64, 100:101].reshape(3, -1).T + 0.5


def voxel_read_by(stray, body):
    points = np.vstack([body, stray], dtype=np.float32)
    order, codes = z_order(points)
    values, is_stray = np.zeros((len(points), RELIEF), np.float32), order == len(body)
    values[:, IS_STRAY] = is_stray
    pyramid = build_pyramid(points[order], codes, values, 2, 4, 1)
    return pyramid.positions[0][pyramid.parents[0][is_stray][0]]


@pytest.mark.parametrize("shift", [0, 100, 224])
@pytest.mark.parametrize(
    ("stray", "expected"),
    [
        pytest.param((20.4, 9.6, 3), (20.5, 9.5, 100.5), id="below"),
        pytest.param((20.4, 9.6, 900), (20.5, 9.5, 100.5), id="above, and nearer to a mast"),
        pytest.param((90, 9.6, 120), (63.5, 9.5, 100.5), id="beside"),
        pytest.param((32, 32, 120), (31.5, 31.5, 100.5), id="between four"),
    ],
)
def test_a_stray_reads_the_voxel_over_or_under_it_wherever_the_block_begins(stray, expected, shift):
    body, offset = np.vstack([FIELD, (5.5, 60.5, 800)]), np.array([shift, shift, 0])
    assert tuple(voxel_read_by(stray + offset, body + offset) - offset) == expected


def test_unwanted_points_get_no_rows_and_change_nothing_else():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 8, (2000, 3)).astype(np.float32)
    (order, codes), values = z_order(points), rng.random((2000, RELIEF + 2), np.float32)
    values[:, IS_STRAY], is_wanted = rng.random(2000) < 0.05, rng.random(2000) < 0.5
    is_wanted[-1] = False
    whole, part = (build_pyramid(points[order], codes, values, 2, 4, 2, mask) for mask in (None, is_wanted))
    np.testing.assert_array_equal(part.point_features, whole.point_features[is_wanted])
    np.testing.assert_array_equal(part.parents[0], whole.parents[0][is_wanted])
    np.testing.assert_array_equal(part.voxel_features, whole.voxel_features)
