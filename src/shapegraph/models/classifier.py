"""What every point-cloud classifier shares: an encoder's output, then an MLP."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import pairwise

import torch
from torch import Tensor, nn

from shapegraph import ops
from shapegraph.errors import ShapegraphError


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig:
    num_classes: int = 40
    embedding: int = 1024
    """Channels of the layer that is pooled"""
    hidden: tuple[int, ...] = (512, 256)
    """Widths of the head's layers"""
    dropout: float = 0.5

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, list):  # as JSON gives it back
                object.__setattr__(self, field.name, value := tuple(value))
            if field.type is int and not _is_count(value):
                raise ShapegraphError(f"{field.name} must be a whole number from 1 up, not {value!r}")
            if field.type == tuple[int, ...] and not (
                isinstance(value, tuple) and value and all(map(_is_count, value))
            ):
                raise ShapegraphError(f"{field.name} must list whole numbers from 1 up, not {value!r}")
        if not 0 <= self.dropout < 1:
            raise ShapegraphError(f"dropout must be at least 0 and below 1, not {self.dropout!r}")


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value >= 1


class Classifier(nn.Module):
    """Maps clouds (B, N, 3) to logits (B, num_classes)."""

    config: ClassifierConfig
    head: nn.Sequential

    def forward(self, points: Tensor) -> Tensor:
        return self._over_batch(lambda clouds: self.head(self._encode(clouds)), points)

    def embed(self, points: Tensor) -> Tensor:
        """The pooled features (B, D) that the head classifies."""
        return self._over_batch(self._encode, points)

    def _encode(self, points: Tensor) -> Tensor:
        raise NotImplementedError

    def _over_batch(self, function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
        if points.ndim != 3 or points.shape[2] != 3:
            raise ShapegraphError(f"expected clouds (batch, points, 3), not {tuple(points.shape)}")
        if torch.is_grad_enabled() or any(module.training for module in self.modules()):
            return function(points)
        return ops.independently(function, points)


def classifier_head(in_channels: int, config: ClassifierConfig, negative_slope: float) -> nn.Sequential:
    head = nn.Sequential()
    for depth, (width, next_width) in enumerate(pairwise((in_channels, *config.hidden))):
        head.append(nn.Linear(width, next_width, bias=depth > 0))  # as in the published networks
        head.append(nn.BatchNorm1d(next_width))
        head.append(nn.LeakyReLU(negative_slope))
        head.append(nn.Dropout(config.dropout))
    return head.append(nn.Linear(config.hidden[-1], config.num_classes))
