"""Whole objects as a segmenter sees them: even subsets of one stored cloud in the unit sphere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from shapegraph.checks import Axis, check_choice, check_whole
from shapegraph.data import PreparedShape
from shapegraph.errors import ShapeError
from shapegraph.geometry.chunks import map_rows
from shapegraph.geometry.cleaning import distinct_points
from shapegraph.geometry.normalise import Points, lengths, turn_back, turn_upright
from shapegraph.geometry.ordering import spatial_order, stratified
from shapegraph.geometry.scaling import near_unit_scale
from shapegraph.geometry.shape import Shape
from shapegraph.geometry.strays import not_stray
from shapegraph.geometry.surface import sample_surface_with_corners
from shapegraph.views.augmentation import Augmentation
from shapegraph.views.channels import (
    Channel,
    LabelledClouds,
    augment_cloud,
    point_channels,
    surface_channels,
)
from shapegraph.views.clouds.view import sample_in_file
from shapegraph.views.recipe import PAPER, SEGMENTER, Recipe, segmenter_fine_tuning
from shapegraph.views.view import Batch, Scorer

_LEAST_STORED = 4096
_FEWEST_FITTED = 128
_STEPS_PER_RADIUS = 2**16
"""Coordinates are rounded to these, so that the digits lost at map coordinates seldom reach the network."""
_NEIGHBOURS = 3
_MOST_SMOOTHED = 64

# ShapeNetPart's shapes all face the same way.
_FAST = Recipe(
    learning_rate=0.008,
    epochs=20,
    step_limits=None,
    point_stages=((256, 0.6), (512, 0.3)),
    label_smoothing=0,
    class_balance=0,
    augmentation=Augmentation(turn="none", stretch=(0.85, 1.15)),
)

PART_RECIPES = {
    "default": SEGMENTER,
    "fine-tune": segmenter_fine_tuning(SEGMENTER),
    "fast": _FAST,
    # For the bundled model, which meets shapes that face along any axis.
    "long": replace(
        _FAST,
        epochs=50,
        points=512,
        point_stages=((256, 0.6),),
        augmentation=replace(_FAST.augmentation, turn="quarter", mirror=True),
    ),
    "paper": replace(PAPER, epochs=200, points=2048),
}


class _Stored(NamedTuple):
    features: NDArray[np.float32]
    rows: NDArray[np.intp]
    """For each stored point, the shape's point that it is, or its triangle's nearest corner"""
    positions: Points
    """All of the shape's own points, moved and scaled like the stored ones"""


