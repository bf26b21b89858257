"""Whether a data set has classes that only size tells apart, judged without training a network.

Each class is set against the few that look most like it. Small models classify every shape of such a pair
with that shape held out: from a rough description of its form, and from that and its size.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from shapegraph.data.graphs import AREA
from shapegraph.data.inputs import PreparedShape

Table = NDArray[np.float64]

_FEWEST_SHAPES = 5
_MOST_SHAPES = 60
_RIVALS = 3
_QUANTILES = np.linspace(0.04, 0.96, 12)
_BLUR = 0.04
"""Noise on descriptions, so that a difference in sampling, which augmentation drowns, is none in form."""
_LEAST_SCALE_SPREAD = 0.02
_LEAST_FORM_ERROR = 0.2
_LEAST_FORM_MISTAKES = 4
_LEAST_GAIN = 5
"""Size must divide the error by this much."""


def classes_needing_size(classes: Mapping[str, Sequence[PreparedShape]]) -> tuple[str, str] | None:
    """Two classes that are confused by form and not with size, if any. Shapes come in an arbitrary order."""
    rng = np.random.default_rng(0)
    tables = {
        label: np.array([_describe(shape, rng) for shape in shapes[:_MOST_SHAPES]])
        for label, shapes in classes.items()
        if len(shapes) >= _FEWEST_SHAPES
    }
    labels = list(tables)
    typical = np.array([table[:, 2:].mean(0) for table in tables.values()])
    pairs = {
        (min(index, rival), max(index, rival))
        for index, form in enumerate(typical)
        for rival in np.linalg.norm(typical - form, axis=1).argsort()[: 1 + _RIVALS].tolist()
        if rival != index
    }
    for first, second in sorted(pairs):
        if _needs_size(tables[labels[first]], tables[labels[second]]):
            return labels[first], labels[second]
    return None


def _describe(shape: PreparedShape, rng: np.random.Generator) -> Table:
    """The log size; the log of what normalising divided by; and the form, whatever its pose."""
    points = shape.features[:, :3].astype(np.float64)
    weights = shape.features[:, AREA].astype(np.float64) if shape.features.shape[1] > AREA else None
    variances = np.linalg.eigvalsh(np.cov(points.T, aweights=weights, bias=True)).clip(0)
    distances = np.linalg.norm(points - np.average(points, 0, weights), axis=1)
    profile = np.quantile(distances, _QUANTILES, weights=weights, method="inverted_cdf")
    radius = np.sqrt(variances.sum())
    # Thickness counts by ratio: a sheet is not a plate, though both are nearly flat.
    form = np.concatenate([np.log(np.sqrt(variances) / radius + 0.02), profile / radius])
    return np.r_[shape.log_size, shape.log_size - np.log(radius), form + rng.normal(0, _BLUR, len(form))]


def _needs_size(first: Table, second: Table) -> bool:
    count = min(len(first), len(second))
    table = np.vstack([first[:count], second[:count]])
    sizes, scales, forms = table[:, :1], table[:, 1], table[:, 2:] - table[:, 2:].mean(0)
    if scales.std() < _LEAST_SCALE_SPREAD:  # normalised already, so size is only more form
        return False
    sides = np.repeat([-1.0, 1.0], count)
    components = np.linalg.svd(forms, full_matrices=False)[0]
    by_form = min(
        _neighbour_mistakes(forms, sides), *(_linear_mistakes(components[:, :n], sides) for n in (2, 6))
    )
    with_size = min(
        _neighbour_mistakes(sizes, sides),
        *(_linear_mistakes(np.hstack([sizes, components[:, :n]]), sides) for n in (0, 2)),
    )
    return by_form >= max(_LEAST_FORM_ERROR * len(sides), _LEAST_FORM_MISTAKES, _LEAST_GAIN * with_size)


def _neighbour_mistakes(features: Table, sides: Table) -> int:
    distances = np.linalg.norm(features[:, None] - features, axis=2)
    np.fill_diagonal(distances, np.inf)
    return int((sides[distances.argmin(1)] != sides).sum())


def _linear_mistakes(features: Table, sides: Table) -> int:
    """Of least squares with each row left out in turn, which the hat matrix gives from a single fit."""
    design = np.column_stack([np.ones(len(sides)), features])
    hat = design @ np.linalg.pinv(design)
    return int((sides * (hat @ sides - hat.diagonal() * sides) <= 0).sum())
