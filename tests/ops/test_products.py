import pytest
import torch
from oracle import assert_near

from shapegraph.ops.cpu import products


@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_both_libraries_multiply_in_float32_under_autocast(monkeypatch, onednn, accumulate, transposed):
    monkeypatch.setattr(products, "_PREFERS_ONEDNN", onednn)
    torch.manual_seed(0)
    a = torch.randn(131, 517).T if "a" in transposed else torch.randn(517, 131)
    b = torch.randn(150, 131).T if "b" in transposed else torch.randn(131, 150)
    out = torch.full((517, 150), 3.0 if accumulate else torch.nan)
    with torch.autocast("cpu", torch.bfloat16):
        products.multiply(a, b, out, accumulate=accumulate)
    assert_near(out, a.double() @ b.double() + 3 * accumulate)
