"""Which shapes of a data folder are trained on and which are kept for validation. None of the test split."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapegraph.data import PreparedSet, find_samples, prepare_samples, split_validation
from shapegraph.errors import ShapegraphError
from shapegraph.text import counted, warn
from shapegraph.training.settings import Settings


@dataclass(frozen=True)
class Split:
    prepared: PreparedSet
    classes: tuple[str, ...]
    training: NDArray[np.int64]
    """Indices into `prepared`"""
    validation: NDArray[np.int64]

    def digests(self, indices: NDArray[np.int64]) -> frozenset[str]:
        return frozenset(self.prepared.digests[index] for index in indices)

    def to_json(self) -> dict[str, Any]:
        samples, digests = self.prepared.samples, self.prepared.digests
        return {
            side: [
                {"name": samples[i].name, "label": samples[i].label, "digest": digests[i]} for i in indices
            ]
            for side, indices in (("training", self.training), ("validation", self.validation))
        }


def make_split(settings: Settings, *, progress: bool) -> Split:
    samples = [sample for sample in find_samples(Path(settings.data)) if sample.split != "test"]
    _check_classes(settings.data, {sample.label for sample in samples if sample.split != "val"})
    has_own_validation = any(sample.split == "val" for sample in samples)
    if has_own_validation and settings.validation is not None:
        raise ShapegraphError(
            f"{settings.data} has its own val split, so the validation option does not apply"
        )

    prepared = prepare_samples(samples, settings.preprocessing, up=settings.up, progress=progress)
    for _, error in prepared.failures:
        warn(f"left out {error}")
    _warn_of_conflicts(prepared)
    # Ordered by content, so that neither file names nor the file system's order change the model.
    order = sorted(range(len(prepared)), key=lambda i: (prepared.samples[i].label, prepared.digests[i]))
    labels = [prepared.samples[i].label for i in order]
    digests = [prepared.digests[i] for i in order]
    held_out = np.array([prepared.samples[i].split == "val" for i in order], bool)

    classes = {label for label, held in zip(labels, held_out, strict=True) if not held}
    _check_classes(settings.data, classes)
    for label in sorted({sample.label for sample in samples} - classes):
        warn(f"left out the class {label}: it has no usable training shape")
    if not has_own_validation:
        targets = np.unique(labels, return_inverse=True)[1].tolist()
        held_out = split_validation(targets, digests, settings.seed, settings.validation)

    trained = {digest for digest, held in zip(digests, held_out, strict=True) if not held}
    is_copy = held_out & np.array([digest in trained for digest in digests])
    if is_copy.any():
        warn(f"left out {counted(int(is_copy.sum()), 'validation shape')} identical to training shapes")
    validates = held_out & ~is_copy & np.array([label in classes for label in labels])
    indices = np.array(order, np.int64)
    return Split(prepared, tuple(sorted(classes)), indices[~held_out], indices[validates])


def describe_change(stored: dict[str, Any], current: dict[str, Any]) -> str | None:
    """Name a file by which two results of `Split.to_json` differ. Renaming a file is no change."""
    # One new file can move others across the split, so look first at both sides together.
    for sides in (("training", "validation"), ("training",)):
        before, after = ([entry for side in sides for entry in split[side]] for split in (stored, current))
        for entries, others, change in ((after, before, "is new or changed"), (before, after, "is missing")):
            known = Counter((entry["label"], entry["digest"]) for entry in others)
            for entry in entries:
                known[entry["label"], entry["digest"]] -= 1
                if known[entry["label"], entry["digest"]] < 0:
                    return f"{entry['name']} {change}"
    return None


def _warn_of_conflicts(prepared: PreparedSet) -> None:
    """Only the user can tell which class is right."""
    names: dict[str, dict[str, str]] = defaultdict(dict)
    for sample, digest in zip(prepared.samples, prepared.digests, strict=True):
        names[digest][sample.label] = sample.name
    if conflicts := [by_class for by_class in names.values() if len(by_class) > 1]:
        warn(
            f"found {counted(len(conflicts), 'shape')} in more than one class, such as "
            f"{' and '.join(conflicts[0].values())}; shapegraph inspect lists them"
        )


def _check_classes(data: str, classes: set[str]) -> None:
    if len(classes) < 2:
        found = f"only one ({next(iter(classes))})" if classes else "none"
        raise ShapegraphError(
            f"training needs two classes with usable training shapes, and {data} has {found}"
        )
