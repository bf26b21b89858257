"""Whether a run takes each shape's original size as an input."""

import numpy as np

from shapegraph.data import PreparedShape, SizeScale, classes_needing_size
from shapegraph.training.metrics import class_indices
from shapegraph.training.settings import Size
from shapegraph.training.split import Split


def decide_size(option: Size, split: Split) -> tuple[SizeScale | None, str | None]:
    """The trained sizes and the reason to use them, or None for both."""
    if option == "always":
        reason = "as asked"
    elif option == "auto" and (pair := classes_needing_size(_distinct_shapes(split))):
        reason = f"since it tells {pair[0]} from {pair[1]} and shape alone does not"
    else:
        return None, None
    log_sizes = np.array([shape.log_size for shape in split.prepared.take(split.training)])
    return SizeScale.fit(log_sizes, class_indices(split.prepared, split.training, split.classes)), reason


def _distinct_shapes(split: Split) -> dict[str, list[PreparedShape]]:
    """By class. A validation split may hold one shape a class, so training shapes take turns beside it."""
    prepared = split.prepared
    classes: dict[str, dict[str, PreparedShape]] = {label: {} for label in split.classes}
    for index in (*split.validation, *split.training):
        classes[prepared.samples[index].label][prepared.digests[index]] = prepared.shapes[index]
    return {label: list(shapes.values()) for label, shapes in classes.items()}
