"""Exact neighbour search: a fast score sifts, and float64 distances settle what it cannot.

A task is a panel of LANES queries, one in each lane, so that selecting needs no branch and no work across
lanes. `score_kernels` gives the scores.
"""

import numpy as np

from shapegraph.ops.cpu.launch import Kernel, helper, reassociating_helper
from shapegraph.ops.cpu.memory import Doubles, Floats, Integers
from shapegraph.ops.cpu.score_kernels import score_panel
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
    splat,
    vectors,
    where,
)

_BISECTIONS = 7
_UNIT_ROUNDOFF = 2.0**-24
_UNDERFLOW = 1e-30


@Kernel
def search(
    worker: int,
    first: int,
    end: int,
    all_x: Floats,
    bounds: Integers,
    tile_bounds: Integers,
    all_tiles: Floats,
    sought: Floats,
    sought_bounds: Integers,
    sought_tile_bounds: Integers,
    sought_tiles: Floats,
    panel_bounds: Integers,
    is_own: bool,
    is_packed: bool,
    all_queries: Floats,
    all_scores: Floats,
    all_minima: Floats,
    all_mirrors: Floats,
    all_lists: Floats,
    all_members: Integers,
    all_hits: Integers,
    all_exact: Doubles,
    result: Integers,
) -> None:
    """Fill `result` (W, k) for the `sought` points (W, C), which if `is_own` are those of `all_x` (V, C).

    The bounds give each cloud's rows, tiles and tasks. Indices count from a cloud's first row, unless
    `is_packed`. The arrays from `all_queries` on are scratch space, one slice for each worker.
    """
    keep_loops_rolled()
    queries, scores, minima = all_queries[worker], all_scores[worker], all_minima[worker]
    listed, ranks, ordered = all_lists[worker, 0], all_lists[worker, 1], items(all_lists[worker, 2])
    members, order = items(all_members[worker, 0]), items(all_members[worker, 1])
    counts, hits, exact = items(all_members[worker, 2]), items(all_hits[worker]), items(all_exact[worker])
    channels, mirror, cloud = all_x.shape[1], all_mirrors[worker], 0
    norms, is_narrow = queries[-1], len(queries) <= channels
    # Two scores further apart than doubt * (score + |x_i|^2 / 2) are in their true order, but narrow points
    # must also differ by `blur` in distance. docs/evidence/method.md derives the bounds.
    doubt = np.float32(11 * (6 + (6 if is_narrow else channels)) * _UNIT_ROUNDOFF)
    blur = np.float32(2.02 * np.sqrt(channels))

    for task in range(first, end):
        while panel_bounds[cloud + 1] <= task:
            cloud += 1
        x, panel = all_x[bounds[cloud] : bounds[cloud + 1]], task - panel_bounds[cloud]
        points, k, start = len(x), min(len(x), result.shape[1]), panel * LANES
        row = sought_bounds[cloud] + start
        lanes = min(LANES, sought_bounds[cloud + 1] - row)
        # This worker's panels of the cloud share scores, in groups of as many as the mirror holds.
        earlier = min(task - first, panel) % len(mirror)
        later = min(len(mirror) - earlier, end - task, panel_bounds[cloud + 1] - task) - 1
        tiles = all_tiles[tile_bounds[cloud] : tile_bounds[cloud + 1]]
        query_tiles = sought_tiles[sought_tile_bounds[cloud] :]
        score_panel(is_narrow, tiles, query_tiles, panel, earlier, later, mirror, queries, scores, minima)

        bound = _bound_kth_smallest(minima, k)
        bound += fma(splat(doubt), bound + vectors(norms)[0], splat(_UNDERFLOW))
        vectors(minima)[0] = bound
        for lane in range(lanes if is_narrow else 0):
            minima[0, lane] += blur * (np.sqrt(2 * max(minima[0, lane], 0)) + blur / 2)
        bound = vectors(minima)[0]
        for lane in range(lanes if is_own else 0):
            items(scores)[(start + lane) * LANES + lane] = np.float32(-np.inf)
        _rank(listed, _collect(scores, points, bound, lanes, hits, listed, members, counts), ranks)

        for lane in range(lanes):
            i, query = start + lane if is_own else -1, sought[row + lane]
            count, nearest = counts[lane], items(result[row + lane])
            if count < len(listed):
                for slot in range(lane, count * LANES, LANES):
                    rank = np.int32(items(ranks)[slot])
                    ordered[rank], order[rank] = items(listed)[slot], members[slot]
                share, slack = doubt, doubt * norms[lane] + np.float32(_UNDERFLOW)
                if is_narrow:  # a score's distance is at most score / typical + typical / 2
                    typical = np.sqrt(minima[0, lane]) + blur
                    share, slack = share + blur / typical, slack + blur * typical * np.float32(0.5)
                _settle(x, query, i, ordered, order, count, share, slack, nearest, k, exact)
            else:  # the list overflowed: too many points are too close to call
                filled = 0
                for j in range(points):
                    if scores[j, lane] <= minima[0, lane]:
                        filled = _insert_exactly(x, query, i, j, nearest, k, exact, np.int64(0), filled)
        if is_packed:
            _count_from(bounds[cloud], result[row : row + lanes], k)


@helper
def _count_from(origin: int, result: Integers, k: int) -> None:
    """Turn indices within a cloud into packed rows, and mark the places past its k neighbours."""
    found = items(result)
    for place in range(result.size):
        found[place] += origin
    for row in range(len(result)):
        for slot in range(k, result.shape[1]):
            result[row, slot] = -1


@helper
def _bound_kth_smallest(minima: Floats, k: int) -> Vector:
    """A score that at least k of the minima, and so at least k points, do not exceed."""
    keep_loops_rolled()
    least, one, zero = vectors(minima), splat(1), splat(0)
    low, high = zero, least[0]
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
    query: Floats,
    i: int,
    ordered: Pointer,
    order: Pointer,
    count: int,
    doubt: float,
    slack: float,
    nearest: Pointer,
    k: int,
    exact: Pointer,
) -> None:
    """Copy `order` to `nearest`, sorting each run of scores too close to call by exact distance."""
    keep_loops_rolled()
    place = 0
    while place < k:
        end = place + 1
        while end < count and ordered[end] - ordered[end - 1] <= doubt * ordered[end] + slack:
            end += 1
        if end == place + 1:
            nearest[place] = order[place]
        else:
            filled = place
            for rank in range(place, end):
                filled = _insert_exactly(x, query, i, order[rank], nearest, k, exact, place, filled)
        place = end


@helper
def _insert_exactly(
    x: Floats,
    query: Floats,
    i: int,
    j: int,
    nearest: Pointer,
    k: int,
    exact: Pointer,
    start: int,
    filled: int,
) -> int:
    """Insert j into `nearest[start:filled]`: i first, then by distance and index. Returns its new end."""
    keep_loops_rolled()
    distance, place = -1.0 if i == j else _squared_distance(query, x[j]), filled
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
