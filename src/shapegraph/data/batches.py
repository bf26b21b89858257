"""Batches of prepared shapes, as a network takes them."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from shapegraph.data.augmentation import Augmentation, augment
from shapegraph.data.prepared import PreparedSet
from shapegraph.data.preprocessing import network_input


def training_batch(
    prepared: PreparedSet,
    indices: Iterable[int],
    count: int,
    augmentation: Augmentation,
    rng: np.random.Generator,
) -> NDArray[np.float32]:
    """(B, count, 3): a random subset of each shape's points, augmented. Only `rng` decides which."""
    return augment(np.stack([_random_points(prepared[i], count, rng) for i in indices]), augmentation, rng)


def evaluation_batch(prepared: PreparedSet, indices: Iterable[int], count: int) -> NDArray[np.float32]:
    """(B, count, 3): the points that prediction takes from each shape."""
    return np.stack([network_input(prepared[i], count) for i in indices])


def _random_points(cloud: NDArray[np.float32], count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    if len(cloud) <= count:
        return network_input(cloud, count)
    return cloud.take(rng.choice(len(cloud), count, replace=False, shuffle=False), axis=0)
