"""Training and evaluating classifiers on folders of shapes."""

from shapegraph.training.evaluation import Evaluation, evaluate
from shapegraph.training.recipe import GRAPH_RECIPES, RECIPES, Recipe
from shapegraph.training.run import train

__all__ = ["GRAPH_RECIPES", "RECIPES", "Evaluation", "Recipe", "evaluate", "train"]
