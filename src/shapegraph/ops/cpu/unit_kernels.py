"""Passes over the output y of a linear map that normalise and activate it, and their gradients.

`table` and t are described in `norm_kernels`.
"""

from shapegraph.ops.cpu.launch import Kernel
from shapegraph.ops.cpu.memory import Doubles, Floats
from shapegraph.ops.cpu.norm_kernels import (
    GAIN,
    OFFSET,
    ROWS,
    RUN,
    SHARED,
    SHARED_SLOPE,
    SIGN,
    activation_slope,
    shifted,
)
from shapegraph.ops.cpu.simd import LANES, add_to, fma, keep_loops_rolled, load, splat, store


@Kernel
def reduce_moments(
    worker: int, first: int, end: int, y: Floats, table: Floats, sums: Doubles, squares: Doubles
) -> None:
    """Add t and t^2 of each task's `ROWS` rows to that task's row of `sums` and `squares`."""
    keep_loops_rolled()
    for run in range(first * ROWS, min(end * ROWS, len(y)), RUN):
        for c in range(0, y.shape[1], LANES):
            total = square = splat(0)
            for i in range(run, min(run + RUN, len(y))):
                t = shifted(y, i, c, table)
                total, square = total + t, fma(t, t, square)
            add_to(sums, run // ROWS, c, total)
            add_to(squares, run // ROWS, c, square)


@Kernel
def activate(
    worker: int, first: int, end: int, y: Floats, table: Floats, negative_slope: float, out: Floats
) -> None:
    """A task is a row. `out` may be y."""
    keep_loops_rolled()
    for i in range(first, end):
        for c in range(0, y.shape[1], LANES):
            t = shifted(y, i, c, table)
            normalised = fma(t, load(table, GAIN, c), load(table, OFFSET, c))
            store(out, i, c, normalised * activation_slope(t, c, table, negative_slope))


@Kernel
def reduce_gradient(
    worker: int,
    first: int,
    end: int,
    y: Floats,
    gradient: Floats,
    table: Floats,
    negative_slope: float,
    sums: Floats,
    products: Floats,
) -> None:
    """Each task's sums of g and g * t over its `ROWS` rows, for the gradient g at the norm's output."""
    keep_loops_rolled()
    for i in range(first * ROWS, min(end * ROWS, len(y))):
        for c in range(0, y.shape[1], LANES):
            t = shifted(y, i, c, table)
            g = load(gradient, i, c) * activation_slope(t, c, table, negative_slope)
            add_to(sums, i // ROWS, c, g)
            add_to(products, i // ROWS, c, g * t)


@Kernel
def pass_gradient(
    worker: int,
    first: int,
    end: int,
    y: Floats,
    gradient: Floats,
    table: Floats,
    negative_slope: float,
    y_gradient: Floats,
) -> None:
    """The gradient of y from that of the activation. A task is a row."""
    keep_loops_rolled()
    for i in range(first, end):
        for c in range(0, y.shape[1], LANES):
            t, gain = shifted(y, i, c, table), load(table, GAIN, c) * load(table, SIGN, c)
            g = load(gradient, i, c) * activation_slope(t, c, table, negative_slope)
            store(
                y_gradient, i, c, fma(g, gain, fma(t, load(table, SHARED_SLOPE, c), load(table, SHARED, c)))
            )
