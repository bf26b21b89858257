"""The definition of each operation in plain torch, for any device and dtype. See `dispatch` for arguments."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Aggregation = Literal["max", "sum", "mean"]

_DISTANCES_PER_TILE = 1 << 22


def knn(x: Tensor, k: int) -> Tensor:
    batch, points, _ = x.shape
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    # Scaling by a power of two is exact, and keeps the squares in range.
    largest = x.abs().amax(dim=(1, 2), keepdim=True).clamp(min=torch.finfo(x.dtype).tiny)
    x = x * torch.exp2(-largest.log2().floor())
    everyone = torch.arange(points, device=x.device)
    tiles = []
    for queries in everyone.split(max(1, _DISTANCES_PER_TILE // max(1, batch * points))):
        # The matrix-product form loses the digits that tell close neighbours apart.
        distances = torch.cdist(x[:, queries], x, compute_mode="donot_use_mm_for_euclid_dist")
        tiles.append(_smallest(distances.masked_fill(queries[:, None] == everyone, -1), k))
    return torch.cat(tiles, dim=1)


def _smallest(values: Tensor, k: int) -> Tensor:
    """`topk` with ties broken by index."""
    count = values.shape[-1]
    limit = values.topk(k, largest=False).values[..., -1:]
    index = torch.arange(count, device=values.device)
    priority = torch.where(values < limit, index - count, torch.where(values == limit, index, count))
    chosen = priority.topk(k, largest=False).indices
    return chosen.gather(-1, values.gather(-1, chosen).argsort(dim=-1, stable=True))


def edge_conv(
    x: Tensor,
    neighbours: Tensor,
    neighbour_weight: Tensor,
    centre_weight: Tensor,
    norm: nn.BatchNorm1d,
    negative_slope: float,
    aggregation: Aggregation,
) -> Tensor:
    cloud = torch.arange(x.shape[0], device=x.device)[:, None, None]
    edges = F.linear(x, neighbour_weight)[cloud, neighbours] + F.linear(x, centre_weight)[:, :, None]
    edges = _activate(edges, norm, negative_slope)
    if aggregation == "max":
        return edges.max(dim=2).values
    return edges.sum(dim=2) if aggregation == "sum" else edges.mean(dim=2)


def pooled_unit(
    parts: Sequence[Tensor], weight: Tensor, norm: nn.BatchNorm1d, negative_slope: float
) -> tuple[Tensor, Tensor]:
    features = _activate(F.linear(torch.cat(list(parts), dim=2), weight), norm, negative_slope)
    return features.max(dim=1).values, features.mean(dim=1)


def _activate(values: Tensor, norm: nn.BatchNorm1d, negative_slope: float) -> Tensor:
    return F.leaky_relu(norm(values.flatten(0, -2)), negative_slope).view_as(values)
