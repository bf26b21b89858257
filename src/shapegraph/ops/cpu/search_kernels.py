"""Exact neighbour search: a fast float32 score sifts, and float64 distances settle what it cannot.

The score of point j for query i is `|x_j|^2 / 2 - x_i . x_j`, which orders points as distance does. One
task takes LANES queries, one in each lane, so that selecting needs no branch and no work across lanes.
"""

import math

import numpy as np

from shapegraph.ops.cpu.launch import Kernel, helper, reassociating_helper
from shapegraph.ops.cpu.memory import Doubles, Floats, Integers
from shapegraph.ops.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    bits,
    fma,
    items,
    keep_loops_rolled,
    lowest_bit,
    maximum,
    minimum,
    splat,
    vectors,
    where,
)

TILE = 6
"""Points scored at once: their sums fill 12 of AVX2's 16 registers."""

_BISECTIONS = 7
_UNIT_ROUNDOFF = 2.0**-24
_UNDERFLOW = 1e-30


@Kernel
def pack(worker: int, first: int, end: int, x: Floats, centres: Doubles, tiles: Floats) -> None:
    """Centre each cloud, scale it to about 1, and lay it out as tiles (B, tiles, C + 1, TILE).

    A tile's last row is its points' `|x|^2 / 2`, which is infinite for the points that only pad.
    """
    for cloud in range(first, end):
        _pack_cloud(x[cloud], centres[cloud], tiles[cloud])


