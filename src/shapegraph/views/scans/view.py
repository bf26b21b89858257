"""What the views of scans share: their unit, their channels, and the points that they leave out."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from shapegraph.data import PreparedShape
from shapegraph.errors import ShapeError
from shapegraph.geometry.normalise import Points, median_point, turn_upright
from shapegraph.geometry.shape import NO_LABEL, Shape
from shapegraph.text import warn
from shapegraph.views.channels import Channel, Labelled, channel_count, point_channels
from shapegraph.views.recipe import Recipe
from shapegraph.views.view import Scorer

_POINTS_STUDIED = 10_000
_PAINTED_SHARE = 0.8
"""Under 1, since labels get corrected after they were painted."""


@dataclass(frozen=True)
class Scans(Labelled):
    sees_whole_shapes = False
    usual_inputs: ClassVar[tuple[Channel, ...]] = ("color",)
    """Those that are used by default, if all the training scans have them"""

    is_metric: bool = field(default=False, kw_only=True)
    """Whether training knew the scans' unit from their files, and so worked in metres"""

    @classmethod
    def create(cls, options: dict[str, Any], network: dict[str, Any], recipe: Recipe, pose: str) -> Self:
        return super().create({"inputs": None} | options, network, recipe, pose)

    @property
    def cache_name(self) -> str:
        return "-".join(["scan", self.kind, *(("any",) if self.inputs is None else self.inputs)])

    def _prepare(self, shape: Shape) -> PreparedShape:
        """Each coordinate is the sum of two float32, which keeps a map's digits."""
        stored = {"color": shape.colors, "intensity": shape.intensity, "returns": shape.returns}
        varied = [
            name for name, values in stored.items() if values is not None and (values != values[0]).any()
        ]
        inputs = (
            [name for name in self.usual_inputs if name in varied] if self.inputs is None else self.inputs
        )
        rows = slice(None) if shape.excluded is None else ~shape.excluded
        points, channels = shape.points[rows], self._channels(shape, inputs)[rows]
        if not len(points):
            raise ShapeError("has only noise and withheld points")
        points = turn_upright(points - median_point(points), shape.up) * (shape.scan_units or (1,))[0]
        if not points.any():
            raise ShapeError("has no extent: all its points coincide")
        rounded = points.astype(np.float32)
        return PreparedShape(
            np.concatenate([rounded, points - rounded, channels], axis=1, dtype=np.float32),
            labels=None if shape.labels is None else shape.labels[rows],
            arrays={
                "is_metric": np.array(shape.scan_units is not None),
                "has_input": np.array([name in inputs for name in self.usual_inputs]),
            },
        )

    def _channels(
        self, shape: Shape, inputs: Collection[Channel], rows: NDArray[np.int64] | None = None
    ) -> NDArray[np.float32]:
        return point_channels(shape, inputs, rows)

    def fitted(self, training: Sequence[PreparedShape], validation: Sequence[PreparedShape]) -> Self:
        inputs = self.inputs
        if inputs is None:
            is_shared = np.all([shape.arrays["has_input"] for shape in (*training, *validation)], axis=0)
            inputs = tuple(compress(self.usual_inputs, is_shared))
            if "color" in inputs and any(map(_is_painted_by_label, training)):
                warn("colour is no input, since it seems painted on by label; --inputs color uses it anyway")
                inputs = inputs[1:]
        is_metric = self.is_metric or any(shape.arrays["is_metric"] for shape in training)
        return replace(self, inputs=inputs, is_metric=is_metric)

    def _chosen_channels(self, shape: PreparedShape) -> NDArray[np.float32]:
        """A scan that was prepared before the inputs were chosen may have further ones."""
        channels, inputs = shape.features[:, 6:], self.inputs or ()
        if channels.shape[1] == channel_count(inputs):
            return channels
        names = compress(self.usual_inputs, shape.arrays["has_input"])
        return channels[:, [name in inputs for name in names for _ in range(channel_count([name]))]]

    def label(self, shape: Shape, score: Scorer, *, progress: bool = False) -> NDArray[np.intp]:
        return self.label_first(len(shape.points), shape, score, (), progress=progress)[0].astype(np.intp)

    def label_first(
        self, count: int, shape: Shape, score: Scorer, measures: Collection[str], *, progress: bool = False
    ) -> tuple[NDArray[np.integer], dict[str, NDArray[np.float32]]]:
        among = np.ones(len(shape.points), np.bool_) if shape.excluded is None else ~shape.excluded
        columns, found = np.zeros(count, np.uint8), {m: np.full(count, np.nan, np.float32) for m in measures}
        if among[:count].any():
            points = shape.points if shape.up == "z" else turn_upright(shape.points, shape.up)
            channels = partial(self._channels, shape, self.inputs or ())
            scan = Scan(points, channels, among, self._unit_of(shape, points), shape.scan_units is not None)
            self._label(scan, score, columns, found, progress)
        return columns, found

    def halo(self, shape: Shape) -> NDArray[np.float64]:
        units = np.array(shape.scan_units or (1, 1, 1))
        return self._halo / (units[:2] if self.is_metric else units[:2] / units[2])

    def _unit_of(self, shape: Shape, points: Points) -> float:
        """A model that never learned its unit was trained in metres, or else in that of the user's files."""
        unit = (shape.scan_units or (1.0,))[0]
        if self.is_metric or unit == 1:
            return unit
        from shapegraph.views.pyramids.scale import measure

        ratio = measure([points]).spacing / self._usual_spacing
        return unit if ratio and abs(np.log(ratio * unit)) < abs(np.log(ratio)) else 1.0

    @property
    @abstractmethod
    def _halo(self) -> float:
        """How far around a point its label depends on others, in the model's unit."""

    @property
    @abstractmethod
    def _usual_spacing(self) -> float:
        """As `Scale` has it, of the training scans."""

    @abstractmethod
    def _label(
        self,
        scan: "Scan",
        score: Scorer,
        columns: NDArray[np.uint8],
        measures: dict[str, NDArray[np.float32]],
        progress: bool,
    ) -> None:
        """Fill in the columns and measures, which are for the first points alone."""


@dataclass(frozen=True, eq=False)
class Scan:
    points: Points
    """(N, 3) Z up"""
    channels: Callable[[NDArray[np.int64]], NDArray[np.float32]]
    """Gives those of some rows. All at once would take as much memory as the points"""
    among: NDArray[np.bool_]
    """(N,) marks those that the network may see"""
    unit: float
    """That of the points, in the model's"""
    states_unit: bool


def coordinates(shape: PreparedShape) -> Points:
    return np.add(shape.features[:, :3], shape.features[:, 3:6], dtype=np.float64)


def _is_painted_by_label(shape: PreparedShape) -> bool:
    """Whether most points have exactly their label's commonest colour, and those colours differ."""
    assert shape.labels is not None
    known = np.flatnonzero(shape.labels != NO_LABEL)
    known = known[:: len(known) // _POINTS_STUDIED + 1]
    rows = np.column_stack([shape.labels[known], shape.features[known, 6:9]])
    pairs, counts = np.unique(rows, axis=0, return_counts=True)
    order = np.argsort(-counts)
    commonest = order[np.unique(pairs[order, 0], return_index=True)[1]]
    differ = len(np.unique(pairs[commonest, 1:], axis=0)) > 1
    return differ and bool(counts[commonest].sum() > _PAINTED_SHARE * len(rows))
