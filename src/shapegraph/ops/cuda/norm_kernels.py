"""The norm and the activation as kernels see them. A tile's rows are a column, and its channels a row.

D is the number of channels. A gradient "at the norm" is that of its output, before the activation.
"""

import triton
import triton.language as tl

# Rows of the table that describes one call of a norm.
MEAN, INVERSE_DEVIATION, WEIGHT, BIAS, UNBIASED_VARIANCE = map(tl.constexpr, range(5))


@triton.jit
def tile(ROWS: tl.constexpr, CHANNELS: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    return row, tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]


@triton.jit
def load_norm(table, channel, D: tl.constexpr):
    """Channels past the last are all zero, and so is what they output."""
    table, inside = table + channel, channel < D
    return (
        tl.load(table + MEAN * D, mask=inside, other=0.0),
        tl.load(table + INVERSE_DEVIATION * D, mask=inside, other=0.0),
        tl.load(table + WEIGHT * D, mask=inside, other=0.0),
        tl.load(table + BIAS * D, mask=inside, other=0.0),
    )


@triton.jit
def apply(values, norm, negative_slope):
    """The standardised values, the activation's slope at each, and its output."""
    mean, inverse_deviation, weight, bias = norm
    standard = (values - mean) * inverse_deviation
    normalised = standard * weight + bias
    slope = tl.where(normalised > 0, 1.0, negative_slope)
    return standard, slope, normalised * slope


@triton.jit
def load_shares(norm_gradients, share, channel, D: tl.constexpr):
    """The gradients of the norm's weight and bias, times a value's `share` in the statistics."""
    norm_gradients, inside = norm_gradients + channel, channel < D
    of_weight = tl.load(norm_gradients, mask=inside, other=0.0)
    return share * of_weight, share * tl.load(norm_gradients + D, mask=inside, other=0.0)


@triton.jit
def before_norm(gradient, standard, norm, shares):
    """A value's gradient, from the one at the norm."""
    return (gradient - standard * shares[0] - shares[1]) * (norm[1] * norm[2])


@triton.jit
def store_pair(partial_sums, first, second, channel, D: tl.constexpr):
    """Write this program's part of (programs, 2, D)."""
    partial_sums += tl.program_id(0).to(tl.int64) * 2 * D + channel
    # In one store, since Triton 3.6 fails to compile two where D is odd and `second` depends on `first`.
    plane = tl.arange(0, 2)[:, None]
    tl.store(partial_sums + plane * D, tl.where(plane == 0, first, second), mask=channel < D)


@triton.jit
def store_moments(partial_sums, means, deviations, each, is_row, channel, D: tl.constexpr):
    """Sum values and their squares, from the means and squared deviations of rows of `each` values.

    Only deviations are added in float32, so the variance does not cancel.
    """
    rows = tl.sum(is_row.to(tl.float32))
    mean = tl.sum(tl.where(is_row, means, 0.0), axis=0, keep_dims=True) / rows
    deviations += each * (means - mean) * (means - mean)
    spread = tl.sum(tl.where(is_row, deviations, 0.0), axis=0, keep_dims=True)
    total = mean.to(tl.float64) * (rows * each).to(tl.float64)
    store_pair(partial_sums, total, spread.to(tl.float64) + total * mean.to(tl.float64), channel, D)


@triton.jit(do_not_specialize=["parts", "count"])
def fill_table(
    table,
    weight,
    bias,
    frozen_mean,
    frozen_variance,
    partial_sums,
    parts,
    count,
    eps,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
):
    channel = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    inside = channel < D
    if partial_sums is None:
        mean = tl.load(frozen_mean + channel, mask=inside)
        variance = tl.load(frozen_variance + channel, mask=inside, other=1.0)
        unbiased = variance
    else:
        sums = tl.zeros((ROWS, CHANNELS), tl.float64)
        squares = tl.zeros((ROWS, CHANNELS), tl.float64)
        for start in range(0, parts, ROWS):
            part = start + tl.arange(0, ROWS)[:, None].to(tl.int64)
            pointers, mask = partial_sums + part * 2 * D + channel[None, :], (part < parts) & inside[None, :]
            sums += tl.load(pointers, mask=mask, other=0.0)
            squares += tl.load(pointers + D, mask=mask, other=0.0)
        mean = tl.sum(sums, axis=0) / count
        variance = tl.sum(squares, axis=0) / count - mean * mean
        variance = tl.where(variance < 0, 0.0, variance)
        unbiased = variance * count / (count - 1)
    table += channel
    tl.store(table + MEAN * D, mean, mask=inside)
    tl.store(table + INVERSE_DEVIATION * D, 1 / tl.sqrt(variance + eps), mask=inside)
    tl.store(table + WEIGHT * D, tl.load(weight + channel, mask=inside), mask=inside)
    tl.store(table + BIAS * D, tl.load(bias + channel, mask=inside), mask=inside)
    tl.store(table + UNBIASED_VARIANCE * D, unbiased, mask=inside)


@triton.jit(do_not_specialize=["rows"])
def activate(
    values, table, out, rows, negative_slope, D: tl.constexpr, ROWS: tl.constexpr, CHANNELS: tl.constexpr
):
    row, channel = tile(ROWS, CHANNELS)
    at, inside = row * D + channel, (row < rows) & (channel < D)
    value = tl.load(values + at, mask=inside, other=0.0)
    tl.store(out + at, apply(value, load_norm(table, channel, D), negative_slope)[2], mask=inside)


@triton.jit(do_not_specialize=["rows"])
def reduce_gradient(
    out_gradient,
    kept,
    table,
    at_norm,
    partial_sums,
    rows,
    negative_slope,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
):
    """Take each output's gradient back to the norm, and sum the gradients of the norm's weight and bias.

    With a `table`, `kept` holds the values that were activated. Without, it holds two planes: each output's
    derivative by the weight, and by the bias.
    """
    row, channel = tile(ROWS, CHANNELS)
    at, inside = row * D + channel, (row < rows) & (channel < D)
    gradient = tl.load(out_gradient + at, mask=inside, other=0.0).to(tl.float32)
    by_weight = tl.load(kept + at, mask=inside, other=0.0)
    if table is None:
        by_bias = tl.load(kept + (rows + row) * D + channel, mask=inside, other=0.0)
    else:
        standard, by_bias, _ = apply(by_weight, load_norm(table, channel, D), negative_slope)
        by_weight = standard * by_bias
    tl.store(at_norm + at, gradient * by_bias, mask=inside)
    of_weight = tl.sum(gradient * by_weight, axis=0, keep_dims=True)
    store_pair(partial_sums, of_weight, tl.sum(gradient * by_bias, axis=0, keep_dims=True), channel, D)
