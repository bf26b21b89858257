"""Neighbour search on the CPU: `search_kernels`, or a k-d tree for many points in few dimensions."""

import math
from functools import lru_cache
from itertools import pairwise
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shapegraph.ops import plain
from shapegraph.ops.cpu import search_kernels as kernels
from shapegraph.ops.cpu.launch import worker_count
from shapegraph.ops.cpu.memory import Floats, Integers, empty, rows
from shapegraph.ops.cpu.score_kernels import TILE, pack
from shapegraph.ops.cpu.simd import HAS_FAST_PAIRS, LANES

Sizes = tuple[int, ...]

_PADDING = math.lcm(LANES, TILE)
_SAMPLED_POINTS = 32
_LARGEST_SAFE_NORM = 1e30
_LEAST_CHANNELS_TO_MIRROR = 24
_LEAST_CHANNELS_TO_NARROW = 24 if HAS_FAST_PAIRS else math.inf
_MOST_MIRRORED_PANELS = 64
_MOST_CHANNELS_FOR_TREE = 4
_LEAST_QUERIES_FOR_TREE = 1000
"""Fewer do not repay building it."""
_NEIGHBOURS_AT_ONCE = 1 << 20
_MOST_TIES = 256


def knn(x: Tensor, k: int) -> Tensor:
    return nearest(x, None, k)


def nearest(x: Tensor, queries: Tensor | None, k: int) -> Tensor:
    batch, points, _ = x.shape
    count = points if queries is None else queries.shape[1]
    found = packed_search(x, queries, k, (points,) * batch, (count,) * batch, is_packed=False)
    return plain.nearest(x, queries, k) if found is None else torch.from_numpy(found.reshape(batch, count, k))


def packed_search(
    x: Tensor, queries: Tensor | None, k: int, sizes: Sizes, counts: Sizes, is_packed: bool = True
) -> Integers | None:
    """(W, k) indices, for clouds of these `sizes` with these `counts` of queries.

    None if a query is so far from its cloud that its scores would overflow, or is not finite.
    """
    points = x.contiguous().numpy().reshape(-1, x.shape[-1])
    may_narrow = queries is None and points.shape[1] >= _LEAST_CHANNELS_TO_NARROW
    clouds = sought = _laid_out(points, sizes, points, sizes, may_narrow)
    if clouds is None:
        raise plain.not_finite()
    if queries is not None and (sought := _laid_out(rows(queries), counts, points, sizes)) is None:
        return None
    assert sought is not None
    result, largest = empty(len(sought.points), k, dtype=np.int64), max(sizes)
    if largest >= _least_points_for_tree(k) or 0 in sizes:
        counts = _search_without_kernel(clouds, sought, result, is_packed)
    panel_bounds = _bounds(counts, LANES, LANES)
    if tasks := int(panel_bounds[-1]):
        shares_scores = queries is None and points.shape[1] >= _LEAST_CHANNELS_TO_MIRROR
        padded, height = _round_up(largest, _PADDING), clouds.tiles.shape[1]
        scratch = _scratch(get_ident(), worker_count(tasks), padded, height, k, shares_scores)
        kernels.search(tasks, *clouds, *sought, panel_bounds, queries is None, is_packed, *scratch, result)
    return result


class _Clouds(NamedTuple):
    points: Floats
    bounds: Integers
    tile_bounds: Integers
    tiles: Floats


