"""What every classifier shares: an encoder's output, then an MLP that may also see the shape's size."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Literal, get_args, get_origin

import torch
from torch import Tensor, nn

from shapegraph import ops
from shapegraph.checks import check_choice, check_whole
from shapegraph.errors import ShapegraphError
from shapegraph.models.size import SizeEncoder


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig:
    num_classes: int = 40
    hidden: tuple[int, ...] = (512, 256)
    """Widths of the head's layers"""
    dropout: float = 0.5
    size_input: bool = False
    """Whether `forward` takes the shapes' original sizes"""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, list):  # as JSON gives it back
                object.__setattr__(self, field.name, value := tuple(value))
            _check_option(field.name, field.type, value)
        if not (isinstance(self.dropout, int | float) and 0 <= self.dropout < 1):
            raise ShapegraphError(f"dropout must be at least 0 and below 1, not {self.dropout!r}")


def _check_option(name: str, kind: object, value: object) -> None:
    if kind is int or (kind == int | None and value is not None):
        check_whole(name, value, least=1)
    elif kind == tuple[int, ...]:
        if not (isinstance(value, tuple) and value):
            raise ShapegraphError(f"{name} must list whole numbers of at least 1, not {value!r}")
        for width in value:
            check_whole(f"each of {name}", width, least=1)
    elif kind is bool and not isinstance(value, bool):
        raise ShapegraphError(f"{name} must be true or false, not {value!r}")
    elif get_origin(kind) is Literal:
        check_choice(name, value, get_args(kind))


class Classifier(nn.Module):
    """Maps a batch of shapes to logits (B, num_classes); `embed` stops before the `head`.

    With `config.size_input`, `forward` also takes `size` (B,), each shape's standardised log size. Where that
    is NaN or not given, the logits are those of the shape alone, `head(embed(...))`.
    """

    embed: Callable[..., Tensor]

    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__()
        self.config = config
        self.predicts_one_by_one = True
        """Keeps a shape's logits bit-identical in any batch. Small shapes go faster without it."""

    def _add_head(self, in_channels: int, negative_slope: float) -> None:
        config, self.head = self.config, nn.Sequential()
        for depth, (width, next_width) in enumerate(pairwise((in_channels, *config.hidden))):
            self.head.append(nn.Linear(width, next_width, bias=depth > 0))  # as in the published networks
            self.head.append(nn.BatchNorm1d(next_width))
            self.head.append(nn.LeakyReLU(negative_slope))
            self.head.append(nn.Dropout(config.dropout))
        self.head.append(nn.Linear(config.hidden[-1], config.num_classes))
        self.size_encoder = SizeEncoder(config.hidden[0]) if config.size_input else None

    def _classify(self, embedding: Tensor, size: Tensor | None) -> Tensor:
        if size is None:
            return self._over_batch(self.head, embedding)
        if self.size_encoder is None:
            raise ShapegraphError("this network takes no size; create it with size_input=True")
        if size.shape != embedding.shape[:1]:
            raise ShapegraphError(f"expected one size a shape, ({len(embedding)},), not {tuple(size.shape)}")
        return self._over_batch(self._head_with_size, embedding, size)

    def _head_with_size(self, embedding: Tensor, size: Tensor) -> Tensor:
        assert self.size_encoder is not None
        linear, norm, *rest = self.head
        # After the norm, whose statistics then do not depend on how many sizes are known.
        x = norm(linear(embedding)) + self.size_encoder(size)
        for layer in rest:
            x = layer(x)
        return x

    def _over_batch(self, function: Callable[..., Tensor], *batches: Tensor) -> Tensor:
        if len(batches[0]) > 1 and self._goes_one_by_one():
            return ops.independently(function, *batches)
        return function(*batches)

    def _goes_one_by_one(self) -> bool:
        if not self.predicts_one_by_one or torch.is_grad_enabled():
            return False
        return not any(module.training for module in self.modules())


class CloudClassifier(Classifier):
    """A classifier of clouds (B, N, 3)."""

    def forward(self, points: Tensor, *, size: Tensor | None = None) -> Tensor:
        return self._classify(self.embed(points), size)

    def embed(self, points: Tensor) -> Tensor:
        """The pooled features (B, D) that the head classifies."""
        if points.ndim != 3 or points.shape[2] != 3:
            raise ShapegraphError(f"expected clouds (batch, points, 3), not {tuple(points.shape)}")
        return self._over_batch(self._encode, points)

    def _encode(self, points: Tensor) -> Tensor:
        raise NotImplementedError
