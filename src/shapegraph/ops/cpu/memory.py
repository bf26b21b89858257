"""Arrays that the kernels and torch share, in recycled memory.

The system hands out large arrays as fresh pages and zeroes them, which would cost a tenth of a training step.
"""

import math
from ctypes import addressof, c_char
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]

_CACHE_LINE = 64
_LEAST_RECYCLED_BYTES = 1 << 19


class _Lease:
    """Lends a block to NumPy, and takes it back when the last array or tensor that uses it is gone."""

    most_idle_bytes = 1 << 29
    # By identity, oldest first. Each use is one atomic call, since any thread may end a lease at any time.
    idle: ClassVar[dict[int, NDArray[np.uint8]]] = {}

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        size = math.prod(shape) * dtype.itemsize + _CACHE_LINE
        size += -size % (1 << (size.bit_length() - 4))  # so that nearly equal sizes share blocks
        self.block = self._take(size)
        address = _address(self.block)
        data = (address + -address % _CACHE_LINE, False)
        self.__array_interface__ = {"version": 3, "shape": shape, "typestr": dtype.str, "data": data}

    def _take(self, size: int) -> NDArray[np.uint8]:
        for key, block in reversed(self.idle.copy().items()):  # the newest may still be in cache
            if block.size == size and self.idle.pop(key, None) is not None:
                return block
        return np.empty(size, np.uint8)

    def __del__(self) -> None:
        if hasattr(self, "block"):  # not if memory ran out
            self.idle[id(self.block)] = self.block
        room, idle = self.most_idle_bytes, self.idle.copy()
        if sum(map(len, idle.values())) <= room:
            return
        for key, block in reversed(idle.items()):
            if block.size <= room:
                room -= block.size
            else:
                self.idle.pop(key, None)


def _address(array: NDArray[Any]) -> int:
    """A faster `array.ctypes.data`."""
    return addressof(c_char.from_buffer(array.data))


def empty(*shape: int, dtype: type[np.generic] = np.float32) -> NDArray[Any]:
    """An uninitialised array, aligned so that no vector straddles two cache lines."""
    count, item = math.prod(shape), np.dtype(dtype)
    if count * item.itemsize >= _LEAST_RECYCLED_BYTES:
        return np.asarray(_Lease(tuple(map(int, shape)), item))
    block = np.empty(count + _CACHE_LINE, item)
    return np.ndarray(shape, item, block, -_address(block) % _CACHE_LINE)


def zeros(*shape: int, dtype: type[np.generic] = np.float32) -> NDArray[Any]:
    array = empty(*shape, dtype=dtype)
    array.fill(0)
    return array


def rows(tensor: Tensor) -> NDArray[Any]:
    """`tensor` as a contiguous matrix of its last dimension, without a copy where it already is one."""
    return tensor.detach().contiguous().numpy().reshape(-1, tensor.shape[-1])
