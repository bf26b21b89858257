"""Scans of any extent as pyramids of voxels: crops in training, and large blocks to label.

The geometry is imported late, since Numba takes a while to load.
"""

import math
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from shapegraph.checks import check_number, check_whole
from shapegraph.data import PreparedShape
from shapegraph.data.progress import with_progress
from shapegraph.errors import ShapegraphError
from shapegraph.geometry.shape import Shape
from shapegraph.text import warn
from shapegraph.views.augmentation import Augmentation
from shapegraph.views.channels import Channel, channel_count
from shapegraph.views.recipe import Recipe, segmenter_fine_tuning
from shapegraph.views.scans.view import Scan, Scans, coordinates
from shapegraph.views.view import Batch, Input, Scorer

if TYPE_CHECKING:
    from shapegraph.views.pyramids.pyramid import Pyramid

_PASSES = 3
"""An epoch's crops hold the labelled points this often. Crops overlap, so fewer would miss many."""
_ODD_RATIO, _ABSURD_RATIO = 1.8, 10
_GLANCE_POINTS = 512
"""Probes this small tell the spacing, which clears most scans. Heights take wider ones."""
_PLANES = 3
_MEDIAN_SAMPLE = 200_000

_DEFAULT = Recipe(
    learning_rate=0.012,
    warmup=0.05,
    muon_rows=128,
    batch_size=20,
    epochs=36,
    step_limits=(600, 10_000),
    points=1000,
    point_stages=(),
    label_smoothing=0,
    class_balance=0,
    rare_label_weight=0.15,
    overlap_loss=1,
    body_rate=0.6,
    augmentation=Augmentation(mirror=True, stretch=(0.85, 1.15)),
)
PYRAMID_RECIPES = {
    "default": _DEFAULT,
    "fast": replace(_DEFAULT, epochs=7, step_limits=(200, 1000)),
    "fine-tune": segmenter_fine_tuning(_DEFAULT),
}


