"""Exact neighbour search: a fast float32 score sifts, and float64 distances settle what it cannot.

The score of point j for query i is `|x_j|^2 / 2 - x_i . x_j`, which orders points as distance does. One
task takes LANES queries, one in each lane, so that selecting needs no branch and no work across lanes.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shapegraph.ops.cpu.launch import Kernel, helper, reassociating_helper
from shapegraph.ops.cpu.memory import Floats, Integers
from shapegraph.ops.cpu.simd import (
    LANES,
    Vector,
    bits,
    fma,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
    where,
)

TILE = 6
"""Points scored at once: their sums fill 12 of AVX2's 16 registers."""

_BISECTIONS = 7
_UNIT_ROUNDOFF = 2.0**-24
_UNDERFLOW = 1e-30


@Kernel
def condition(
    worker: int,
    first: int,
    end: int,
    x: Floats,
    centres: NDArray[np.float64],
    scaled: Floats,
    half_norms: Floats,
) -> None:
    """Centre each cloud and scale it to about 1. Padding points get an infinite score."""
    for cloud in range(first, end):
        _condition_cloud(x[cloud], centres[cloud], scaled[cloud], half_norms[cloud])


@reassociating_helper
def _condition_cloud(x: Floats, centre: NDArray[np.float64], scaled: Floats, half_norms: Floats) -> None:
    points, channels = x.shape
    for i in range(points):
        for c in range(channels):
            centre[c] += x[i, c]
    for c in range(channels):
        centre[c] /= points
    spread = 0.0
    for i in range(points):
        for c in range(channels):
            offset = x[i, c] - centre[c]
            spread += offset * offset
    scale = math.sqrt(points / spread) if spread > 0 else 1.0
    for i in range(points):
        norm = 0.0
        for c in range(channels):
            value = (x[i, c] - centre[c]) * scale
            scaled[i, c] = value
            norm += value * value
        half_norms[i] = norm / 2
    for i in range(points, len(scaled)):
        half_norms[i] = np.inf
        for c in range(channels):
            scaled[i, c] = 0


@Kernel
def search(
    worker: int,
    first: int,
    end: int,
    x: Floats,
    scaled: Floats,
    half_norms: Floats,
    all_queries: Floats,
    all_scores: Floats,
    all_minima: Floats,
    all_lists: Floats,
    all_members: Integers,
    all_hits: Integers,
    all_exact: NDArray[np.float64],
    result: Integers,
) -> None:
    """Fill `result` (B, N, k). The `all_` arrays are scratch space, one slice for each worker."""
    queries, scores, minima = all_queries[worker], all_scores[worker], all_minima[worker]
    listed, ranks, ordered = all_lists[worker, 0], all_lists[worker, 1], all_lists[worker, 2]
    members, order, counts = all_members[worker, 0], all_members[worker, 1], all_members[worker, 2]
    hits, exact = all_hits[worker], all_exact[worker]
    _, points, channels = x.shape
    k = result.shape[2]
    panels = (points + LANES - 1) // LANES
    # Two scores further apart than doubt * (score + |x_i|^2) are in their true order: see docs/method.md.
    doubt = 11 * (channels + 5) * _UNIT_ROUNDOFF

    for task in range(first, end):
        cloud, start = task // panels, task % panels * LANES
        lanes = min(LANES, points - start)
        _score(scaled[cloud], half_norms[cloud], start, queries, scores, minima)

        own = load(half_norms, cloud, start)
        bound = _bound_kth_smallest(minima, k, splat(0) - own)
        bound += fma(splat(doubt), bound + own + own, splat(_UNDERFLOW))
        for lane in range(lanes):
            scores[start + lane, lane] = -np.inf
        store(minima, 0, 0, bound)
        longest = _collect(scores, points, bound, lanes, hits, listed, members, counts)
        _rank(listed, longest, ranks)

        for lane in range(lanes):
            i, count = start + lane, counts[lane]
            nearest = result[cloud, i]
            if count >= len(listed):  # the list overflowed: too many points are too close to call
                filled = 0
                for j in range(points):
                    if scores[j, lane] <= minima[0, lane]:
                        filled = _insert_exactly(x[cloud], i, j, nearest, exact, 0, filled)
                continue
            for slot in range(count):
                rank = np.uint32(np.int32(ranks[slot, lane]))
                ordered[rank, 0] = listed[slot, lane]
                order[rank] = members[slot * LANES + lane]
            _settle(x[cloud], i, ordered, order, count, doubt, 2 * half_norms[cloud, i], nearest, exact)


