"""Neighbour search on a GPU: the buffers and launches around `search_kernels`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from shapegraph.ops import plain
from shapegraph.ops.cuda import clouds
from shapegraph.ops.cuda import search_kernels as kernels
from shapegraph.ops.cuda.launch import Tile, blocks, floats, launch, operator, power_of_two

BY_DIFFERENCES = Tile(rows=8, channels=4, warps=1)
BY_PRODUCTS = Tile(rows=64, channels=128, warps=4)
GROUPS = 128
PACKED_VALUES = 4096
RANKED_CHANNELS = 32

_MOST_CHANNELS = 512
_MOST_NEIGHBOURS = 80
_MOST_POINTS = (1 << 31) // _MOST_CHANNELS  # a cloud's values are addressed in 32 bits


def knn(x: Tensor, k: int) -> Tensor:
    return triton_knn(x, k, None, 0) if _fits(x, k, x.shape[1]) else plain.knn(x, k)


def packed_knn(x: Tensor, k: int, sizes: Sequence[int]) -> Tensor | None:
    """Rows (V, k) of x (V, C), or None for clouds that the kernels do not take."""
    fits = k <= min(sizes) and clouds.fits(sizes) and _fits(x, k, max(sizes))
    return triton_knn(x, k, *clouds.packing(sizes, x.device)) if fits else None


def _fits(x: Tensor, k: int, points: int) -> bool:
    return k <= _MOST_NEIGHBOURS and points < _MOST_POINTS and x.shape[-1] <= _MOST_CHANNELS


@operator
def triton_knn(x: Tensor, k: int, bounds: Tensor | None, largest: int) -> Tensor:
    x, (batch, points), channels = x.contiguous(), clouds.extent(x, bounds, largest), x.shape[-1]
    seats = max(32, power_of_two(k + k // 2))
    capacity, neighbours = 4 * seats, x.new_empty(*x.shape[:-1], k, dtype=torch.int64)
    lists = shortlist(x, k, capacity, bounds, largest)
    arguments = *lists, neighbours, bounds, points, k, channels, capacity, seats
    options = {"CHANNELS": min(RANKED_CHANNELS, power_of_two(channels)), "num_warps": (seats // 32) ** 2}
    # Fused with a square, a sum across threads rounds differently in each, so their orders would differ.
    launch(kernels.rank, (batch * points,), x, *arguments, **options, enable_fp_fusion=False)
    return neighbours


def shortlist(
    x: Tensor, k: int, capacity: int, bounds: Tensor | None = None, largest: int = 0
) -> tuple[Tensor, Tensor]:
    """Each point's `capacity` places for candidates, and their count."""
    (batch, points), (*rows, channels) = clouds.extent(x, bounds, largest), x.shape
    scored, norms, tile = x, None, BY_DIFFERENCES
    if channels > tile.channels:
        tile, padded = BY_PRODUCTS, max(16, power_of_two(channels))
        scored, norms = x.new_empty(*rows, padded, dtype=torch.float16), floats(x, *rows)
        step = PACKED_VALUES // padded
        grid = (batch * blocks(points, step),)
        launch(kernels.pack, grid, x, scored, norms, bounds, points, channels, padded, step)
    lists = x.new_empty(*rows, capacity, dtype=torch.int32), x.new_empty(rows, dtype=torch.int32)
    tile = tile._replace(channels=min(tile.channels, scored.shape[-1]))
    grid, sizes = (batch * blocks(points, tile.rows),), (points, k, scored.shape[-1], capacity, GROUPS)
    launch(kernels.shortlist, grid, scored, norms, *lists, bounds, *sizes, **tile.options, num_stages=2)
    return lists
