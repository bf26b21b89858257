"""Scores of a classifier."""

import numpy as np
from numpy.typing import NDArray

from shapegraph.data import PreparedSet
from shapegraph.model import Model

_BATCH_SIZE = 16


def confusion_matrix(
    model: Model, prepared: PreparedSet, indices: NDArray[np.int64], resolution: int | None = None
) -> NDArray[np.int64]:
    """(classes, classes): how often the row's class was taken for the column's."""
    targets = class_indices(prepared, indices, model.classes)
    confusion = np.zeros((len(model.classes), len(model.classes)), np.int64)
    for start in range(0, len(indices), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        logits = model.logits(prepared.take(indices[batch]), resolution)
        np.add.at(confusion, (targets[batch], logits.argmax(1).numpy()), 1)
    return confusion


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