@helper
def _score(
    scaled: Floats, half_norms: Floats, start: int, queries: Floats, scores: Floats, minima: Floats
) -> None:
    """Score every point for the queries from `start`, and take the minimum of every len(minima)-th score."""
    padded, channels = scaled.shape
    for lane in range(LANES):
        query = scaled[start + lane]
        for c in range(channels):
            queries[c, lane] = -query[c]
    for group in range(len(minima)):
        store(minima, group, 0, splat(np.inf))
    group = 0
    for tile in range(padded // TILE):
        j = tile * TILE
        p0, p1, p2 = scaled[j], scaled[j + 1], scaled[j + 2]
        p3, p4, p5 = scaled[j + 3], scaled[j + 4], scaled[j + 5]
        s0, s1, s2 = splat(half_norms[j]), splat(half_norms[j + 1]), splat(half_norms[j + 2])
        s3, s4, s5 = splat(half_norms[j + 3]), splat(half_norms[j + 4]), splat(half_norms[j + 5])
        for c in range(channels):
            q = load(queries, c, 0)
            s0, s1, s2 = fma(splat(p0[c]), q, s0), fma(splat(p1[c]), q, s1), fma(splat(p2[c]), q, s2)
            s3, s4, s5 = fma(splat(p3[c]), q, s3), fma(splat(p4[c]), q, s4), fma(splat(p5[c]), q, s5)
        sums = (s0, s1, s2, s3, s4, s5)
        for row in range(TILE):
            store(scores, j + row, 0, sums[row])
            store(minima, group + row, 0, minimum(sums[row], load(minima, group + row, 0)))
        group = group + TILE if group + TILE < len(minima) else 0


@helper
def _bound_kth_smallest(minima: Floats, k: int, low: Vector) -> Vector:
    """A score that at least k of the minima, and so at least k points, do not exceed."""
    high = load(minima, 0, 0)
    for group in range(k):
        high = maximum(high, load(minima, group, 0))
    one, zero = splat(1), splat(0)
    for _ in range(_BISECTIONS):
        middle = (low + high) * splat(0.5)
        even = odd = zero
        for pair in range(len(minima) // 2):
            even += where(load(minima, 2 * pair, 0) <= middle, one, zero)
            odd += where(load(minima, 2 * pair + 1, 0) <= middle, one, zero)
        too_few = even + odd < splat(k)
        low, high = where(too_few, middle, low), where(too_few, high, middle)
    return high


@helper
def _collect(
    scores: Floats,
    points: int,
    bound: Vector,
    lanes: int,
    hits: Integers,
    listed: Floats,
    members: Integers,
    counts: Integers,
) -> int:
    """List, lane by lane, the scores within `bound` and their points. Returns the longest list's length."""
    last = len(listed) - 1
    for slot in range(len(listed)):
        store(listed, slot, 0, splat(np.inf))
    for lane in range(LANES):
        counts[lane] = 0
    # A hit is a point with the mask of the lanes that want it. Each round serves one lane of every hit.
    pending, in_use = 0, (1 << lanes) - 1
    for j in range(points):
        wanted = bits(load(scores, j, 0) <= bound) & in_use
        hits[np.uint64(pending)] = j << LANES | wanted
        pending += wanted != 0
    while pending:
        served, pending = pending, 0
        for position in range(served):
            hit = hits[position]
            j, lane = hit >> LANES, lowest_bit(hit)
            slot = np.uint64(min(counts[lane], last))
            counts[lane] += 1
            listed[slot, lane] = scores[np.uint64(j), lane]
            members[slot * np.uint64(LANES) + np.uint64(lane)] = j
            hit &= hit - 1
            hits[np.uint64(pending)] = hit
            pending += hit & in_use != 0
    longest = 0
    for lane in range(lanes):
        if counts[lane] <= last:
            longest = max(longest, counts[lane])
    return longest


@helper
def _rank(listed: Floats, length: int, ranks: Floats) -> None:
    """Each listed score's place in its lane's ascending order."""
    one, zero = splat(1), splat(0)
    for slot in range(length):
        store(ranks, slot, 0, splat(slot))
        score, overtaken = load(listed, slot, 0), zero
        for earlier in range(slot):
            swapped = where(score < load(listed, earlier, 0), one, zero)
            overtaken += swapped
            store(ranks, earlier, 0, load(ranks, earlier, 0) + swapped)
        store(ranks, slot, 0, splat(slot) - overtaken)


@helper
def _settle(
    x: Floats,
    i: int,
    ordered: Floats,
    order: Integers,
    count: int,
    doubt: float,
    norm: float,
    nearest: Integers,
    exact: NDArray[np.float64],
) -> None:
    """Copy `order` to `nearest`, sorting each run of scores too close to call by exact distance."""
    place = 0
    while place < len(nearest):
        end = place + 1
        while (
            end < count
            and ordered[end, 0] - ordered[end - 1, 0] <= doubt * (ordered[end, 0] + norm) + _UNDERFLOW
        ):
            end += 1
        if end == place + 1:
            nearest[place] = order[place]
        else:
            filled = place
            for rank in range(place, end):
                filled = _insert_exactly(x, i, order[rank], nearest, exact, place, filled)
        place = end


@reassociating_helper
def _insert_exactly(
    x: Floats, i: int, j: int, nearest: Integers, exact: NDArray[np.float64], start: int, filled: int
) -> int:
    """Insert j into `nearest[start:filled]`, kept in order of distance from i, then index. Returns its end."""
    distance = -1.0 if i == j else 0.0
    a, b = x[i], x[j]
    for c in range(len(a)):
        difference = np.float64(a[c]) - np.float64(b[c])
        distance += difference * difference
    place = filled
    while place > start and (
        distance < exact[place - 1] or (distance == exact[place - 1] and j < nearest[place - 1])
    ):
        if place < len(nearest):
            nearest[place], exact[place] = nearest[place - 1], exact[place - 1]
        place -= 1
    if place < len(nearest):
        nearest[place], exact[place] = j, distance
    return min(filled + 1, len(nearest))
