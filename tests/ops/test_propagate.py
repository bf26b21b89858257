import pytest
import torch
from graph_oracle import dense_adjacency, random_edges, spectral_filter
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_near

from shapegraph.errors import ShapegraphError
from shapegraph.ops import Adjacency, propagate

seeds, vertex_counts, edge_counts = st.integers(0, 999), st.integers(1, 40), st.integers(0, 120)
channel_counts = st.sampled_from([1, 3, 16, 17, 48])


def result_and_gradient(x, graph, self_loops, upstream):
    out = propagate(x.requires_grad_(), graph, self_loops)
    return out, *torch.autograd.grad(out, x, upstream.to(x))


@given(seeds, vertex_counts, edge_counts, channel_counts, st.booleans())
def test_kernel_and_definition_match_the_spectral_filter(seed, vertices, edges, channels, self_loops):
    torch.manual_seed(seed)
    edge_index, (x, upstream) = random_edges(vertices, edges), torch.randn(2, vertices, channels).double()
    adjacency = dense_adjacency(edge_index, vertices) + self_loops * torch.eye(vertices)
    matrix, graph = spectral_filter(adjacency, lambda value: 1 - value), Adjacency(edge_index, vertices)
    for dtype, tolerance in ((torch.float32, 2e-6), (torch.float64, 1e-12)):
        out, gradient = result_and_gradient(x.to(dtype), graph, self_loops, upstream)
        assert_near(out, matrix @ x, tolerance)
        assert_near(gradient, matrix.T @ upstream, tolerance)


@given(seeds, vertex_counts, edge_counts, channel_counts, st.booleans())
def test_the_kernel_matches_the_definition_on_directed_graphs(seed, vertices, edges, channels, self_loops):
    torch.manual_seed(seed)
    graph = Adjacency(random_edges(vertices, edges, directed=True).int(), vertices)
    x, upstream = torch.randn(2, channels, vertices).mT  # not contiguous
    expected = result_and_gradient(x.double(), graph, self_loops, upstream)
    for ours, theirs in zip(result_and_gradient(x, graph, self_loops, upstream), expected, strict=True):
        assert_near(ours, theirs)


def test_an_isolated_vertex_keeps_its_features_only_through_its_loop():
    x, graph = torch.arange(6.0).view(3, 2), Adjacency(torch.tensor([[0, 1], [1, 0]]), 3)
    assert_near(propagate(x, graph, self_loops=True), torch.tensor([[1, 2], [1, 2], [4, 5]]))
    assert propagate(x, graph, self_loops=False).tolist() == [[2, 3], [0, 1], [0, 0]]


def test_changing_the_edges_afterwards_does_not_reach_the_kernel():
    edge_index = torch.tensor([[0, 1], [1, 0]])
    graph = Adjacency(edge_index, 2)
    edge_index.zero_()
    assert propagate(torch.eye(2), graph, self_loops=False).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_graph_used_for_inference_can_still_be_trained_on(dtype):
    graph, x = Adjacency(torch.tensor([[0, 1], [1, 0]]), 2), torch.eye(2, dtype=dtype)
    with torch.inference_mode():
        propagate(x, graph, self_loops=False)
    _, gradient = result_and_gradient(x, graph, False, torch.tensor([[1, 2], [3, 4]]))
    assert gradient.tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("edge_index", "message"),
    [
        (torch.tensor([[0], [4]]), "from 0 to 4, but the graph has 4 vertices"),
        (torch.tensor([[-1], [2]]), "from -1 to 2"),
        (torch.zeros(3, 2, dtype=torch.int64), r"\(2, edges\), not torch.int64 \(3, 2\)"),
        (torch.zeros(2, 3), "integer edge_index"),
        ([[0], [1]], "not list"),
    ],
)
def test_bad_edges_are_refused(edge_index, message):
    with pytest.raises(ShapegraphError, match=message):
        Adjacency(edge_index, 4)


def test_features_must_fit_the_graph():
    with pytest.raises(ShapegraphError, match=r"4 vertices .* features for 3"):
        propagate(torch.zeros(3, 16), Adjacency(torch.tensor([[0], [3]]), 4), self_loops=True)
