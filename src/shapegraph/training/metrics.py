"""Scores of a classifier."""

import numpy as np
import torch
from numpy.typing import NDArray

from shapegraph.data import PreparedSet, evaluation_batch
from shapegraph.model import predicting

_BATCH_SIZE = 16


def confusion_matrix(
    network: torch.nn.Module,
    prepared: PreparedSet,
    indices: NDArray[np.int64],
    classes: tuple[str, ...],
    points: int,
) -> NDArray[np.int64]:
    """(classes, classes): how often the row's class was taken for the column's."""
    targets = class_indices(prepared, indices, classes)
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    with predicting(network):
        for start in range(0, len(indices), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            clouds = torch.from_numpy(evaluation_batch(prepared, indices[batch], points))
            logits = network(clouds.to(next(network.parameters())))
            np.add.at(confusion, (targets[batch], logits.argmax(1).cpu().numpy()), 1)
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
