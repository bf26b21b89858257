import copy
from importlib import import_module

import oracle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_near

from shapegraph.nn import PooledUnit


def compare(layer, parts, tolerance=2e-5, autocast=False):
    twin = copy.deepcopy(layer).double()
    exact_parts = [part.detach().double().requires_grad_() for part in parts]
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        out = torch.stack(layer(*(part.requires_grad_() for part in parts)))
    expected = torch.stack(oracle.pooled_unit(twin, *exact_parts))
    direction = torch.randn_like(expected)
    if autocast:
        direction[0] = 0  # rounding moves maxima to other points
    out.backward(direction.to(out.dtype))
    expected.backward(direction)
    assert_near(out, expected, tolerance)
    for part, exact_part in zip(parts, exact_parts, strict=True):
        assert_near(part.grad, exact_part.grad, tolerance)
    oracle.assert_same_state(layer, twin, tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain"])
@pytest.mark.parametrize("training", [True, False], ids=["batch statistics", "frozen"])
@given(
    batch=st.integers(1, 4),
    points=st.integers(5, 300),
    widths=st.lists(st.integers(2, 20), min_size=1, max_size=3),
    channels=st.integers(1, 70),
    negative_slope=st.sampled_from([0, 0.2]),
    seed=st.integers(0, 2**16),
)
def test_matches_the_oracle(dtype, training, batch, points, widths, channels, negative_slope, seed):
    torch.manual_seed(seed)
    layer = oracle.unsettle_norms(PooledUnit(sum(widths), channels, negative_slope=negative_slope))
    strided_parts = [torch.randn(batch, width, points, dtype=dtype).mT for width in widths]
    compare(layer.to(dtype).train(training), strided_parts)


@pytest.mark.parametrize("training", [True, False])
def test_clouds_that_span_blocks(monkeypatch, training):
    pooled_unit = import_module("shapegraph.ops.cpu.pooled_unit")
    monkeypatch.setattr(pooled_unit, "_LEAST_ROWS", 200)
    monkeypatch.setattr(pooled_unit, "_VALUES_IN_CACHE", 0)
    torch.manual_seed(0)
    layer, x = oracle.unsettle_norms(PooledUnit(4, 20)).train(training), torch.randn(3, 333, 4)
    expected = oracle.pooled_unit(copy.deepcopy(layer).double(), x.double())
    with torch.no_grad():
        assert_near(torch.stack(layer(x)), torch.stack(expected))
    compare(layer, [x])


def test_repeated_points_get_the_gradient_of_a_maximum_once():
    torch.manual_seed(0)
    compare(oracle.unsettle_norms(PooledUnit(3, 16)), [torch.randn(2, 10, 3).repeat(1, 3, 1)])


def test_autocast_multiplies_in_bfloat16():
    torch.manual_seed(0)
    layer, x = PooledUnit(16, 32), torch.randn(2, 200, 16)
    compare(layer, [x], 2e-2, autocast=True)
    with torch.autocast("cpu", torch.bfloat16):
        narrow, _ = layer(x)
    assert narrow.dtype == torch.float32
    assert not torch.equal(narrow, layer(x)[0])


def test_nan_reaches_its_own_cloud_alone():
    x = torch.ones(2, 30, 3)
    x[0, 7, 0] = torch.nan
    for pooled in PooledUnit(3, 16).eval()(x):
        assert pooled[0].isnan().all()
        assert pooled[1].isfinite().all()