@dataclass(frozen=True)
class PartLabelling(LabelledClouds):
    """A cloud is coordinates, Z up, and then the channels of `inputs`."""

    kind = "objects"
    recipes = PART_RECIPES
    options = ("points", "inputs", "network_up", "smoothing")

    inputs: tuple[Channel, ...] = ()
    network_up: Axis = "z"
    """The axis that points up in the network's input: y for the published networks"""
    smoothing: int = 1
    """Prediction averages each stored point's probabilities over this many of the nearest, itself included"""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("smoothing", self.smoothing, 1, _MOST_SMOOTHED)
        check_choice("network_up", self.network_up, get_args(Axis))

    def inherited(self) -> dict[str, Any]:
        """Not the smoothing, which suits the borders of the old shapes."""
        return {"points": self.points, "inputs": self.inputs, "network_up": self.network_up}

    @property
    def stored_points(self) -> int:
        """At most. Prediction runs the network until it has seen them all."""
        return max(_LEAST_STORED, 2 * self.points)

    @property
    def cache_name(self) -> str:
        return "-".join([f"{self.stored_points}-labelled-points", *self.inputs])

    def _prepare(self, shape: Shape) -> PreparedShape:
        features, rows, _ = self._store(shape)
        return PreparedShape(features, labels=None if shape.labels is None else shape.labels[rows])

    def fitted(self, training: Sequence[PreparedShape], validation: Sequence[PreparedShape]) -> Self:
        """Clouds that are all small would only be filled up with repeats, which crowd out neighbours."""
        if self.stored_points > _LEAST_STORED:
            return self
        largest = max(len(shape.features) for shape in training)
        return replace(self, points=min(self.points, max(largest, _FEWEST_FITTED)))

    def example(
        self, shape: PreparedShape, resolution: int, augmentation: Augmentation, rng: np.random.Generator
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        assert shape.labels is not None
        rows = stratified(len(shape.features), resolution, rng)
        cloud = augment_cloud(shape.features.take(rows, axis=0), self.inputs, augmentation, rng)
        return turn_back(cloud, self.network_up), shape.labels.take(rows)

    def batch(self, shapes: Sequence[PreparedShape], resolution: int | None = None) -> Batch:
        """What the network sees of each shape in the first pass of a prediction."""
        clouds = [s.features.take(stratified(len(s.features), self.points, 0), axis=0) for s in shapes]
        return (turn_back(np.stack(clouds), self.network_up),)

    def seen_points(self, shape: Shape, source: str) -> tuple[NDArray[np.float32], NDArray[np.intp], Points]:
        # With its row as each point's label, the prepared shape tells which points it kept.
        prepared = self.prepare(replace(shape, labels=np.arange(len(shape.points))), source)
        stored, places = prepared.features[:, :3], shape.points[prepared.labels]
        if len(shape.faces):  # the same sample of a mesh as a classifier's, in another order
            sample = sample_in_file(shape, self.stored_points)
            centre = sample.mean(axis=0)
            places = centre + stored @ turn_upright(np.eye(3), shape.up).T * lengths(sample - centre).max()
        return self.batch([prepared])[0][0], stratified(len(stored), self.points, 0), places

    def label(self, shape: Shape, score: Scorer, *, progress: bool = False) -> NDArray[np.intp]:
        features, rows, positions = self._store(shape)
        probabilities = self._smoothed(self._score_all(turn_back(features, self.network_up), score), features)
        if not len(shape.faces) and len(rows) == len(positions):
            labels = np.empty_like(rows)
            labels[rows] = probabilities.argmax(1)
            return labels
        from scipy.spatial import KDTree

        tree, ranks = KDTree(features[:, :3]), range(1, min(_NEIGHBOURS, len(features)) + 1)

        def nearest_label(points: Points) -> NDArray[np.intp]:
            chosen, kinds = distinct_points(points)  # STL repeats a vertex for each of its triangles
            distances, neighbours = tree.query(points.take(chosen, axis=0), k=ranks)
            return np.einsum("nk,nkc->nc", _closeness(distances), probabilities[neighbours]).argmax(1)[kinds]

        labels = map_rows(nearest_label, positions)
        if len(shape.faces):
            # The nearest samples may lie on a part that only touches the vertex; its own triangles' do not.
            vertices, owners = np.unique(rows, return_inverse=True)
            sums = np.zeros((len(vertices), probabilities.shape[1]))
            np.add.at(
                sums, owners, probabilities * _closeness(lengths(features[:, :3] - positions[rows]))[:, None]
            )
            labels[vertices] = sums.argmax(1)
        return labels

    def _score_all(self, features: NDArray[np.float32], score: Scorer) -> NDArray[np.float32]:
        """Each point's mean probabilities over the passes that hold it."""
        passes = [
            stratified(len(features), self.points, number)
            for number in range(math.ceil(len(features) / self.points))
        ]
        scores = [score(features.take(rows, axis=0)) for rows in passes]
        sums = np.zeros((len(features), scores[0].shape[1]), np.float32)
        for rows, probabilities in zip(passes, scores, strict=True):
            sums[rows] += probabilities
        return sums / sums.sum(axis=1, keepdims=True)

    def _smoothed(
        self, probabilities: NDArray[np.float32], features: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Neighbours mostly come from different passes, so their mean evens out the luck of each."""
        if self.smoothing == 1:
            return probabilities
        from scipy.spatial import KDTree

        # Colours and normals count as distance, which keeps the borders that they mark.
        _, nearest = KDTree(features).query(features, range(1, min(self.smoothing, len(features)) + 1))
        return probabilities[nearest].mean(axis=1)

    def _store(self, shape: Shape) -> _Stored:
        points = np.ascontiguousarray(turn_upright(near_unit_scale(shape.points), shape.up))
        if len(shape.faces):
            cloud, corners, weights = sample_surface_with_corners(points, shape.faces, self.stored_points)
            channels = surface_channels(shape, self.inputs, corners, weights)
            chosen = self._choose(cloud, channels)
            rows = corners[chosen, weights[chosen].argmax(1)]
        else:
            cloud, channels = points, point_channels(shape, self.inputs)
            rows = chosen = self._choose(cloud, channels)
        cloud = cloud.take(chosen, axis=0)
        # Subtracting one of the points first is exact for a small shape far from the origin.
        first, offsets = cloud[0], cloud - cloud[0]
        centre = np.einsum("nc->c", offsets) / len(offsets)
        radius = lengths(offsets - centre).max()
        if radius == 0:
            raise ShapeError("has no extent: all its points coincide")

        def placed(offsets: Points) -> Points:
            return np.rint((offsets - centre) * (_STEPS_PER_RADIUS / radius)) / _STEPS_PER_RADIUS

        features = np.concatenate([placed(offsets), channels[chosen]], axis=1, dtype=np.float32)
        return _Stored(features, rows, map_rows(lambda part: placed(part - first), points))

    def _choose(self, points: Points, channels: NDArray[np.float32]) -> NDArray[np.intp]:
        """The rows to store, in spatial order: distinct, no strays, and evenly thinned."""
        rows = _distinct_in_order(points, channels)
        sample = points.take(self._thinned(rows), axis=0)
        if not (is_kept := not_stray(points, sample)).all():
            # Strays widen the box that the order is laid over.
            rows = np.flatnonzero(is_kept)[_distinct_in_order(points[is_kept], channels[is_kept])]
        return self._thinned(rows)

    def _thinned(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        return rows[stratified(len(rows), self.stored_points, 0)] if len(rows) > self.stored_points else rows


def _closeness(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """So steep that a stored point keeps its own label."""
    return 1 / (distances + 1e-12) ** 2


def _distinct_in_order(points: Points, channels: NDArray[np.float32]) -> NDArray[np.intp]:
    order = spatial_order(points, channels)
    x, y, z = points.take(order, axis=0).T
    return order[np.append(True, (x[1:] != x[:-1]) | (y[1:] != y[:-1]) | (z[1:] != z[:-1]))]
