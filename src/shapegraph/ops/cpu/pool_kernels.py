"""Passes over the output y of a wide layer that normalise, activate and pool it, with nothing stored between.

y holds the batch's rows from `start` on; cloud b has rows `bounds[b]` to `bounds[b + 1]`.
`table` and t are described in `norm_kernels`.
"""

from shapegraph.ops.cpu.launch import Kernel
from shapegraph.ops.cpu.memory import Doubles, Floats, Integers
from shapegraph.ops.cpu.norm_kernels import RUN, SHARED, SHARED_SLOPE, activation_slope, shifted
from shapegraph.ops.cpu.simd import LANES, add_to, fma, keep_loops_rolled, load, maximum, splat, store, where


@Kernel
def pool(
    worker: int,
    first: int,
    end: int,
    y: Floats,
    start: int,
    bounds: Integers,
    table: Floats,
    negative_slope: float,
    peaks: Floats,
    peak_rows: Floats,
    slopes: Doubles,
    moments: Doubles,
) -> None:
    """Update each cloud's largest t and its row, and its sums of the activation's slope and slope * t.

    A task is one vector of channels.
    """
    keep_loops_rolled()
    for cloud in range(len(bounds) - 1):
        origin, stop = bounds[cloud] - start, min(bounds[cloud + 1] - start, len(y))
        for run in range(max(origin, 0), stop, RUN):
            for c in range(first * LANES, end * LANES, LANES):
                peak, peak_row = load(peaks, cloud, c), load(peak_rows, cloud, c)
                slope = moment = splat(0)
                for i in range(run, min(run + RUN, stop)):
                    t = shifted(y, i, c, table)
                    peak, peak_row = maximum(t, peak), where(t > peak, splat(i - origin), peak_row)
                    own_slope = activation_slope(t, c, table, negative_slope)
                    slope, moment = slope + own_slope, fma(own_slope, t, moment)
                store(peaks, cloud, c, peak)
                store(peak_rows, cloud, c, peak_row)
                add_to(slopes, cloud, c, slope)
                add_to(moments, cloud, c, moment)


@Kernel
def spread_gradient(
    worker: int,
    first: int,
    end: int,
    y: Floats,
    start: int,
    bounds: Integers,
    table: Floats,
    negative_slope: float,
    at_peak: Floats,
    peak_rows: Floats,
    at_each: Floats,
    y_gradient: Floats,
) -> None:
    """The gradient of y, from each cloud's gradients before the activation at its peak and at every point.

    A task is a row.
    """
    keep_loops_rolled()
    for cloud in range(len(bounds) - 1):
        origin = bounds[cloud] - start
        for i in range(max(origin, first), min(bounds[cloud + 1] - start, end)):
            row = splat(i - origin)
            for c in range(0, y.shape[1], LANES):
                t, each = shifted(y, i, c, table), load(at_each, cloud, c)
                own = each + where(row == load(peak_rows, cloud, c), load(at_peak, cloud, c), splat(0))
                shared = fma(t, load(table, SHARED_SLOPE, c), load(table, SHARED, c))
                store(y_gradient, i, c, fma(activation_slope(t, c, table, negative_slope), own, shared))
