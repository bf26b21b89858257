import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_near

from shapegraph import ops


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain"])
@given(
    sizes=st.lists(st.integers(1, 90), min_size=1, max_size=5),
    channels=st.integers(1, 50),
    seed=st.integers(0, 2**16),
)
def test_each_shape_has_its_own_maximum_and_mean(dtype, sizes, channels, seed):
    torch.manual_seed(seed)
    x = torch.randn(channels, sum(sizes)).relu().T.to(dtype).requires_grad_()  # strided, and with ties
    exact = x.detach().double().requires_grad_()
    pooled = torch.stack(ops.pool(x, torch.tensor(sizes)))
    expected = torch.stack([torch.stack([s.max(dim=0).values, s.mean(dim=0)]) for s in exact.split(sizes)], 1)
    direction = torch.randn_like(expected)
    pooled.backward(direction.to(dtype))
    expected.backward(direction)
    assert_near(pooled, expected)
    assert_near(x.grad, exact.grad)


def test_nan_reaches_its_own_shape_alone():
    x = torch.ones(6, 16)
    x[1] = torch.nan
    for pooled in ops.pool(x, torch.tensor([3, 3])):
        assert pooled.isnan().all(dim=1).tolist() == [True, False]
