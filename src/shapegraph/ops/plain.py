"""The definition of each operation in plain torch, for any device and dtype. See `dispatch` for arguments."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shapegraph.ops.graphs import Adjacency, degree_scales
from shapegraph.ops.norms import frozen_statistics, is_ordinary, record_batch
from shapegraph.ops.plain_search import gather_rows
from shapegraph.ops.plain_search import knn as knn
from shapegraph.ops.plain_search import nearest as nearest
from shapegraph.ops.plain_search import not_finite as not_finite
from shapegraph.ops.precision import point_product, product_dtype, widened
from shapegraph.ops.tracing import is_exporting

Aggregation = Literal["max", "sum", "mean"]

_EXPORTED_VALUES_A_POINT = 1280


def edge_conv(
    x: Tensor,
    neighbours: Tensor,
    neighbour_weight: Tensor,
    centre_weight: Tensor,
    norm: nn.BatchNorm1d,
    negative_slope: float,
    aggregation: Aggregation,
) -> Tensor:
    if x.ndim == 2:
        edges = _activate(_edges(x, neighbours, neighbour_weight, centre_weight), norm, negative_slope)
        return _scatter(edges, neighbours[1], x.shape[0], aggregation)
    has_no_statistics = norm.training and x.shape[0] == 0
    if has_no_statistics or not _peak_can_come_first(norm, negative_slope, aggregation):
        edges = _edges(x, neighbours, neighbour_weight, centre_weight)
        return _aggregate(edges, norm, negative_slope, aggregation)
    signs = _signs(norm)
    u, v = point_product(x, signs[:, None] * neighbour_weight), point_product(x, centre_weight)
    if norm.training:
        out = _normalised_peaks(widened(u), widened(v), neighbours, norm)
    else:
        out = _normalise((signs.to(u) * _peaks(u, neighbours) + v).to(norm.weight.dtype), norm)
    return F.leaky_relu(out, negative_slope).to(product_dtype(x))


def two_unit_edge_conv(
    x: Tensor,
    neighbours: Tensor,
    neighbour_weight: Tensor,
    centre_weight: Tensor,
    norm: nn.BatchNorm1d,
    second_weight: Tensor,
    second_norm: nn.BatchNorm1d,
    negative_slope: float,
    aggregation: Aggregation,
) -> Tensor:
    hidden = _activate(_edges(x, neighbours, neighbour_weight, centre_weight), norm, negative_slope)
    if x.ndim == 2:
        edges = _activate(F.linear(hidden, second_weight), second_norm, negative_slope)
        return _scatter(edges, neighbours[1], x.shape[0], aggregation)
    if _peak_can_come_first(second_norm, negative_slope, aggregation) and not second_norm.training:
        signs = _signs(second_norm)
        peaks = F.linear(hidden, signs[:, None] * second_weight).max(dim=2).values
        return _activate(signs.to(peaks) * peaks, second_norm, negative_slope)
    return _aggregate(F.linear(hidden, second_weight), second_norm, negative_slope, aggregation)


def _edges(x: Tensor, neighbours: Tensor, neighbour_weight: Tensor, centre_weight: Tensor) -> Tensor:
    u, v = (widened(point_product(x, weight)) for weight in (neighbour_weight, centre_weight))
    if x.ndim == 2:
        return (u.index_select(0, neighbours[0]) + v.index_select(0, neighbours[1])).to(product_dtype(x))
    return (gather_rows(u, neighbours) + v[:, :, None]).to(product_dtype(x))


def _scatter(edges: Tensor, targets: Tensor, count: int, aggregation: Aggregation) -> Tensor:
    """Aggregate edges (E, D) at their targets. A vertex without edges gets zeros."""
    wide, name = widened(edges), "amax" if aggregation == "max" else aggregation
    # Not zeros, which would tie with a maximum of zero, and take a share of its gradient.
    out = wide.new_full((count, wide.shape[1]), -torch.inf if aggregation == "max" else 0)
    out = out.scatter_reduce(0, targets[:, None].expand_as(wide), wide, name, include_self=False)
    has_edges = targets.new_zeros(count, dtype=torch.bool).index_fill(0, targets, True)
    return out.where(has_edges[:, None], 0).to(edges.dtype)


def _normalised_peaks(u: Tensor, v: Tensor, neighbours: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """The maximum of a training `norm` over the edges `signs * u_j + v_i`. Autograd keeps no edge's value."""
    signs, count = _signs(norm), neighbours.numel()
    frozen_statistics(norm, count)  # which refuses a single edge
    gathered = gather_rows(u, neighbours)
    peaks = u.gather(1, neighbours.gather(2, gathered.detach().argmax(dim=2)))
    means = gathered.mean(dim=2)
    between, mean = torch.var_mean(signs * means + v, dim=(0, 1), correction=0)

    # The variance within each point's edges. By points it cancels, so that form gives only its derivatives.
    within = gathered.detach().var(dim=2, correction=0).mean(dim=(0, 1))
    targets = neighbours.flatten(1)
    degrees = torch.zeros_like(u[..., 0]).scatter_add(1, targets, torch.ones_like(targets, dtype=u.dtype))
    by_points = (degrees[..., None] / neighbours.shape[2] * u.square() - means.square()).mean(dim=(0, 1))
    variance = between + within + (by_points - by_points.detach())

    record_batch(norm, mean.to(norm.weight), (variance * count / (count - 1)).to(norm.weight))
    return (signs * peaks + v - mean) * (norm.weight * (variance + norm.eps).rsqrt()) + norm.bias


