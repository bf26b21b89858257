"""Matrix products into given arrays."""

from torch import Tensor


def multiply(a: Tensor, b: Tensor, out: Tensor, *, accumulate: bool = False) -> Tensor:
    """`out = a @ b`, or `out += a @ b`. `out` is float32; the factors may be narrower."""
    if a.dtype == out.dtype:
        return out.addmm_(a, b, beta=accumulate)
    return out.add_(a @ b) if accumulate else out.copy_(a @ b)
