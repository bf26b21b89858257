"""The norm and the activation as kernels see them: a vector of channels from c, and a table of constants.

Kernels work on `t = sign * (value - shift)`. The sign is that of the norm's weight, so that the normalised
value rises with t and a maximum can be taken first. The shift is near the mean, so that t's sum of squares
does not cancel.
"""

from shapegraph.ops.cpu.launch import helper
from shapegraph.ops.cpu.memory import Floats
from shapegraph.ops.cpu.simd import Vector, fma, load, splat, where

# Rows of the table. The norm's output is GAIN * t + OFFSET. Through the batch's statistics, every value
# also gets the gradient SHARED + SHARED_SLOPE * t.
SIGN, SHIFT, GAIN, OFFSET, SHARED, SHARED_SLOPE = range(6)

ROWS = 128
"""Rows in a task, and so in a float32 partial sum."""

RUN = 8
"""Rows summed in registers: few enough for the prefetcher to follow them all."""


def row_tasks(rows: int) -> int:
    return -(-rows // ROWS)


@helper
def shifted(values: Floats, row: int, c: int, table: Floats) -> Vector:
    """t for one row of values."""
    return (load(values, row, c) - load(table, SHIFT, c)) * load(table, SIGN, c)


@helper
def activation_slope(t: Vector, c: int, table: Floats, negative_slope: float) -> Vector:
    positive = fma(t, load(table, GAIN, c), load(table, OFFSET, c)) > splat(0)
    return where(positive, splat(1), splat(negative_slope))
