"""Setting training shapes aside for validation."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapegraphError

_DEFAULT_FRACTION = 0.1
_DEFAULT_MOST = 200


def split_validation(
    labels: Sequence[int], digests: Sequence[str], seed: int, fraction: float | None = None
) -> NDArray[np.bool_]:
    """Which shapes to validate on: a share of each class's distinct shapes, never all of them.

    By default a class gives a tenth, at most 200, and nothing if it has under five, so the result may
    be all False. Identical files stay on one side; with conflicting labels, that is the training side.
    """
    if fraction is not None and not 0 <= fraction < 1:
        raise ShapegraphError(f"the validation fraction must be at least 0 and under 1, not {fraction}")
    distinct = set(zip(labels, digests, strict=True))
    label_counts = Counter(digest for _, digest in distinct)
    classes = defaultdict(list)
    for label, digest in distinct:
        if label_counts[digest] == 1:
            classes[label].append(digest)

    chosen = set()
    for members in classes.values():
        # Drawn by content, so that renaming or adding files hardly changes the split.
        members.sort(key=lambda digest: hashlib.sha256(f"{seed} {digest}".encode()).digest())
        chosen.update(members[: _validation_count(len(members), fraction)])
    return np.array([digest in chosen for digest in digests], np.bool_)


def _validation_count(size: int, fraction: float | None) -> int:
    if fraction is None:
        return min(int(size * _DEFAULT_FRACTION + 0.5), _DEFAULT_MOST)
    return min(max(round(size * fraction), 1), size - 1) if fraction else 0