@dataclass(frozen=True)
class Pyramids(Scans):
    """A batch is `Pyramid.arrays`, and the logits have a row for each of its points."""

    kind = "pyramids"
    recipes = PYRAMID_RECIPES
    options = ("points", "inputs", "voxel", "k", "planes")
    decides = ("in_channels",)
    measures = ("confidence", "height_above_ground")
    usual_inputs = ("color", "intensity", "returns")
    has_fixed_size = False

    points: int = 1000
    """In a training crop"""
    voxel: float | None = None
    """The width of the finest, in metres or else the scans' unit. `fitted` chooses it unless it is given"""
    k: int = 10
    levels: int = 5
    planes: int = 0
    """On this many of the finest levels, the plane through each voxel's neighbours is an input"""
    scale: tuple[float, float] | None = None
    """The `Scale` of the training scans"""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("levels", self.levels, 1)
        check_whole("planes", self.planes, 0, self.levels)
        check_whole("k", self.k, 2)
        check_number("k", self.k, 32)
        if self.voxel is not None:
            check_number("voxel", self.voxel)
            if self.voxel == 0:
                raise ShapegraphError("voxel must be above 0")

    @classmethod
    def create(cls, options: dict[str, Any], network: dict[str, Any], recipe: Recipe, pose: str) -> Self:
        if pose == "any":
            raise ShapegraphError("scans need their up axis, so their pose cannot be any")
        levels = len(network.get("widths", [0] * 5))
        options = {"planes": min(_PLANES, levels)} | options | {"levels": levels}
        return super().create(options, network, recipe, pose)

    def inherited(self) -> dict[str, Any]:
        """The network works in voxels and knows its inputs by name, so the new scans decide both."""
        return {"k": self.k, "planes": self.planes}

    def network_options(self) -> dict[str, Any]:
        return {"in_channels": len(self.input_names())}

    def input_names(self) -> list[str]:
        from shapegraph.views.pyramids.pyramid import feature_names

        channels = [f"{name} {place}" for name in self.inputs or () for place in range(channel_count([name]))]
        return feature_names(channels, self.planes)

    def describe(self) -> str:
        return " ".join([f"in voxels of {self.voxel:g}{' m' * self.is_metric}", super().describe()]).strip()

    def fitted(self, training: Sequence[PreparedShape], validation: Sequence[PreparedShape]) -> Self:
        from shapegraph.views.pyramids.scale import measure

        scale = measure([shape.features[:, :3] for shape in training])
        if not scale.spacing:
            raise ShapegraphError("the scans' points are nearly all in one place, so no voxel suits them")
        fitted = super().fitted(training, validation)
        return replace(fitted, voxel=self.voxel or scale.voxel, scale=(scale.spacing, scale.height))

    def _channels(
        self, shape: Shape, inputs: Collection[Channel], rows: NDArray[np.int64] | None = None
    ) -> NDArray[np.float32]:
        """Intensity is relative to the scan's median, since each sensor has its own scale.

        Without intensity or returns, those channels are zero. Training crops prepare the network for that.
        """
        ones = np.broadcast_to(np.uint8(1), (len(shape.points), 2))
        wanted: dict[str, Any] = {"intensity": ones[:, 0], "returns": ones}
        for name, filler in wanted.items():
            if name in inputs and ((values := getattr(shape, name)) is None or not values.any()):
                shape = replace(shape, **{name: filler})
        channels = super()._channels(shape, inputs, rows)
        if "intensity" in inputs:
            sample = np.arange(0, len(ones), len(ones) // _MEDIAN_SAMPLE + 1)
            column = channels[:, channel_count([c for c in inputs if c in ("color", "normals")])]
            column[:] = 4 * (column - np.median(super()._channels(shape, ["intensity"], sample)))
        return channels

    def opened(self, shape: PreparedShape) -> tuple[PreparedShape, int]:
        from shapegraph.views.pyramids.crops import TrainingScan

        assert shape.labels is not None
        channels = self._chosen_channels(shape)
        scan = TrainingScan(coordinates(shape), channels, shape.labels, self._voxel, self.inputs or ())
        return scan, math.ceil(_PASSES * len(scan) / self.points)

    def labelled_batch(
        self,
        shapes: Sequence[PreparedShape],
        resolution: int,
        augmentation: Augmentation,
        rng: np.random.Generator,
    ) -> tuple[Batch, NDArray[np.int64]]:
        from shapegraph.views.pyramids.crops import TrainingScan
        from shapegraph.views.pyramids.pyramid import join

        crops = [s.crop(resolution, augmentation, rng) for s in shapes if isinstance(s, TrainingScan)]
        pyramids = [self._pyramid(crop.points, crop.codes, crop.values) for crop in crops]
        return join(pyramids).arrays, np.concatenate([crop.labels for crop in crops])

    def _pyramid(
        self,
        points: NDArray[np.float32],
        codes: NDArray[np.int64],
        values: NDArray[np.float32],
        is_wanted: NDArray[np.bool_] | None = None,
    ) -> "Pyramid":
        from shapegraph.views.pyramids.pyramid import build_pyramid

        return build_pyramid(points, codes, values, self.levels, self.k, self.planes, is_wanted)

    def drawn(self, batch: Batch) -> Shape:
        from shapegraph.views.pyramids.pyramid import Pyramid

        pyramid = Pyramid.from_arrays(batch)
        spread = np.random.default_rng(0).uniform(-0.5, 0.5, (len(pyramid.point_features), 3)) * (1, 1, 0)
        return Shape(pyramid.positions[0][pyramid.parents[0]] + spread)

    def export_inputs(
        self, network: dict[str, Any], count: int, points: int, rng: np.random.Generator
    ) -> dict[str, Input]:
        raise ShapegraphError("scan-net cannot be exported: its voxels are built outside the network")

    def _label(
        self,
        scan: Scan,
        score: Scorer,
        columns: NDArray[np.uint8],
        measures: dict[str, NDArray[np.float32]],
        progress: bool,
    ) -> None:
        from shapegraph.views.pyramids.blocks import Cells
        from shapegraph.views.pyramids.feeding import seen_blocks

        if not scan.states_unit and len(scan.points) >= self.points:
            self._check_scale(scan.points)
        cells = Cells(scan.points, self._voxel / scan.unit, scan.among)
        groups = list(cells.split(cells.holding_first(len(columns))))
        # Closed here, since until then the blocks' threads have some of this one's cores.
        with closing(seen_blocks(cells, groups, len(columns), scan.channels, self._pyramid)) as blocks:
            for rows, heights, pyramid in with_progress(blocks, len(groups), "Labelling", progress, "block"):
                probabilities = score(pyramid.arrays)
                columns[rows] = probabilities.argmax(axis=1)
                if "confidence" in measures:
                    measures["confidence"][rows] = probabilities[np.arange(len(rows)), columns[rows]]
                if "height_above_ground" in measures:
                    measures["height_above_ground"][rows] = heights * (self._voxel / scan.unit)
                del pyramid, probabilities

    @property
    def _voxel(self) -> float:
        if self.voxel is None:
            raise ShapegraphError("the voxels have no size until they are fitted to training scans")
        return self.voxel

    @property
    def _halo(self) -> float:
        from shapegraph.views.pyramids.blocks import CELL, HALO

        return (HALO + CELL) * self._voxel

    @property
    def _usual_spacing(self) -> float:
        return self.scale[0] if self.scale else self._voxel

    def _check_scale(self, points: NDArray[np.floating]) -> None:
        """A sparser scan has a wider spacing, and a forest is taller. Another unit changes both."""
        from shapegraph.views.pyramids.scale import measure

        if not (self.scale and all(self.scale)):
            return
        if 1 / _ABSURD_RATIO < measure([points], _GLANCE_POINTS).spacing / self.scale[0] < _ODD_RATIO:
            return
        if not all(found := measure([points])):
            return
        ratios = np.divide(found, self.scale)
        if ratios.min() > _ODD_RATIO or ratios.max() < 1 / _ABSURD_RATIO:
            warn(
                f"this scan states no unit, and its points are {ratios[0]:.2g} times as far apart as in "
                f"training and its things {ratios[1]:.2g} times as tall, so its labels may be poor; is it "
                f"in another unit{' than metres' * self.is_metric}?"
            )
