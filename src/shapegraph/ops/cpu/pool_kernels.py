"""Passes over the output y of a wide layer that normalise, activate and pool it, with nothing stored between.

y has a row for each point, and a task is a run of rows of one cloud. `table` and t are described in `norm_kernels`.
"""

import numpy as np

from shapegraph.ops.cpu.launch import Kernel, helper
from shapegraph.ops.cpu.memory import Floats
from shapegraph.ops.cpu.norm_kernels import (
    ROWS,
    SHARED,
    SHARED_SLOPE,
    activation_slope,
    shifted,
)
from shapegraph.ops.cpu.simd import LANES, add_to, fma, load, splat, store, where


@helper
def _rows_of(task: int, points: int) -> tuple[int, int, int]:
    """A task's cloud, first row and end row."""
    runs = (points + ROWS - 1) // ROWS
    cloud, start = task // runs, task % runs * ROWS
    return cloud, cloud * points + start, cloud * points + min(start + ROWS, points)


@Kernel
def reduce_moments(
    worker: int, first: int, end: int, y: Floats, points: int, table: Floats, sums: Floats, squares: Floats
) -> None:
    """Each task's sums of t and t^2."""
    for task in range(first, end):
        _, start, stop = _rows_of(task, points)
        for i in range(start, stop):
            for c in range(0, y.shape[1], LANES):
                t = shifted(y, i, c, table)
                add_to(sums, task, c, t)
                add_to(squares, task, c, t * t)


@Kernel
def pool(
    worker: int,
    first: int,
    end: int,
    y: Floats,
    points: int,
    table: Floats,
    negative_slope: float,
    peaks: Floats,
    peak_rows: Floats,
    slopes: Floats,
    moments: Floats,
) -> None:
    """Each task's largest t and its row, and its sums of the activation's derivative and of that times t."""
    for task in range(first, end):
        _, start, stop = _rows_of(task, points)
        for c in range(0, y.shape[1], LANES):
            store(peaks, task, c, splat(-np.inf))
        for i in range(start, stop):
            row = splat(i - start)
            for c in range(0, y.shape[1], LANES):
                t, peak = shifted(y, i, c, table), load(peaks, task, c)
                store(peak_rows, task, c, where(t > peak, row, load(peak_rows, task, c)))
                store(peaks, task, c, where(t > peak, t, peak))
                derivative = activation_slope(t, c, table, negative_slope)
                add_to(slopes, task, c, derivative)
                add_to(moments, task, c, derivative * t)


@Kernel
def spread_gradient(
    worker: int,
    first: int,
    end: int,
    y: Floats,
    points: int,
    table: Floats,
    negative_slope: float,
    each_point: Floats,
    y_gradient: Floats,
) -> None:
    """The gradient of y through the mean and the batch's statistics; `each_point` has a row for each cloud."""
    for task in range(first, end):
        cloud, start, stop = _rows_of(task, points)
        for i in range(start, stop):
            for c in range(0, y.shape[1], LANES):
                t = shifted(y, i, c, table)
                shared = fma(t, load(table, SHARED_SLOPE, c), load(table, SHARED, c))
                derivative = activation_slope(t, c, table, negative_slope)
                store(y_gradient, i, c, fma(derivative, load(each_point, cloud, c), shared))
