"""Half the squared distances between points, as a matrix product in tiles that fit the registers.

The factors are float32, or else narrow: rounded to int16, with two channels in the place of each float.
"""

import math

import numpy as np

from shapegraph.ops.cpu.launch import Kernel, helper, inlined_helper, reassociating_helper
from shapegraph.ops.cpu.memory import Doubles, Floats, Integers
from shapegraph.ops.cpu.simd import (
    IS_ROOMY,
    LANES,
    Pointer,
    Vector,
    Vectors,
    fma,
    from_int32,
    halves,
    items,
    keep_loops_rolled,
    minimum,
    pair_fma,
    splat,
    transpose,
    vectors,
)

TILE = 6
"""Points scored at once: their sums fill 12 of AVX2's 16 registers."""

_LARGEST_INT16 = 2**15 - 1
_MOST_NARROWED_SPREAD = 36
"""Of the largest squared norm over the mean. A stray point would leave the others too few digits."""


@Kernel
def pack(
    worker: int,
    first: int,
    end: int,
    x: Floats,
    bounds: Integers,
    tile_bounds: Integers,
    model: Floats,
    model_bounds: Integers,
    sampled: int,
    centres: Doubles,
    tiles: Floats,
    totals: Doubles,
) -> None:
    """Lay packed clouds out as tiles (T, C + 1, TILE). Each is centred and scaled to suit its `model` cloud.

    About `sampled` points of that are looked at. A task is a tile. Its last row is its points' `|x|^2 / 2`,
    which is infinite for those that only pad. The real ones are added to the worker's entry of `totals`.
    Tiles with fewer rows are narrow, and a cloud that does not suit them makes that total infinite.
    """
    for cloud in range(len(bounds) - 1):
        low, high = tile_bounds[cloud], tile_bounds[cloud + 1]
        start, stop = (max(first, low) - low) * TILE, (min(end, high) - low) * TILE
        if start < stop:
            points = x[bounds[cloud] : bounds[cloud + 1]]
            sample = model[model_bounds[cloud] : model_bounds[cloud + 1]]
            sample = sample if len(sample) else points
            scale = _centre_and_scale(sample, max(1, len(sample) // sampled), centres[worker])
            centre, own = centres[worker], tiles[low:high]
            if tiles.shape[1] > x.shape[1]:
                totals[worker] += _pack_points(points, start, stop, centre, scale, own)
            else:
                totals[worker] += _pack_narrow_points(points, start, stop, centre, own)


@helper
def _centre_and_scale(x: Floats, stride: int, centre: Doubles) -> float:
    keep_loops_rolled()
    count, spread = (len(x) + stride - 1) // stride, 0.0
    for c in range(x.shape[1]):
        total = square = 0.0
        for i in range(count):
            offset = np.float64(x[i * stride, c]) - x[0, c]
            total, square = total + offset, square + offset * offset
        centre[c] = x[0, c] + total / count
        spread += square
    return math.sqrt(count / spread) if spread > 0 else 1.0


@reassociating_helper
def _pack_points(x: Floats, start: int, stop: int, centre: Doubles, scale: float, tiles: Floats) -> float:
    points, channels = x.shape
    total = 0.0
    for i in range(start, stop):
        tile, place, source = items(tiles[i // TILE]), i % TILE, x[min(i, points - 1)]
        norm = 0.0
        for c in range(channels):
            value = (source[c] - centre[c]) * scale
            tile[c * TILE + place] = np.float32(value)
            norm += value * value
        tile[channels * TILE + place] = np.float32(norm / 2 if i < points else np.inf)
        total += norm / 2
    return total


@reassociating_helper
def _narrow_scale(x: Floats, centre: Doubles) -> float:
    """One that keeps every rounded point's norm within int16, and so every product within int32, or 0."""
    largest = total = 0.0
    for i in range(len(x)):
        point, norm = x[i], 0.0
        for c in range(len(point)):
            norm += (point[c] - centre[c]) * (point[c] - centre[c])
        largest, total = max(largest, norm), total + norm
    suits = 0 < largest * len(x) <= _MOST_NARROWED_SPREAD * total < np.inf
    return (_LARGEST_INT16 - math.sqrt(x.shape[1])) / math.sqrt(largest) if suits else 0.0


@reassociating_helper
def _pack_narrow_points(x: Floats, start: int, stop: int, centre: Doubles, tiles: Floats) -> float:
    (points, channels), last, scale = x.shape, tiles.shape[1] - 1, _narrow_scale(x, centre)
    if scale == 0:
        return np.inf
    for i in range(start, stop):
        tile, place, source = tiles[i // TILE], i % TILE, x[min(i, points - 1)]
        norm = tile[last - 1, place] = 0.0  # an odd number of channels leaves half of it unused
        for c in range(channels):
            value = np.rint((source[c] - centre[c]) * scale)
            halves(tile)[(c // 2 * TILE + place) * 2 + c % 2] = np.int16(value)
            norm += value * value
        tile[last, place] = norm / 2 if i < points else np.inf
    return 0.0


@helper
def score_panel(
    is_narrow: bool,
    tiles: Floats,
    query_tiles: Floats,
    panel: int,
    earlier: int,
    later: int,
    mirror: Floats,
    queries: Floats,
    scores: Floats,
    minima: Floats,
) -> None:
    """Score every point for a panel's queries, and take the minimum of every len(minima)-th score.

    A cloud's scores with itself are symmetric. So those for the points of the `earlier` panels just before
    this one are taken from the `mirror` (panels, panels, LANES, LANES), and those for the `later` ones just
    after it are left there.
    """
    keep_loops_rolled()
    channels, start = tiles.shape[1] - 1, panel * LANES
    for lane in range(LANES):
        tile, place = items(query_tiles[(start + lane) // TILE]), (start + lane) % TILE
        for c in range(channels):
            value = tile[c * TILE + place]
            items(queries)[c * LANES + lane] = value if is_narrow else -value
        queries[channels, lane] = tile[channels * TILE + place]
    for g in range(len(minima)):
        vectors(minima)[g] = splat(np.inf)

    known_from = start - earlier * LANES
    g = known_from % len(minima)
    for row in range(earlier * LANES):
        vectors(scores)[known_from + row] = known = vectors(mirror[earlier])[row]
        vectors(minima)[g] = minimum(known, vectors(minima)[g])
        g = g + 1 if g + 1 < len(minima) else 0
    skipped = (known_from + TILE - 1) // TILE if earlier else np.int64(0)
    resumed = max(skipped, start // TILE) if earlier else skipped
    for first, end in ((np.int64(0), skipped), (resumed, len(tiles))):
        if is_narrow:
            _score_narrow_tiles(tiles, first, end, queries, scores, minima)
        else:
            _score_tiles(tiles, first, end, queries, scores, minima)
    for other in range(1, later + 1):
        transpose(scores[start + other * LANES], mirror[earlier + other, earlier])


@helper
def _score_tiles(
    tiles: Floats, first: int, end: int, queries: Floats, scores: Floats, minima: Floats
) -> None:
    keep_loops_rolled()
    query, score, least, channels = vectors(queries), vectors(scores), vectors(minima), len(queries) - 1
    g, t = first * TILE % len(minima), first
    while IS_ROOMY and channels >= 2 * LANES and t + 1 < end:  # with fewer, the stores set the pace
        p, other = items(tiles[t]), items(tiles[t + 1])
        s, more = _norms(p, channels * TILE, query[channels]), _norms(other, channels * TILE, query[channels])
        for c in range(channels):
            s, more = _fma_tile(p, c * TILE, query[c], s), _fma_tile(other, c * TILE, query[c], more)
        g = _record(s, score, t * TILE, least, g, len(minima))
        g, t = _record(more, score, (t + 1) * TILE, least, g, len(minima)), t + 2
    for last in range(t, end):
        p = items(tiles[last])
        s = _norms(p, channels * TILE, query[channels])
        for c in range(channels):
            s = _fma_tile(p, c * TILE, query[c], s)
        g = _record(s, score, last * TILE, least, g, len(minima))


@helper
def _score_narrow_tiles(
    tiles: Floats, first: int, end: int, queries: Floats, scores: Floats, minima: Floats
) -> None:
    keep_loops_rolled()
    query, score, least, pairs = vectors(queries), vectors(scores), vectors(minima), len(queries) - 1
    g = first * TILE % len(minima)
    for t in range(first, end):
        p = items(tiles[t])
        s0 = s1 = s2 = s3 = s4 = s5 = splat(0)
        for c in range(pairs):
            q, at = query[c], c * TILE
            s0, s1 = pair_fma(splat(p[at]), q, s0), pair_fma(splat(p[at + 1]), q, s1)
            s2, s3 = pair_fma(splat(p[at + 2]), q, s2), pair_fma(splat(p[at + 3]), q, s3)
            s4, s5 = pair_fma(splat(p[at + 4]), q, s4), pair_fma(splat(p[at + 5]), q, s5)
        n = _norms(p, pairs * TILE, query[pairs])
        s0, s1, s2 = n[0] - from_int32(s0), n[1] - from_int32(s1), n[2] - from_int32(s2)
        s3, s4, s5 = n[3] - from_int32(s3), n[4] - from_int32(s4), n[5] - from_int32(s5)
        g = _record((s0, s1, s2, s3, s4, s5), score, t * TILE, least, g, len(minima))


@inlined_helper
def _norms(p: Pointer, at: int, q: Vector) -> Vectors:
    first = splat(p[at]) + q, splat(p[at + 1]) + q, splat(p[at + 2]) + q
    return first[0], first[1], first[2], splat(p[at + 3]) + q, splat(p[at + 4]) + q, splat(p[at + 5]) + q


@inlined_helper
def _fma_tile(p: Pointer, at: int, q: Vector, s: Vectors) -> Vectors:
    return (
        fma(splat(p[at]), q, s[0]),
        fma(splat(p[at + 1]), q, s[1]),
        fma(splat(p[at + 2]), q, s[2]),
        fma(splat(p[at + 3]), q, s[3]),
        fma(splat(p[at + 4]), q, s[4]),
        fma(splat(p[at + 5]), q, s[5]),
    )


@inlined_helper
def _record(s: Vectors, score: Pointer, j: int, least: Pointer, g: int, groups: int) -> int:
    """Store a tile's scores from point j on, and update the minima from group g. Returns the next group."""
    score[j], least[g] = s[0], minimum(s[0], least[g])
    score[j + 1], least[g + 1] = s[1], minimum(s[1], least[g + 1])
    score[j + 2], least[g + 2] = s[2], minimum(s[2], least[g + 2])
    score[j + 3], least[g + 3] = s[3], minimum(s[3], least[g + 3])
    score[j + 4], least[g + 4] = s[4], minimum(s[4], least[g + 4])
    score[j + 5], least[g + 5] = s[5], minimum(s[5], least[g + 5])
    return g + TILE if g + TILE < groups else 0
