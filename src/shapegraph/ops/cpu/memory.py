"""Arrays that the kernels and torch share."""

import math
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]

_CACHE_LINE = 64


def empty(*shape: int, dtype: type[np.generic] = np.float32) -> NDArray[Any]:
    """An uninitialised array, aligned so that no vector straddles two cache lines.

    NumPy asks the system for huge pages, which makes a large new array several times cheaper than torch's.
    """
    block = np.empty(math.prod(shape) + _CACHE_LINE, dtype)
    return np.ndarray(shape, dtype, block, -addressof(c_char.from_buffer(block.data)) % _CACHE_LINE)


def zeros(*shape: int, dtype: type[np.generic] = np.float32) -> NDArray[Any]:
    array = empty(*shape, dtype=dtype)
    array.fill(0)
    return array


def rows(tensor: Tensor) -> NDArray[Any]:
    """`tensor` as a contiguous matrix of its last dimension, without a copy where it already is one."""
    return tensor.detach().contiguous().numpy().reshape(-1, tensor.shape[-1])
