"""How a network is trained."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from shapegraph.checks import check_choice, check_number, check_whole
from shapegraph.errors import ShapegraphError
from shapegraph.storage import with_tuples
from shapegraph.views.augmentation import Augmentation


@dataclass(frozen=True)
class Recipe:
    """The settings of a training run that do not depend on the data or the network."""

    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: float = 0.005
    """The peak of the schedule. Muon's updates are scaled to AdamW's size, so one rate serves both"""
    decay: Literal["cosine", "exponential"] = "cosine"
    final_rate: float = 0.01
    """The last learning rate, as a share of the peak"""
    warmup: float = 0.03
    """The share of the steps over which the rate rises to its peak"""
    momentum: float = 0.9
    weight_decay: float = 0.05
    muon_rows: int = 64
    """Muon orthogonalises a matrix in groups of this many rows, if they divide it; fewer cost less"""
    batch_size: int = 32
    epochs: int = 60
    step_limits: tuple[int, int] | None = (400, 10_000)
    """Epochs are added or dropped to keep the steps in this range. None: exactly `epochs`"""
    points: int = 1024
    """Of each shape, for the finished network. Not for graphs"""
    point_stages: tuple[tuple[int, float], ...] = ((256, 0.5), (512, 0.3))
    """(points, share of the epochs) for the first stages; the other epochs, and graphs, use all points"""
    label_smoothing: float = 0.1
    class_balance: float = 0.5
    """0 draws every shape once an epoch, 1 draws every class equally often"""
    augmentation: Augmentation = field(default_factory=Augmentation)
    body_rate: float = 1
    """In fine-tuning, the share of the learning rate that the trained layers get"""
    rare_label_weight: float = 0
    """A segmenter's loss weighs each label by its share of the points, to the power of minus this"""
    overlap_loss: float = 0
    """The weight in a segmenter's loss of one minus the batch's soft mIoU"""

    def __post_init__(self) -> None:
        check_choice("optimizer", self.optimizer, ("muon", "adamw", "sgd"))
        check_choice("decay", self.decay, ("cosine", "exponential"))
        check_whole("batch_size", self.batch_size, 2)  # BatchNorm needs two shapes
        check_whole("epochs", self.epochs, 1)
        check_whole("muon_rows", self.muon_rows, 1)
        check_number("learning_rate", self.learning_rate)
        check_number("rare_label_weight", self.rare_label_weight, 1)
        check_number("overlap_loss", self.overlap_loss)
        check_number("weight_decay", self.weight_decay)
        check_number("momentum", self.momentum, 0.999)
        for name in ("final_rate", "warmup", "label_smoothing", "class_balance", "body_rate"):
            check_number(name, getattr(self, name), 1)
        if self.learning_rate == 0:
            raise ShapegraphError("learning_rate must be above 0")
        if self.decay == "exponential" and self.final_rate == 0:
            raise ShapegraphError("an exponential decay needs a final_rate above 0")
        if self.step_limits is not None:
            check_whole("the lower of step_limits", self.step_limits[0], 1)
            check_whole("the upper of step_limits", self.step_limits[1], self.step_limits[0])
        for points, share in self.point_stages:
            check_whole("a count in point_stages", points, 1)
            check_number("a share in point_stages", share, 1)
        check_number("the sum of the shares in point_stages", sum(s for _, s in self.point_stages), 1)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        augmentation = Augmentation(**with_tuples(fields["augmentation"]))
        return cls(**{**with_tuples(fields), "augmentation": augmentation})


FINE_TUNE = Recipe(epochs=30, step_limits=(150, 5000), point_stages=(), body_rate=0.3)

# Wang et al. 2019, as their published PyTorch code trains.
PAPER = Recipe(
    optimizer="sgd",
    learning_rate=0.1,
    warmup=0,
    weight_decay=1e-4,
    epochs=250,
    step_limits=None,
    point_stages=(),
    label_smoothing=0.2,
    class_balance=0,
    augmentation=Augmentation(turn="none", mirror=False, stretch=(2 / 3, 3 / 2), shift=0.2, jitter=0),
)

SEGMENTER = Recipe(batch_size=16, epochs=60, step_limits=(400, 4000), label_smoothing=0, class_balance=0.25)


def segmenter_fine_tuning(recipe: Recipe) -> Recipe:
    return replace(
        recipe,
        epochs=recipe.epochs // 2,
        step_limits=(150, 2000),
        point_stages=(),
        body_rate=FINE_TUNE.body_rate,
    )
