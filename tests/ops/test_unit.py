import copy

import oracle
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from oracle import assert_near
from torch import nn

from shapegraph import ops
from shapegraph.errors import ShapegraphError
from shapegraph.nn import PooledUnit


@given(
    seed=st.integers(0, 999),
    vertices=st.integers(8, 300),
    widths=st.lists(st.integers(1, 20), min_size=1, max_size=3),
    channels=st.sampled_from([1, 16, 21, 48]),
    slope=st.sampled_from([0, 0.2]),
    training=st.booleans(),
)
@example(seed=0, vertices=17_500, widths=[3, 16], channels=16, slope=0.2, training=True)
def test_the_fused_unit_matches_the_oracle(seed, vertices, widths, channels, slope, training):
    torch.manual_seed(seed)
    layer = oracle.unsettle_norms(PooledUnit(sum(widths), channels, negative_slope=slope)).train(training)
    twin, x = copy.deepcopy(layer).double(), torch.randn(vertices, sum(widths), requires_grad=True)
    out = ops.unit(x.split(widths, dim=1), layer.linear.weight, layer.norm, slope)
    wide_x = x.detach().double().requires_grad_()
    expected, upstream = oracle.unit(twin, wide_x), torch.randn(out.shape)
    out.backward(upstream)
    expected.backward(upstream.double())
    assert_near(out, expected)
    assert_near(x.grad, wide_x.grad, 1e-4)
    oracle.assert_same_state(layer, twin, 1e-3)
    with torch.no_grad():
        assert torch.equal(ops.unit(x.split(widths, dim=1), layer.linear.weight, layer.norm, slope), out)


@pytest.mark.parametrize(
    ("parts", "weight", "message"),
    [
        ([(5, 2), (4, 2)], (8, 4), "differ only in their channels"),
        ([(5, 3)], (8, 4), r"need a weight \(8, 3\)"),
        ([(5, 4)], (32, 4), r"need a weight \(8, 4\)"),
        ([(2, 5, 4)], (8, 4), r"\(vertices, channels\)"),
    ],
)
def test_mismatched_arguments_are_refused(parts, weight, message):
    with pytest.raises(ShapegraphError, match=message):
        ops.unit([torch.zeros(shape) for shape in parts], torch.zeros(weight), nn.BatchNorm1d(8), 0)
