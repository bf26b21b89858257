from unittest.mock import patch

import numpy as np
import oracle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shapegraph.ops import knn, plain, plain_search
from shapegraph.ops.cpu import search

both_paths = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain"])


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_exact(clouds, k, dtype=torch.float32):
    assert torch.equal(knn(clouds.to(dtype), k), oracle.nearest(clouds, k))


@both_paths
@given(
    batch=st.integers(1, 3),
    points=st.integers(1, 200),
    channels=st.sampled_from([1, 2, 3, 7, 16, 64, 131]),
    share=st.floats(0, 1),
    seed=st.integers(0, 2**16),
)
def test_any_size_and_k(dtype, batch, points, channels, share, seed):
    assert_exact(noise(batch, points, channels, seed=seed), max(1, round(share**2 * points)), dtype)


@both_paths
@given(
    points=st.integers(2, 300),
    channels=st.integers(1, 5),
    levels=st.integers(1, 6),
    seed=st.integers(0, 2**16),
)
def test_ties_and_duplicates_go_by_index(dtype, points, channels, levels, seed):
    lattice = torch.randint(levels, (2, points, channels), generator=torch.Generator().manual_seed(seed))
    assert_exact(lattice.float(), min(points, 1 + seed % 30), dtype)


@given(
    channels=st.sampled_from([3, 64]),
    gap=st.integers(0, 6),
    clusters=st.integers(1, 20),
    seed=st.integers(0, 2**16),
)
def test_distant_clusters(channels, gap, clusters, seed):
    centres = noise(clusters, channels, seed=seed + 1) * 10.0**gap
    assert_exact(noise(1, 300, channels, seed=seed) + centres[torch.arange(300) % clusters], 12)


def searched_in_int16(clouds, k):
    """The result, and whether the scores came from int16. Any processor can run them."""
    seen, run = [], search.kernels.search
    with (
        patch.object(search, "_LEAST_CHANNELS_TO_NARROW", 2),
        patch.object(search.kernels, "search", lambda *given: seen.append(given[4].shape[1]) or run(*given)),
    ):
        return knn(clouds, k), seen[0] <= clouds.shape[2]


@given(
    channels=st.sampled_from([2, 25, 64]),
    width=st.sampled_from([1e-5, 1e-4, 1e-3, 1e-2, 1]),
    clusters=st.integers(4, 40),
    scale=st.sampled_from([1e-38, 1, 1e30]),
    seed=st.integers(0, 2**16),
)
def test_an_int16_shortlist_loses_nothing(channels, width, clusters, scale, seed):
    centres = noise(clusters, channels, seed=seed + 1)[torch.arange(200) % clusters]
    clouds, k = (centres + width * noise(2, 200, channels, seed=seed)) * scale, 1 + seed % 30
    found, is_narrow = searched_in_int16(clouds, k)
    assert is_narrow and torch.equal(found, oracle.nearest(clouds, k))


@pytest.mark.parametrize("channels", [2, 64, 257])
def test_int16_holds_when_every_channel_rounds_the_same_way(channels):
    # Along the diagonal, rounding errors add up in full. The two ends give the largest products.
    widths = 10 ** torch.linspace(-2.5, -0.7, 16)[:, None]
    steps = torch.cat([noise(16, 150) * widths, torch.tensor([-1.0, 1.0]).repeat(16, 25)], dim=1)
    clouds = steps[..., None].repeat(1, 1, channels)
    for k in (2, 5, 20, 200):
        found, is_narrow = searched_in_int16(clouds, k)
        assert is_narrow and torch.equal(found, oracle.nearest(clouds, k))


@pytest.mark.parametrize("spoil", ["stray", "coincident"])
def test_a_cloud_that_int16_would_blur_is_scored_in_float32(spoil):
    clouds = noise(2, 200, 32)
    clouds[1, 17 if spoil == "stray" else slice(None)] = 100
    found, is_narrow = searched_in_int16(clouds, 8)
    assert not is_narrow and torch.equal(found, oracle.nearest(clouds, 8))


@both_paths
@pytest.mark.parametrize("scale", [1e-41, 1e-30, 1e-8, 1e12, 5e37])
def test_any_scale(dtype, scale):
    assert_exact(noise(1, 150, 3) * scale, 9, dtype)


@pytest.mark.parametrize("stray", [1e4, 1e20, 3e38])
def test_one_stray_point_does_not_blur_the_rest(stray):
    clouds = noise(1, 200, 3)
    clouds[0, 17, 0] = stray
    others = torch.arange(200) != 17
    assert torch.equal(knn(clouds, 8)[0, others], oracle.nearest(clouds, 8)[0, others])