@reassociating_helper
def _pack_cloud(x: Floats, centre: Doubles, tiles: Floats) -> None:
    points, channels = x.shape
    for i in range(points):
        for c in range(channels):
            centre[c] += x[i, c]
    spread = 0.0
    for c in range(channels):
        centre[c] /= points
    for i in range(points):
        for c in range(channels):
            spread += (x[i, c] - centre[c]) * (x[i, c] - centre[c])
    scale = math.sqrt(points / spread) if spread > 0 else 1.0
    for i in range(len(tiles) * TILE):
        tile, place, source = items(tiles[i // TILE]), i % TILE, x[min(i, points - 1)]
        norm = 0.0
        for c in range(channels):
            value = (source[c] - centre[c]) * scale
            tile[c * TILE + place] = np.float32(value)
            norm += value * value
        tile[channels * TILE + place] = np.float32(norm / 2 if i < points else np.inf)


@Kernel
def search(
    worker: int,
    first: int,
    end: int,
    x: Floats,
    tiles: Floats,
    all_queries: Floats,
    all_scores: Floats,
    all_minima: Floats,
    all_lists: Floats,
    all_members: Integers,
    all_hits: Integers,
    all_exact: Doubles,
    result: Integers,
) -> None:
    """Fill `result` (B, N, k). The `all_` arrays are scratch space, one slice for each worker."""
    keep_loops_rolled()
    queries, scores, minima = all_queries[worker], all_scores[worker], all_minima[worker]
    listed, ranks, ordered = all_lists[worker, 0], all_lists[worker, 1], items(all_lists[worker, 2])
    members, order = items(all_members[worker, 0]), items(all_members[worker, 1])
    counts, hits, exact = items(all_members[worker, 2]), items(all_hits[worker]), items(all_exact[worker])
    _, points, channels = x.shape
    k, panels = result.shape[2], (points + LANES - 1) // LANES
    # Two scores further apart than doubt * (score + |x_i|^2) are in their true order: see docs/method.md.
    doubt = np.float32(11 * (channels + 5) * _UNIT_ROUNDOFF)

    for task in range(first, end):
        cloud, start = task // panels, task % panels * LANES
        lanes = min(LANES, points - start)
        _score(tiles[cloud], start, queries, scores, minima)

        least = vectors(queries)[channels]  # a query's score for itself
        bound = _bound_kth_smallest(minima, k, least)
        bound += fma(splat(doubt), bound - least - least, splat(_UNDERFLOW))
        vectors(minima)[0] = bound
        for lane in range(lanes):
            items(scores)[(start + lane) * LANES + lane] = np.float32(-np.inf)
        _rank(listed, _collect(scores, points, bound, lanes, hits, listed, members, counts), ranks)

        for lane in range(lanes):
            i, count, nearest = start + lane, counts[lane], items(result[cloud, start + lane])
            if count < len(listed):
                for slot in range(lane, count * LANES, LANES):
                    rank = np.int32(items(ranks)[slot])
                    ordered[rank], order[rank] = items(listed)[slot], members[slot]
                norm = np.float32(-2) * queries[channels, lane]
                _settle(x[cloud], i, ordered, order, count, doubt, norm, nearest, k, exact)
            else:  # the list overflowed: too many points are too close to call
                filled = 0
                for j in range(points):
                    if scores[j, lane] <= minima[0, lane]:
                        filled = _insert_exactly(x[cloud], i, j, nearest, k, exact, np.int64(0), filled)


@helper
def _score(tiles: Floats, start: int, queries: Floats, scores: Floats, minima: Floats) -> None:
    """Score every point for the queries from `start`, and take the minimum of every len(minima)-th score."""
    keep_loops_rolled()
    channels = tiles.shape[1] - 1
    for lane in range(LANES):
        tile, place = items(tiles[(start + lane) // TILE]), (start + lane) % TILE
        for c in range(channels + 1):
            items(queries)[c * LANES + lane] = -tile[c * TILE + place]
    query, score, least = vectors(queries), vectors(scores), vectors(minima)
    for g in range(len(minima)):
        least[g] = splat(np.inf)
    g = 0
    for t in range(len(tiles)):
        p, at, j = items(tiles[t]), channels * TILE, t * TILE
        s0, s1, s2 = splat(p[at]), splat(p[at + 1]), splat(p[at + 2])
        s3, s4, s5 = splat(p[at + 3]), splat(p[at + 4]), splat(p[at + 5])
        for c in range(channels):
            q, at = query[c], c * TILE
            s0, s1, s2 = fma(splat(p[at]), q, s0), fma(splat(p[at + 1]), q, s1), fma(splat(p[at + 2]), q, s2)
            s3, s4 = fma(splat(p[at + 3]), q, s3), fma(splat(p[at + 4]), q, s4)
            s5 = fma(splat(p[at + 5]), q, s5)
        score[j], least[g] = s0, minimum(s0, least[g])
        score[j + 1], least[g + 1] = s1, minimum(s1, least[g + 1])
        score[j + 2], least[g + 2] = s2, minimum(s2, least[g + 2])
        score[j + 3], least[g + 3] = s3, minimum(s3, least[g + 3])
        score[j + 4], least[g + 4] = s4, minimum(s4, least[g + 4])
        score[j + 5], least[g + 5] = s5, minimum(s5, least[g + 5])
        g = g + TILE if g + TILE < len(minima) else 0


@helper
def _bound_kth_smallest(minima: Floats, k: int, low: Vector) -> Vector:
    """A score that at least k of the minima, and so at least k points, do not exceed."""
    keep_loops_rolled()
    least, one, zero = vectors(minima), splat(1), splat(0)
    high = least[0]
    for g in range(k):
        high = maximum(high, least[g])
    for _ in range(_BISECTIONS):
        middle = (low + high) * splat(0.5)
        even = odd = zero
        for g in range(0, len(minima), 2):
            even += where(least[g] <= middle, one, zero)
            odd += where(least[g + 1] <= middle, one, zero)
        too_few = even + odd < splat(k)
        low, high = where(too_few, middle, low), where(too_few, high, middle)
    return high


@helper
def _collect(
    scores: Floats,
    points: int,
    bound: Vector,
    lanes: int,
    hits: Pointer,
    listed: Floats,
    members: Pointer,
    counts: Pointer,
) -> int:
    """List, lane by lane, the scores within `bound` and their points. Returns the longest list's length."""
    keep_loops_rolled()
    last = len(listed) - 1
    for slot in range(len(listed)):
        vectors(listed)[slot] = splat(np.inf)
    for lane in range(LANES):
        counts[lane] = 0
    # A hit is a point with the mask of the lanes that want it. Each round serves one lane of every hit.
    pending, in_use = 0, (1 << lanes) - 1
    for j in range(points):
        wanted = bits(vectors(scores)[j] <= bound) & in_use
        hits[pending] = j << LANES | wanted
        pending += wanted != 0
    while pending:
        served, pending = pending, 0
        for position in range(served):
            hit = hits[position]
            j, lane = hit >> LANES, lowest_bit(hit)
            slot = min(counts[lane], last) * LANES + lane
            counts[lane] += 1
            items(listed)[slot], members[slot] = items(scores)[j * LANES + lane], j
            hits[pending] = hit = hit & (hit - 1)
            pending += hit & in_use != 0
    longest = 0
    for lane in range(lanes):
        if counts[lane] <= last:
            longest = max(longest, counts[lane])
    return longest


@helper
def _rank(listed: Floats, length: int, ranks: Floats) -> None:
    """Each listed score's place in its lane's ascending order."""
    keep_loops_rolled()
    score, rank, one, zero = vectors(listed), vectors(ranks), splat(1), splat(0)
    for slot in range(length):
        own, place = score[slot], splat(slot)
        for earlier in range(slot):
            overtakes = where(own < score[earlier], one, zero)
            place, rank[earlier] = place - overtakes, rank[earlier] + overtakes
        rank[slot] = place


@helper
def _settle(
    x: Floats,
    i: int,
    ordered: Pointer,
    order: Pointer,
    count: int,
    doubt: float,
    norm: float,
    nearest: Pointer,
    k: int,
    exact: Pointer,
) -> None:
    """Copy `order` to `nearest`, sorting each run of scores too close to call by exact distance."""
    keep_loops_rolled()
    place, slack = 0, doubt * norm + np.float32(_UNDERFLOW)
    while place < k:
        end = place + 1
        while end < count and ordered[end] - ordered[end - 1] <= doubt * ordered[end] + slack:
            end += 1
        if end == place + 1:
            nearest[place] = order[place]
        else:
            filled = place
            for rank in range(place, end):
                filled = _insert_exactly(x, i, order[rank], nearest, k, exact, place, filled)
        place = end


@helper
def _insert_exactly(
    x: Floats, i: int, j: int, nearest: Pointer, k: int, exact: Pointer, start: int, filled: int
) -> int:
    """Insert j into `nearest[start:filled]`, ordered by distance from i, then index. Returns its new end."""
    keep_loops_rolled()
    distance, place = -1.0 if i == j else _squared_distance(x[i], x[j]), filled
    while place > start and (distance, j) < (exact[place - 1], nearest[place - 1]):
        if place < k:
            nearest[place], exact[place] = nearest[place - 1], exact[place - 1]
        place -= 1
    if place < k:
        nearest[place], exact[place] = j, distance
    return min(filled + 1, k)


@reassociating_helper
def _squared_distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for c in range(len(a)):
        difference = np.float64(a[c]) - np.float64(b[c])
        total += difference * difference
    return total