def _peaks(x: Tensor, neighbours: Tensor) -> Tensor:
    runs: Sequence[Tensor] = [neighbours]
    if is_exporting():  # a few neighbours at a time stay in cache
        size = max(1, _EXPORTED_VALUES_A_POINT // x.shape[2])
        # Not `split`, whose uneven pieces onnxscript 0.6 makes even.
        runs = [neighbours[..., start : start + size] for start in range(0, neighbours.shape[2], size)]
    return reduce(torch.maximum, (gather_rows(x, run).max(dim=2).values for run in runs))


def _peak_can_come_first(norm: nn.BatchNorm1d, negative_slope: float, aggregation: Aggregation) -> bool:
    """The norm and the activation rise with each channel times its `_signs`: one edge is enough."""
    return aggregation == "max" and negative_slope >= 0 and is_ordinary(norm)


def _signs(norm: nn.BatchNorm1d) -> Tensor:
    return torch.where(norm.weight < 0, -1, 1).to(norm.weight)


def _aggregate(
    edges: Tensor, norm: nn.BatchNorm1d, negative_slope: float, aggregation: Aggregation
) -> Tensor:
    if aggregation == "max" and negative_slope >= 0:  # in this order, autograd keeps the edges only once
        return F.leaky_relu(_normalise(edges, norm).max(dim=2).values, negative_slope)
    edges = _activate(edges, norm, negative_slope)
    if aggregation == "max":
        return edges.max(dim=2).values
    # Without a dtype, CUDA's autocast would widen the sum.
    return edges.sum(dim=2, dtype=edges.dtype) if aggregation == "sum" else edges.mean(dim=2)


def propagate(x: Tensor, graph: Adjacency, self_loops: bool) -> Tensor:
    sources, targets = graph.edge_index
    wide = widened(x)
    scales = graph.derived(degree_scales, self_loops, wide.dtype)[:, None]
    wide = scales * wide
    own = wide if self_loops else torch.zeros_like(wide)
    return (scales * own.index_add(0, targets, wide.index_select(0, sources))).to(x.dtype)


def unit(
    parts: Sequence[Tensor],
    weight: Tensor,
    norm: nn.BatchNorm1d,
    negative_slope: float,
    offsets: Tensor | None = None,
) -> Tensor:
    y = F.linear(torch.cat(list(parts), dim=-1), weight)
    if offsets is not None:
        y = (y.unflatten(0, (offsets.shape[0], -1)) + offsets[:, None]).flatten(0, 1)
    return _activate(y, norm, negative_slope)


def pool(x: Tensor, sizes: Tensor | None) -> tuple[Tensor, Tensor]:
    if sizes is None:
        return x.max(dim=-2).values, x.mean(dim=-2)
    if is_exporting():  # splitting would fix the sizes
        return _pool_by_scattering(x, sizes.to(x.device))
    largest, mean = zip(*(pool(graph, None) for graph in x.split(sizes.tolist())), strict=True)
    return torch.stack(largest), torch.stack(mean)


def _pool_by_scattering(x: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    is_first = sizes.new_zeros(x.shape[0]).scatter(0, sizes.cumsum(0) - sizes, torch.ones_like(sizes))
    graphs = (is_first.cumsum(0) - 1)[:, None].expand_as(x)
    zeros = x.new_zeros(sizes.shape[0], x.shape[1])
    largest = (zeros - torch.inf).scatter_reduce(0, graphs, x, "amax")
    return largest, zeros.scatter_add(0, graphs, x) / sizes[:, None].to(x.dtype)


def pooled_unit(
    parts: Sequence[Tensor],
    weight: Tensor,
    norm: nn.BatchNorm1d,
    negative_slope: float,
    sizes: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    if sizes is None and is_ordinary(norm) and is_exporting():
        # ONNX Runtime pools a single cloud forty times faster along the last axis.
        channels = F.leaky_relu(norm(weight @ torch.cat(list(parts), dim=2).mT), negative_slope)
        return channels.max(dim=2).values, channels.mean(dim=2)
    return pool(unit(parts, weight, norm, negative_slope), sizes)


def _activate(values: Tensor, norm: nn.BatchNorm1d, negative_slope: float) -> Tensor:
    # In place, the activation and the next product keep the same tensor for their backward passes.
    in_place = negative_slope >= 0 and is_ordinary(norm)
    return F.leaky_relu(norm(values.flatten(0, -2)), negative_slope, in_place).view_as(values)


def _normalise(values: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    return norm(values.flatten(0, -2)).view_as(values)
