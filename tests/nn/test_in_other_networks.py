"""The layers under the parts of torch that other people's networks use."""

import copy
import os
import pickle

import oracle
import pytest
import torch
from oracle import assert_near
from torch import nn
from torch.utils.checkpoint import checkpoint

from shapegraph import ops
from shapegraph.errors import ShapegraphError
from shapegraph.nn import Adjacency, DynamicEdgeConv, EdgeConv, GCNConv, PooledUnit

PATH = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.edges, self.pool = DynamicEdgeConv(3, 19, 4), PooledUnit(19, 16)

    def forward(self, x):
        return torch.cat(self.pool(self.edges(x)), dim=1)


class OnOneGraph(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.graph = GCNConv(16, 4), Adjacency(PATH, 3)

    def forward(self, x):
        return self.conv(x, self.graph)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return oracle.unsettle_norms(Network())


@pytest.fixture
def x():
    return torch.randn(2, 20, 3, generator=torch.Generator().manual_seed(0)).requires_grad_()


def input_gradient(function, x):
    x = x.detach().requires_grad_()
    function(x).square().sum().backward()
    return x.grad


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(network, x, reentrant):
    gradient = input_gradient(lambda x: checkpoint(network, x, use_reentrant=reentrant), x)
    assert torch.equal(gradient, input_gradient(network, x))


def test_frozen_parameters_pass_the_gradient_on(network, x):
    expected = input_gradient(network, x)
    assert torch.equal(input_gradient(network.requires_grad_(False), x), expected)


def test_outputs_of_inference_mode_can_be_copied_and_pickled(network):
    with torch.inference_mode():
        out = network.edges(torch.randn(2, 1000, 3))
    assert torch.equal(pickle.loads(pickle.dumps(copy.deepcopy(out))), out)


def test_more_threads_than_cores(network, x):
    expected, threads = input_gradient(network, x), torch.get_num_threads()
    torch.set_num_threads(os.cpu_count() + 1)
    try:
        assert_near(input_gradient(network, x), expected)
    finally:
        torch.set_num_threads(threads)


def test_a_default_dtype_of_float64(network, x):
    expected = input_gradient(network, x)
    torch.set_default_dtype(torch.float64)
    try:
        assert torch.equal(input_gradient(network, x), expected)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("training", [True, False])
def test_an_empty_batch(network, training):
    assert network.train(training)(torch.empty(0, 20, 3)).shape == (0, 32)


def test_torch_compile_takes_the_whole_network(network, x):
    compiled = torch.compile(network, backend="eager", fullgraph=True)
    assert_near(input_gradient(compiled, x), input_gradient(network, x))


def test_torch_func_gives_a_gradient_for_each_cloud(network, x):
    def loss(parameters, cloud):
        return torch.func.functional_call(network, parameters, cloud[None]).square().sum()

    parameters = dict(network.eval().named_parameters())
    gradients = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(parameters, x)
    loss(parameters, x[1]).backward()
    for name, parameter in parameters.items():
        assert_near(gradients[name][1], parameter.grad)


def test_a_graph_is_unharmed_by_export_and_by_torch_func():
    layer, x = OnOneGraph(), torch.randn(3, 16)
    exported = torch.export.export(layer, (x,)).module()
    gradient = torch.func.grad(lambda x: layer(x).square().sum())(x)
    with torch.inference_mode():
        out = layer(x)
    assert_near(out, exported(x))
    assert_near(gradient, input_gradient(layer, x))


def test_a_graph_built_under_the_compiler_does_not_reach_the_kernels_unchecked():
    graph = torch.compile(lambda edges: Adjacency(edges, 2), backend="eager")(PATH)
    with pytest.raises((IndexError, RuntimeError)):
        ops.propagate(torch.zeros(2, 16), graph, self_loops=True)


@pytest.mark.parametrize("channels", [16, 5])
def test_both_pooled_outputs_may_be_changed_in_place(x, channels):
    layer = PooledUnit(3, channels)
    gradient = input_gradient(lambda x: torch.cat([out.relu_().view(-1) for out in layer(x)]), x)
    assert torch.equal(gradient, input_gradient(lambda x: torch.cat(layer(x)).relu(), x))


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: DynamicEdgeConv(3, 16, 4).to(x)(x),
        lambda x: PooledUnit(3, 16).to(x)(x)[0],
        lambda x: ops.unit([x[0]], torch.randn(16, 3).to(x), nn.BatchNorm1d(16).to(x), 0.2),
    ],
    ids=["edge_conv", "pooled_unit", "unit"],
)
def test_a_gradient_penalty_is_never_silently_dropped(layer, x):
    with pytest.raises(ShapegraphError, match="no second derivatives"):
        torch.autograd.grad(layer(x).sum(), x, create_graph=True)
    assert torch.autograd.grad(layer(x.double()).sum(), x, create_graph=True)[0].requires_grad


def batch_norm_without(*names):
    norm = nn.BatchNorm1d(8)
    for name in names:
        setattr(norm, name, None)
    return norm


@pytest.mark.parametrize(
    "norm",
    [
        nn.LayerNorm(8),
        nn.Identity(),
        batch_norm_without("bias"),
        batch_norm_without("running_mean", "running_var"),
    ],
)
def test_a_pooled_unit_takes_another_norm(norm, x):
    layer = PooledUnit(3, 8)
    layer.norm = norm
    expected = oracle.pooled_unit(copy.deepcopy(layer).double(), x.double())
    assert_near(torch.stack(layer(x)), torch.stack(expected))


@pytest.mark.parametrize("training", [True, False])
def test_a_norm_of_the_wrong_width_is_refused(x, training):
    layer = EdgeConv(3, 64)
    layer.norm = nn.BatchNorm1d(16).train(training)
    with pytest.raises(ShapegraphError, match=r"need a weight \(16, 3\)"):
        layer(x, ops.knn(x, 4))
