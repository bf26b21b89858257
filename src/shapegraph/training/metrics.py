"""Scores of a classifier."""

import numpy as np
from numpy.typing import NDArray

from shapegraph.data import PreparedSet
from shapegraph.model import Model

_BATCH_SIZE = 16


def score(
    model: Model, prepared: PreparedSet, indices: NDArray[np.int64], resolution: int | None = None
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """How often each row's class was taken for each column's, and which shapes' sizes were ignored."""
    targets = class_indices(prepared, indices, model.classes)
    confusion = np.zeros((len(model.classes), len(model.classes)), np.int64)
    size_ignored = np.zeros(len(indices), bool)
    for start in range(0, len(indices), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        logits, size_ignored[batch] = model.judge(prepared.take(indices[batch]), resolution)
        np.add.at(confusion, (targets[batch], logits.argmax(1).numpy()), 1)
    return confusion, size_ignored


def class_indices(
    prepared: PreparedSet, indices: NDArray[np.int64], classes: tuple[str, ...]
) -> NDArray[np.int64]:
    position = {label: index for index, label in enumerate(classes)}
    return np.array([position[prepared.samples[index].label] for index in indices], np.int64)


def accuracy(confusion: NDArray[np.int64]) -> float:
    return float(confusion.trace() / confusion.sum())


def class_mean_accuracy(confusion: NDArray[np.int64]) -> float:
    """The mean over the classes that have any shapes."""
    counts = confusion.sum(1)
    return float(np.mean(confusion.diagonal()[counts > 0] / counts[counts > 0]))
