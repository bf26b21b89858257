"""Telling stray points, which would shrink a normalised shape, from its thin features."""

import numpy as np
from numpy.typing import NDArray

from shapegraph.geometry.normalise import Points, lengths, median_point

_STRAY_SHARE = 0.02
"""The body is the ball around all points but this share."""
_MARGIN = 1.5
"""Points within this many radii of the body are never strays."""
_STEP = 1 / 3
"""The longest link of a chain, as a share of its distance from the centre."""


def not_stray(points: Points, sample: Points) -> NDArray[np.bool_]:
    """Which points belong to the shape of which `sample` is a fair sample.

    A pole or an antenna is as far out and as sparse as strays are, but a chain of points leads to it.
    """
    centre = median_point(sample)
    radii = lengths(sample - centre)
    body = np.sort(radii)[-1 - int(_STRAY_SHARE * len(sample))] or np.inf

    def reached(candidates: Points, anchors: Points) -> NDArray[np.bool_]:
        distances = lengths(candidates - centre)
        found = distances <= _MARGIN * body
        if (far := ~found).any():
            from scipy.spatial import KDTree

            found[far] = KDTree(anchors).query(candidates[far])[0] <= _STEP * distances[far]
        return found

    attached = radii <= _MARGIN * body
    while not np.array_equal(grown := reached(sample, sample[attached]), attached):
        attached = grown
    return reached(points, sample[attached])
