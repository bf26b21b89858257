"""Arrays that the kernels and torch share."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

_CACHE_LINE = 64


def empty(*shape: int) -> Floats:
    """Uninitialised float32, aligned so that no vector straddles two cache lines.

    NumPy asks the system for huge pages, which makes a large new array several times cheaper than torch's.
    """
    size = 4 * math.prod(shape)
    block = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float32, block, -block.ctypes.data % _CACHE_LINE)


def rows(tensor: Tensor) -> NDArray[Any]:
    """`tensor` as a contiguous matrix of its last dimension, without a copy where it already is one."""
    return tensor.detach().contiguous().numpy().reshape(-1, tensor.shape[-1])