def test_map_coordinates_have_the_neighbours_of_the_cloud_at_the_origin():
    cloud = noise(1, 400, 3).double() * 3
    assert torch.equal(knn(cloud + torch.tensor([500_000, 4_000_000, 0]), 20), oracle.nearest(cloud, 20))


@both_paths
def test_identical_points_have_distinct_neighbours_and_themselves_first(dtype):
    for i, row in enumerate(knn(torch.ones(1, 32, 3, dtype=dtype), 5)[0].tolist()):
        assert row == [i, *[j for j in range(5) if j != i][:4]]


def test_plain_float32_as_other_devices_run_it():
    clouds = noise(2, 120, 3)
    clouds[:, ::2] += 1000
    assert torch.equal(plain.knn(clouds, 10), oracle.nearest(clouds, 10))


@given(
    channels=st.sampled_from([1, 3, 64]),
    gap=st.integers(0, 6),
    levels=st.sampled_from([1, 4, 1e6]),
    scale=st.sampled_from([1e-41, 1, 1e30]),
    seed=st.integers(0, 2**16),
)
def test_the_float32_shortlist_of_the_plain_search_loses_nothing(channels, gap, levels, scale, seed):
    centres = noise(3, channels, seed=seed + 1) * 10.0**gap
    clouds = (noise(2, 90, channels, seed=seed) * levels).round() / levels + centres[torch.arange(90) % 3]
    clouds = (clouds.double() * scale).float()
    assert torch.equal(plain.knn(clouds, 1 + seed % 20), oracle.nearest(clouds, 1 + seed % 20))


@pytest.mark.parametrize(("precision", "dtype"), [("highest", torch.float32), ("medium", torch.float64)])
def test_the_plain_search_multiplies_once_and_in_float32_if_that_is_precise(precision, dtype, monkeypatch):
    seen, shortlist = [], plain_search._shortlist
    monkeypatch.setattr(torch, "get_float32_matmul_precision", lambda: precision)
    monkeypatch.setattr(
        plain_search, "_shortlist", lambda x, *rest: seen.append(x.dtype) or shortlist(x, *rest)
    )
    plain.knn(noise(2, 300, 64), 20)
    assert seen == [dtype]


def test_tiles_of_the_plain_search_join_up():
    assert_exact(noise(1, 2100, 2), 4, torch.float64)


@pytest.mark.parametrize("channels", [2, 3, 9])
@pytest.mark.parametrize("kind", ["noise", "lattice", "repeats"])
def test_large_clouds(channels, kind):
    cloud = noise(26_000, channels)
    cloud = {"noise": cloud, "lattice": (cloud * 8).round(), "repeats": cloud[:400].repeat(65, 1)}[kind]
    found, exact = knn(cloud[None], 10)[0], cloud.double().numpy()
    for i in range(0, len(cloud), 331):
        distances = np.square(exact - exact[i]).sum(axis=1)
        distances[i] = -1
        assert found[i].tolist() == distances.argsort(kind="stable")[:10].tolist()


def test_strided_input_that_needs_gradients():
    clouds = noise(2, 6, 140).requires_grad_().transpose(1, 2)[:, ::2, 1:]
    assert_exact(clouds, 7)


def test_half_precision_is_searched_in_float32():
    clouds = (noise(1, 90, 4) * 8).round().bfloat16()
    assert torch.equal(knn(clouds, 6), oracle.nearest(clouds, 6))


def test_empty_batch():
    assert knn(torch.empty(0, 10, 3), 4).shape == (0, 10, 4)


def test_real_clouds(real_data):
    files = sorted(real_data.glob("ModelNet40-points/*/test/*.npy"))[::300]
    assert_exact(torch.from_numpy(np.stack([np.load(file) for file in files])), 20)


@both_paths
@pytest.mark.parametrize("value", [float("nan"), float("inf")])
@pytest.mark.parametrize("channels", [3, 32])
def test_refuses_values_that_are_not_finite(dtype, value, channels):
    clouds = noise(2, 30, channels).to(dtype)
    clouds[1, 4, 2] = value
    with pytest.raises(ValueError, match="NaN or infinite"):
        knn(clouds, 3)


@pytest.mark.parametrize(
    ("clouds", "k", "message"),
    [
        (torch.zeros(1, 5, 3), 6, "5 points has no 6 neighbours"),
        (torch.zeros(1, 5, 3), 0, "at least 1"),
        (torch.zeros(5), 2, "batch, points, channels"),
        (torch.zeros(1, 5, 3, dtype=torch.int64), 2, "floating-point"),
    ],
)
def test_refuses_bad_arguments(clouds, k, message):
    with pytest.raises(ValueError, match=message):
        knn(clouds, k)
