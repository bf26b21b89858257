"""Tells real tensors from the stand-ins of a compiler or an exporter."""

import torch
from torch import Tensor


def has_values(x: Tensor) -> bool:
    tracing = torch.jit.is_tracing()  # type: ignore[attr-defined]  # documented, but not in `__all__`
    return not (torch.compiler.is_compiling() or tracing or x.is_meta)
