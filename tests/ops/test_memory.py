import numpy as np
import torch

from shapegraph.ops.cpu.memory import _Lease, empty


def test_memory_is_recycled_only_when_its_last_view_is_gone():
    array = empty(300, 1000)
    address = array.ctypes.data
    view = torch.from_numpy(array.reshape(-1)[5:])[::2]
    del array
    other = empty(300, 1000)
    assert not np.shares_memory(other, view.numpy())
    del view
    assert empty(299, 1000).ctypes.data == address


def test_idle_memory_is_bounded():
    arrays = [empty(1 << 25) for _ in range(8)]
    arrays.clear()
    assert 0 < sum(block.size for block in _Lease.idle.values()) <= 512 * 2**20


def test_arrays_start_on_a_cache_line():
    assert {empty(size).ctypes.data % 64 for size in (1, 3, 17, 1001, 100_003)} == {0}
