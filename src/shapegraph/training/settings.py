"""Everything that decides a run's result, resolved once and stored, so that resuming needs no options."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from shapegraph.data import Preprocessing
from shapegraph.errors import ShapegraphError
from shapegraph.geometry.shape import Axis
from shapegraph.models import create_model
from shapegraph.ops import has_fast_bfloat16
from shapegraph.training.checks import check_choice, check_number, check_whole
from shapegraph.training.recipe import RECIPES, Recipe

Pose = Literal["upright", "any"]
Precision = Literal["auto", "float32", "bfloat16"]

_NETWORK_OPTIONS = ("k", "dynamic", "edge")


@dataclass(frozen=True)
class Settings:
    """The options of `train`, which describes them."""

    data: str
    recipe: Recipe
    batch_size: int
    learning_rate: float
    pose: Pose
    precision: Precision
    epochs: int | None = None
    arch: str = "dgcnn-small"
    network: dict[str, Any] = field(default_factory=dict)
    points: int = Preprocessing().points
    validation: float | None = None
    up: Axis | None = None
    seed: int = 0

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Self:
        """Check the options that were given, and fill in the others."""
        options = _resolved({"recipe": "default", "precision": "auto", **options})
        recipe = options["recipe"]
        network_options = {name: options.pop(name) for name in _NETWORK_OPTIONS if name in options}
        from_recipe = {
            "batch_size": recipe.batch_size,
            "learning_rate": recipe.learning_rate,
            "pose": "any" if recipe.augmentation.turn == "any" else "upright",
        }
        settings = cls(**{**from_recipe, **options})
        network = asdict(create_model(settings.arch, **network_options).config)
        del network["num_classes"]
        return replace(settings, network=network)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**{**fields, "recipe": Recipe.from_json(fields["recipe"])})

    def __post_init__(self) -> None:
        check_choice("pose", self.pose, ("upright", "any"))
        check_choice("precision", self.precision, ("auto", "float32", "bfloat16"))
        check_choice("up", self.up or "z", ("x", "y", "z"))
        check_whole("seed", self.seed, 0)
        check_whole("points", self.points, self.network.get("k", 1))
        check_number("validation", self.validation or 0, 0.5)
        self.adjusted_recipe()

    def adjusted_recipe(self) -> Recipe:
        """The recipe with the options that override parts of it."""
        recipe = replace(self.recipe, batch_size=self.batch_size, learning_rate=self.learning_rate)
        if self.epochs is not None:
            recipe = replace(recipe, epochs=self.epochs, step_limits=None)
        if (self.pose == "any") != (recipe.augmentation.turn == "any"):
            recipe = replace(recipe, augmentation=replace(recipe.augmentation, turn=self.pose))
        return recipe

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(points=self.points, stored_points=2 * self.points)

    def resumed_with(self, options: dict[str, Any]) -> Self:
        """Options may be repeated but not changed. The data may have moved: its content is checked later."""
        stored = {**self.network, **vars(self)}
        for name, value in _resolved(options).items():
            if name == "data" or value == stored.get(name) or options[name] == "auto":
                continue
            if name == "recipe":
                was = "another recipe"
            else:
                was = f"no {name} option" if stored.get(name) is None else f"{name} {stored[name]}"
                was += f", not {name} {value}"
            raise ShapegraphError(f"cannot resume: the run was started with {was}")
        return replace(self, data=options.get("data", self.data))


def _resolved(options: dict[str, Any]) -> dict[str, Any]:
    """Replace the values that stand for something else: a recipe's name, and the automatic precision."""
    options = dict(options)
    if "recipe" in options and not isinstance(options["recipe"], Recipe):
        check_choice("recipe", options["recipe"], RECIPES)
        options["recipe"] = RECIPES[options["recipe"]]
    if options.get("precision") == "auto":
        options["precision"] = "bfloat16" if has_fast_bfloat16() else "float32"
    return options
