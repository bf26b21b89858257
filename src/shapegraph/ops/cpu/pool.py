"""The wide layer and its pooling on the CPU: matrix products, and `pool_kernels` for all the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, from_numpy, nn
from torch.autograd.function import once_differentiable

from shapegraph.ops.cpu import pool_kernels as kernels
from shapegraph.ops.cpu.memory import empty, rows
from shapegraph.ops.cpu.norm import Normalisation, in_whole_vectors
from shapegraph.ops.cpu.norm_kernels import GAIN, OFFSET, ROWS, SIGN

_ROWS_IN_CACHE = 2048


def pooled_unit(
    parts: Sequence[Tensor], weight: Tensor, norm: nn.BatchNorm1d, negative_slope: float
) -> tuple[Tensor, Tensor]:
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
    largest, mean = _PooledUnit.apply(
        norm, float(negative_slope), dtype, in_whole_vectors(weight), norm.weight, norm.bias, *parts
    )
    return largest[:, : len(weight)], mean[:, : len(weight)]


class _PooledUnit(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        norm: nn.BatchNorm1d,
        negative_slope: float,
        dtype: torch.dtype,
        weight: Tensor,
        norm_weight: Tensor,
        norm_bias: Tensor,
        *parts: Tensor,
    ) -> tuple[Tensor, Tensor]:
        batch, points, _ = parts[0].shape
        channels, runs = len(weight), -(-points // ROWS)
        y, factor = empty(batch, points, channels), weight.to(dtype)
        groups = _groups(batch, points)
        joined = from_numpy(empty(groups[0].stop, points, weight.shape[1]))
        for clouds in groups:
            _multiply(_join(parts, clouds, joined).to(dtype), factor.T, from_numpy(y[clouds]).flatten(0, 1))

        y_rows = y.reshape(-1, channels)
        normalisation = Normalisation(norm, len(y_rows), y_rows)
        table = normalisation.table
        if normalisation.from_batch:
            sums, squares = np.zeros((2, batch * runs, channels), np.float32)
            kernels.reduce_moments(batch * runs, y_rows, points, table, sums, squares)
            normalisation.observe(sums, squares)
        by_task = np.zeros((4, batch * runs, channels), np.float32)
        kernels.pool(batch * runs, y_rows, points, table, negative_slope, *by_task)

        run_peaks, run_rows, run_slopes, run_moments = by_task.reshape(4, batch, runs, channels)
        slopes, moments = (
            run_slopes.mean(axis=1) * (runs / points),
            run_moments.mean(axis=1) * (runs / points),
        )
        peaks = np.where(np.isnan(moments), moments, run_peaks.max(axis=1))  # a maximum alone drops NaN
        largest = peaks * table[GAIN] + table[OFFSET]
        peak_slopes = np.where(largest > 0, np.float32(1), np.float32(negative_slope))

        ctx.save_for_backward(factor, from_numpy(y), *parts)
        ctx.normalisation, ctx.negative_slope = normalisation, negative_slope
        ctx.pooled = run_peaks, run_rows, peaks, peak_slopes, slopes, moments
        return from_numpy(largest * peak_slopes), from_numpy(moments * table[GAIN] + slopes * table[OFFSET])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, largest_gradient: Tensor, mean_gradient: Tensor) -> tuple[Tensor | None, ...]:
        factor, y, *parts = ctx.saved_tensors
        run_peaks, run_rows, peaks, peak_slopes, slopes, moments = ctx.pooled
        batch, points, channels = y.shape
        table, runs = ctx.normalisation.table, run_peaks.shape[1]

        at_peak, at_mean = rows(largest_gradient) * peak_slopes, rows(mean_gradient)
        norm_gradients = ctx.normalisation.backward(
            at_peak + at_mean * slopes, at_peak * peaks + at_mean * moments
        )
        gain = table[GAIN] * table[SIGN]
        at_peak, each_point = from_numpy(at_peak * gain)[:, None], at_mean * gain / points
        best_run = run_peaks.argmax(axis=1, keepdims=True)
        peak_rows = from_numpy(best_run * ROWS + np.take_along_axis(run_rows, best_run, 1).astype(int))

        groups = _groups(batch, points)
        y_buffer = from_numpy(empty(groups[0].stop, points, channels))
        joined = from_numpy(empty(groups[0].stop, points, factor.shape[1]))
        weight_gradient = torch.zeros_like(factor, dtype=torch.float32)
        part_gradients = [from_numpy(empty(*part.shape)) for part in parts]
        for clouds in groups:
            count = clouds.stop - clouds.start
            y_gradient = y_buffer[:count]
            kernels.spread_gradient(
                count * runs,
                rows(y[clouds]),
                points,
                table,
                ctx.negative_slope,
                each_point[clouds],
                rows(y_gradient),
            )
            y_gradient = (
                y_gradient.scatter_add_(1, peak_rows[clouds], at_peak[clouds]).flatten(0, 1).to(factor.dtype)
            )
            x = _join(parts, clouds, joined)
            _multiply(y_gradient.T, x.to(factor.dtype), weight_gradient, accumulate=True)
            _multiply(y_gradient, factor, x)
            pieces = joined[:count].split([part.shape[2] for part in parts], dim=2)
            for part_gradient, piece in zip(part_gradients, pieces, strict=True):
                part_gradient[clouds] = piece
        return None, None, None, weight_gradient, *norm_gradients, *part_gradients


def _groups(batch: int, points: int) -> list[slice]:
    """Runs of clouds whose temporaries stay in cache."""
    size = max(1, _ROWS_IN_CACHE // points)
    return [slice(start, min(start + size, batch)) for start in range(0, batch, size)]


def _join(parts: Sequence[Tensor], clouds: slice, buffer: Tensor) -> Tensor:
    count = clouds.stop - clouds.start
    return torch.cat([part[clouds] for part in parts], dim=2, out=buffer[:count]).flatten(0, 1)


def _multiply(a: Tensor, b: Tensor, out: Tensor, accumulate: bool = False) -> None:
    if a.dtype == out.dtype:
        out.addmm_(a, b, beta=accumulate)
    elif accumulate:
        out.add_(a @ b)
    else:
        out.copy_(a @ b)
