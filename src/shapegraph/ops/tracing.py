"""Tells real tensors from the stand-ins of a compiler or an exporter."""

import torch
from torch import Tensor


def has_values(x: Tensor) -> bool:
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing() or x.is_meta)
