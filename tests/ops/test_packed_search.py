import oracle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shapegraph.ops import knn, nearest, search
from shapegraph.ops.cpu import search as cpu_search


@pytest.fixture(scope="module", params=["kernels", "plain"])
def path(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "plain":
            patch.setattr(search, "suits_cpu_kernels", lambda x: False)
            patch.setattr("shapegraph.ops.backends.suits_cpu_kernels", lambda x: False)
        yield


def packed(sizes, channels, levels=1e6):
    batch = torch.repeat_interleave(torch.tensor(sizes))
    return (torch.randn(len(batch), channels) * levels).round() / levels, batch


def assert_exact(x, queries, k, batch, query_batch):
    indices, distances = nearest(x, queries, k, batch, query_batch)
    expected = oracle.packed_nearest(x, queries, k, batch, query_batch)
    assert torch.equal(indices, expected[0])
    torch.testing.assert_close(distances.double(), expected[1], rtol=1e-5, atol=0)


cases = {
    "sizes": st.lists(st.integers(0, 110), min_size=1, max_size=5),
    "channels": st.sampled_from([1, 3, 33]),
    "levels": st.sampled_from([1, 1e6]),
    "k": st.integers(1, 25),
    "seed": st.integers(0, 2**16),
}


@given(**cases, threads=st.integers(1, 3))
def test_clouds_of_any_sizes(path, sizes, channels, levels, k, seed, threads):
    torch.manual_seed(seed)
    (x, batch), before = packed(sizes, channels, levels), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        found = knn(x, k, batch)
    finally:
        torch.set_num_threads(before)
    assert torch.equal(found, oracle.packed_nearest(x, None, k, batch, batch)[0])


@given(**cases, counts=cases["sizes"], offset=st.sampled_from([0, 30, 1e5]))
def test_one_cloud_in_another(path, sizes, counts, channels, levels, k, seed, offset):
    torch.manual_seed(seed)
    (x, batch), (queries, query_batch) = packed(sizes, channels, levels), packed(counts, channels, levels)
    assert_exact(x, queries + offset, k, batch, query_batch)


def test_equal_clouds_give_the_same_packed_or_not(path):
    (x, batch), (queries, query_batch) = packed([40] * 3, 5), packed([70] * 3, 5)
    origins = 40 * torch.arange(3)[:, None, None]
    assert torch.equal((knn(x.view(3, 40, 5), 6) + origins).flatten(0, 1), knn(x, 6, batch))
    assert torch.equal(knn(x, 6), oracle.nearest(x[None], 6)[0])
    indices, distances = nearest(x.view(3, 40, 5), queries.view(3, 70, 5), 6)
    expected = oracle.packed_nearest(x, queries, 6, batch, query_batch)
    assert torch.equal((indices + origins).flatten(0, 1), expected[0])
    oracle.assert_near(distances.flatten(0, 1), expected[1])


def test_large_clouds_take_the_tree_beside_small_ones(monkeypatch):
    monkeypatch.setattr(cpu_search, "_least_points_for_tree", lambda k: 100)
    monkeypatch.setattr(cpu_search, "_LEAST_QUERIES_FOR_TREE", 50)
    (x, batch), (queries, query_batch) = packed([30, 200, 4, 150], 3, 4), packed([60, 60, 60, 10], 3, 4)
    assert torch.equal(knn(x, 7, batch), oracle.packed_nearest(x, None, 7, batch, batch)[0])
    assert_exact(x, queries, 7, batch, query_batch)


def test_queries_so_far_away_that_float32_scores_would_overflow():
    x, batch = packed([20, 30], 2)
    assert_exact(x * 1e-20, x * 1e-2, 3, batch, batch)


def test_distances_have_gradients_even_where_they_are_zero():
    x = torch.tensor([[0.0, 0], [3, 4]], requires_grad=True)
    queries = torch.zeros(1, 2, requires_grad=True)
    nearest(x, queries, 3)[1][:, :2].sum().backward()
    torch.testing.assert_close(x.grad, torch.tensor([[0, 0], [0.6, 0.8]]))
    torch.testing.assert_close(queries.grad, torch.tensor([[-0.6, -0.8]]))


@pytest.mark.parametrize("spoilt", [0, 1])
def test_values_that_are_not_finite_are_refused(path, spoilt):
    clouds = torch.randn(2, 30, 3)
    clouds[spoilt, 4, 1] = torch.nan
    with pytest.raises(ValueError, match="NaN or infinite"):
        nearest(*clouds, 2)


X, BATCH = torch.zeros(4, 3), torch.tensor([0, 0, 1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: knn(X, 2, BATCH.flip(0)), "must ascend"),
        (lambda: knn(X, 2, BATCH - 1), "must ascend"),
        (lambda: knn(X, 2, BATCH[:3]), r"integer tensor \(4,\)"),
        (lambda: knn(X, 2, BATCH.float()), r"integer tensor \(4,\)"),
        (lambda: knn(X[None], 2, BATCH), "vertices, channels"),
        (lambda: nearest(X, X, 2, BATCH), "both or neither"),
        (lambda: nearest(X, X[:, :2], 2), "differ only in their points"),
        (lambda: nearest(X, X.double(), 2), "differ only in their points"),
        (lambda: nearest(X[None], X.expand(2, 4, 3), 2), "differ only in their points"),
    ],
)
def test_refuses_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