def _laid_out(
    points: Floats, sizes: Sizes, model: Floats, model_sizes: Sizes, may_narrow: bool = False
) -> _Clouds | None:
    """Centred and scaled as the `model` clouds are. None if the scores would not be finite."""
    bounds, channels = (_bounds(sizes), _bounds(sizes, _PADDING, TILE)), points.shape[1]
    # A sample sets the scale, unless it misses a point so far out that the scores would overflow.
    attempts = (-(-channels // 2), _SAMPLED_POINTS), (channels, _SAMPLED_POINTS), (channels, len(model))
    for height, sampled in attempts if may_narrow else attempts[1:]:
        tiles = empty(int(bounds[1][-1]), height + 1, TILE)
        totals = np.zeros(worker_count(len(tiles)))
        centres = np.empty((len(totals), channels + LANES))
        pack(len(tiles), points, *bounds, model, _bounds(model_sizes), sampled, centres, tiles, totals)
        if totals.sum() < _LARGEST_SAFE_NORM:
            return _Clouds(points, *bounds, tiles)
    return None


@lru_cache(maxsize=64)
def _bounds(sizes: Sizes, multiple: int = 1, unit: int = 1) -> Integers:
    """Where each cloud starts, in `unit`s of rows, when all are padded to a `multiple`."""
    return np.cumsum([0, *(_round_up(size, multiple) // unit for size in sizes)], dtype=np.int64)


@lru_cache(maxsize=32)
def _scratch(
    thread: int, workers: int, padded: int, height: int, k: int, shares_scores: bool
) -> tuple[NDArray[Any], ...]:
    """Each calling `thread` has its own."""
    # With four groups a neighbour, few neighbours share one, and the bound lets few other points through.
    groups = min(padded, _round_up(4 * k, TILE))
    capacity = 2 * k + LANES
    mirrored = min(padded // LANES, _MOST_MIRRORED_PANELS) if shares_scores else 1
    return (
        empty(workers, height, LANES),
        empty(workers, padded, LANES),
        empty(workers, groups, LANES),
        empty(workers, mirrored, mirrored, LANES, LANES),
        empty(workers, 3, capacity, LANES),
        empty(workers, 3, capacity * LANES, dtype=np.int64),
        empty(workers, padded + LANES, dtype=np.int64),
        empty(workers, k + LANES, dtype=np.float64),
    )


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _least_points_for_tree(k: int) -> int:
    """A query costs the kernel time for each point, and the tree for each neighbour."""
    return 700 * (k + 5)


def _search_without_kernel(clouds: _Clouds, sought: _Clouds, result: Integers, is_packed: bool) -> Sizes:
    """Fill in the results of empty clouds and of those that suit a tree. Returns the counts that are left."""
    left, least = [], _least_points_for_tree(result.shape[1])
    for (first, end), (first_query, end_query) in zip(
        pairwise(clouds.bounds), pairwise(sought.bounds), strict=True
    ):
        cloud, own = clouds.points[first:end], result[first_query:end_query]
        queries = None if sought is clouds else sought.points[first_query:end_query]
        is_large = len(cloud) >= least and len(own) >= _LEAST_QUERIES_FOR_TREE
        if len(cloud) == 0:
            own[:] = -1
        elif is_large and cloud.shape[1] <= _MOST_CHANNELS_FOR_TREE and _search_by_tree(cloud, queries, own):
            own += first * is_packed
        else:
            left.append(len(own))
            continue
        left.append(0)
    return tuple(left)


def _search_by_tree(cloud: Floats, sought: Floats | None, result: Integers) -> bool:
    """Fill `result` (W, k). Gives up, with False, where so many points tie that a tree does not help."""
    from scipy.spatial import KDTree

    tree, k = KDTree(cloud, balanced_tree=False), result.shape[1]
    # In the tree's order, successive queries stay in cache.
    pending, spare = tree.indices if sought is None else np.arange(len(sought)), 1
    while len(pending):
        if spare > _MOST_TIES or k + spare > len(cloud):
            return False
        tied = []
        for queries in np.array_split(pending, -(-len(pending) * (k + spare) // _NEIGHBOURS_AT_ONCE)):
            points = (cloud if sought is None else sought)[queries]
            distances, found = tree.query(points, k + spare, workers=torch.get_num_threads())
            # The tree breaks ties anyhow, so a tie for the last place must be seen to its end.
            tied.append(queries[distances[:, k - 1] == distances[:, -1]])
            if sought is None:
                distances[found == queries[:, None]] = -1
            result[queries] = np.take_along_axis(found, np.lexsort((found, distances))[:, :k], axis=1)
        pending, spare = np.concatenate(tied), 4 * spare
    return True
