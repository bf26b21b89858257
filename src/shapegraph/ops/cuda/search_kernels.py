"""Exact neighbour search: cheap scores list a few more than k candidates, and differences rank those.

Selection is what costs on a GPU, so no pair is ever sorted or inserted: a pair costs one minimum in the first
pass over the scores, and one comparison in the second. docs/evidence/method.md derives the bounds.
"""

import triton
import triton.language as tl

from shapegraph.ops.cuda.clouds import locate

INFINITY = tl.constexpr(float("inf"))

_SAMPLED_POINTS = tl.constexpr(32)
_SAMPLE_REACH = tl.constexpr(64.0)  # leaves float16 a factor of 1,000 above, and of a million below
_CLAMP = tl.constexpr(60_000.0)
_BOUND_BITS = tl.constexpr(17)  # which brings a float32 bound within 0.2% of the tightest
_LAST_BIT = tl.constexpr(1 << (31 - _BOUND_BITS.value))


@triton.jit
def pack(x, packed, norms, bounds, largest, C: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr):
    """Centre and scale each cloud by a sample, round it to float16, and sum the rounded squares."""
    tiles = tl.cdiv(largest, ROWS)
    first, points = locate(tl.program_id(0) // tiles, bounds, largest)
    point = tl.program_id(0) % tiles * ROWS + tl.arange(0, ROWS)[:, None]
    channel = tl.arange(0, PADDED)[None, :]

    sampled = first + tl.arange(0, _SAMPLED_POINTS)[:, None].to(tl.int64) * points // _SAMPLED_POINTS
    sample = tl.load(x + sampled * C + channel, mask=channel < C, other=0.0).to(tl.float32)
    centre = tl.sum(sample / _SAMPLED_POINTS, axis=0, keep_dims=True)
    scale = _SAMPLE_REACH / tl.clamp(tl.max(tl.abs(sample - centre)), 1e-30, 1e30)

    row, inside = first + point, point < points
    values = tl.load(x + row * C + channel, mask=inside & (channel < C), other=0.0).to(tl.float32)
    rounded = tl.clamp((values - centre) * scale, -_CLAMP, _CLAMP).to(tl.float16)
    tl.store(packed + row * PADDED + channel, rounded, mask=inside)
    exact = rounded.to(tl.float32)
    tl.store(norms + row, tl.sum(exact * exact, axis=1, keep_dims=True), mask=inside)


@triton.jit
def _scores(x, norms, query, other, points, C: tl.constexpr, CHANNELS: tl.constexpr):
    """Squared distances (queries, others), by differences or from `pack`. Infinite past the cloud's end."""
    inside = other < points
    scores = tl.zeros((query.shape[0], other.shape[0]), tl.float32)
    if norms is None:
        for c in tl.static_range(C):
            ours = tl.load(x + query * C + c).to(tl.float32)
            theirs = tl.load(x + other * C + c, mask=inside, other=INFINITY).to(tl.float32)
            difference = ours[:, None] - theirs[None, :]
            scores += difference * difference
    else:
        for start in range(0, C, CHANNELS):
            channel = start + tl.arange(0, CHANNELS)
            ours = tl.load(x + query[:, None] * C + channel[None, :])
            theirs = tl.load(x + other[None, :] * C + channel[:, None], mask=inside[None, :], other=0.0)
            scores = tl.dot(ours, theirs, scores)
        their_norms = tl.load(norms + other, mask=inside, other=INFINITY)
        scores = their_norms[None, :] - 2 * scores + tl.load(norms + query)[:, None]
    return scores


@triton.jit
def _bound(minima, k):
    """For each row, a number that at least k of its values are below, built from its highest bit down."""
    keys = minima.to(tl.int32, bitcast=True)
    too_low = tl.zeros((minima.shape[0],), tl.int32)
    for step in range(_BOUND_BITS):
        trial = too_low | (0x40000000 >> step)
        too_low = tl.where(tl.sum((keys < trial[:, None]).to(tl.int32), axis=1) < k, trial, too_low)
    return (tl.minimum(too_low, 0x7F000000) + _LAST_BIT).to(tl.float32, bitcast=True)


@triton.jit
def _limit(bound, norms, query, C: tl.constexpr):
    """What every true neighbour scores below, if k points do below `bound`. No score is below "unknown"."""
    summing: tl.constexpr = (C + 4) * 2.0**-22
    if norms is None:
        limit = bound * (1 + 2 * summing) + 1e-35
        is_known = limit < 1e37
    else:
        rounding: tl.constexpr = 1.01 * 2.0**-11
        norm = tl.load(norms + query)
        radius = tl.sqrt(norm)
        moved = 2 * rounding * radius + C**0.5 * 2.0**-13
        kth = tl.sqrt((bound + 8 * summing * norm) / (1 - 2 * summing)) * (1 + rounding) + moved
        reach = (kth + moved) / (1 - rounding)
        limit = reach * reach * (1 + 2 * summing) + 8 * summing * norm
        is_known = radius + reach < _CLAMP / 2
    return tl.where(is_known, limit, -INFINITY)


@triton.jit
def _count_bits(word):
    word -= (word >> 1) & 0x55555555
    word = (word & 0x33333333) + ((word >> 2) & 0x33333333)
    return ((((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24).to(tl.int32)


@triton.jit
def shortlist(
    x,
    norms,
    candidates,
    counts,
    bounds,
    largest,
    k,
    C: tl.constexpr,
    CAPACITY: tl.constexpr,
    GROUPS: tl.constexpr,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
):
    """List each point's candidates. A count outside k to CAPACITY means that its list is of no use."""
    tiles = tl.cdiv(largest, ROWS)
    first, points = locate(tl.program_id(0) // tiles, bounds, largest)
    if tl.program_id(0) % tiles * ROWS >= points:
        return
    x += first * C
    if norms is not None:
        norms += first
    point = tl.program_id(0) % tiles * ROWS + tl.arange(0, ROWS)
    query, group = tl.minimum(point, points - 1), tl.arange(0, GROUPS)

    # Few neighbours share one of the interleaved groups, so the k-th smallest minimum is a tight bound.
    minima = tl.full((ROWS, GROUPS), INFINITY, tl.float32)
    for start in range(0, points, GROUPS):
        minima = tl.minimum(minima, _scores(x, norms, query, start + group, points, C, CHANNELS))
    limit = tl.where(point < points, _limit(_bound(minima, k), norms, query, C), -INFINITY)

    candidates += (first + tl.program_id(0) % tiles * ROWS) * CAPACITY
    count = tl.zeros((ROWS,), tl.int32)
    FOLDS: tl.constexpr = GROUPS // 32
    fold, lane = tl.arange(0, FOLDS)[None, :, None], tl.arange(0, 32)[None, :]
    for stretch in range(0, points, 32 * 32):
        # Bit b of a lane's word stands for the point `stretch + 32 b + lane`.
        hits = tl.zeros((ROWS, 32), tl.uint32)
        for start in range(0, tl.minimum(points - stretch, 32 * 32), GROUPS):
            scores = _scores(x, norms, query, stretch + start + group, points, C, CHANNELS)
            is_hit = tl.reshape(scores < limit[:, None], (ROWS, FOLDS, 32))
            hits |= tl.sum(tl.where(is_hit, 1 << fold, 0), axis=1).to(tl.uint32) << tl.cast(
                start // 32, tl.uint32
            )

        found = _count_bits(hits)
        place = tl.arange(0, ROWS)[:, None] * CAPACITY + count[:, None] + tl.cumsum(found, axis=1) - found
        count += tl.sum(found, axis=1)
        found = tl.where(count[:, None] <= CAPACITY, found, 0)
        for turn in range(tl.max(found)):
            lowest = hits ^ (hits & (hits - 1))
            bit = (lowest.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127
            tl.store(candidates + turn + place, stretch + 32 * bit + lane, mask=turn < found)
            hits ^= lowest
    tl.store(counts + first + point, count, mask=point < points)


@triton.jit
def _distances(x, point, index, is_seated, C: tl.constexpr, CHANNELS: tl.constexpr, DTYPE: tl.constexpr):
    """Squared, from differences. The point itself comes before all others, and an empty seat after them."""
    squares = tl.zeros((index.shape[0], CHANNELS), DTYPE)
    for start in range(0, C, CHANNELS):
        channel = start + tl.arange(0, CHANNELS)[None, :]
        ours = tl.load(x + point * C + channel, mask=channel < C, other=0.0)
        theirs = tl.load(x + index[:, None] * C + channel, mask=is_seated[:, None] & (channel < C), other=0.0)
        difference = theirs.to(tl.float32).to(DTYPE) - ours.to(tl.float32).to(DTYPE)
        squares += difference * difference
    measured = tl.sum(squares, axis=1)
    return tl.where(index == point, -1.0, tl.where(is_seated & (measured == measured), measured, INFINITY))


@triton.jit
def rank(
    x,
    candidates,
    counts,
    neighbours,
    bounds,
    largest,
    k,
    C: tl.constexpr,
    CAPACITY: tl.constexpr,
    SEATS: tl.constexpr,
    CHANNELS: tl.constexpr,
):
    """Order one point's candidates, or without a list its whole cloud, by distance, then by index.

    Usually all have a seat, and float32 leaves no doubt. Otherwise float64 decides, in rounds: the best k
    keep their seats, and the next take the others.
    """
    first, points = locate(tl.program_id(0) // largest, bounds, largest)
    point = tl.program_id(0) % largest
    if point >= points:
        return
    row = first + point
    x += first * C
    listed = tl.load(counts + row)
    listed = tl.where((listed >= k) & (listed <= CAPACITY), listed, 0)

    is_seated = tl.arange(0, SEATS) < listed
    index = tl.load(candidates + row * CAPACITY + tl.arange(0, SEATS), mask=is_seated, other=-1)
    rough = _distances(x, point, index, is_seated, C, CHANNELS, tl.float32)
    reach = rough + tl.abs(rough) * ((C // CHANNELS + CHANNELS + 4) * 2.0**-22) + 1e-35
    # One sum counts the surely nearer points in its low half, and in its high half those that may be as near.
    is_nearer, is_rival = reach[:, None] < rough[None, :], rough[:, None] <= reach[None, :]
    tally = tl.sum(is_nearer.to(tl.int32) + (is_rival.to(tl.int32) << 16), axis=0)
    place = tally & 0xFFFF
    has_doubt = tl.max(tl.where(place < k, (tally >> 16) - place, 0)) > 1

    if has_doubt | (listed == 0) | (listed > SEATS):
        count = tl.where(listed > 0, listed, points)
        distance = tl.zeros((SEATS,), tl.float64)
        place = k + tl.arange(0, SEATS)
        taken = 0
        while taken < count:
            is_free, turn = place >= k, taken + place - k
            is_new = is_free & (turn < count)
            arrival = tl.load(candidates + row * CAPACITY + turn, mask=is_free & (turn < listed), other=turn)
            # An empty seat gets an index past every point's, so that the places stay distinct.
            index = tl.where(is_new, arrival, tl.where(is_free, points + turn, index))
            measured = _distances(x, point, index, is_new, C, CHANNELS, tl.float64)
            distance = tl.where(is_free, measured, distance)

            is_tied = (distance[:, None] == distance[None, :]) & (index[:, None] < index[None, :])
            place = tl.sum(((distance[:, None] < distance[None, :]) | is_tied).to(tl.int32), axis=0)
            taken += tl.where(taken == 0, SEATS, SEATS - k)
    tl.store(neighbours + row * k + place, index if bounds is None else first + index, mask=place < k)
