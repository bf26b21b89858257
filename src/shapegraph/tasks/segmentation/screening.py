"""What a segmenter of objects finds out before it labels one: whether it is one, and which way is up."""

from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor

from shapegraph.errors import ShapeError
from shapegraph.geometry.normalise import bounds
from shapegraph.geometry.shape import Shape
from shapegraph.models.running import as_tensors
from shapegraph.tasks.classification.familiarity import Familiarity
from shapegraph.tasks.task import Trained

_NARROWEST_SURVEY = 10
"""In the file's units, which for a survey are metres or feet."""


@dataclass(frozen=True)
class Screening:
    objects: Familiarity
    """Of single objects, against surveys"""
    upright: Familiarity
    """Of upright objects, against those saved Y up"""

    def admitted(self, model: Trained, shape: Shape, category: str | None) -> Shape:
        """The shape with the up axis that suits it, unless one is known. One with a category is an object."""
        may_be_survey = category is None and not len(shape.faces) and _is_wide(shape)
        if shape.up_is_known and not may_be_survey:
            return shape
        features = _features(model, shape)
        if may_be_survey and (shape.map_units or shape.unit == 1 or self.objects.is_unknown(features)):
            raise ShapeError(
                "looks like a survey, and this model labels the parts of single objects: use --model lidar, "
                "or if it is one object, give its --category"
            )
        if shape.up_is_known or not self.upright.is_unknown(features):
            return shape
        turned = shape.with_up("y")
        is_better = self.upright.distances(_features(model, turned)) < self.upright.distances(features)
        return turned if is_better else shape

    def to_json(self) -> dict[str, Any]:
        return {name: familiarity.to_json() for name, familiarity in vars(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**{name: Familiarity.from_json(each) for name, each in fields.items()})


def _is_wide(shape: Shape) -> bool:
    low, high = bounds(shape.points)
    return bool((high - low).max() > _NARROWEST_SURVEY)


def _features(model: Trained, shape: Shape) -> Tensor:
    view, network = model.preprocessing, model.network
    return network.embed(*as_tensors(network, view.batch([view.prepare(shape)]))).float().cpu()
