"""Training and evaluating classifiers on folders of shapes."""

from shapegraph.training.evaluation import Evaluation, evaluate
from shapegraph.training.recipe import RECIPES, Recipe
from shapegraph.training.run import train

__all__ = ["RECIPES", "Evaluation", "Recipe", "evaluate", "train"]
