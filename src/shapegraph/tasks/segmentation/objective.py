"""Training a segmenter on examples: single clouds of whole objects, or pieces of scans."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shapegraph.data import PreparedShape, Sample
from shapegraph.models import UNKNOWN_CATEGORY
from shapegraph.models.running import predicting
from shapegraph.tasks.objective import FEWEST_EXAMPLES, Objective
from shapegraph.tasks.scores import name_within
from shapegraph.tasks.segmentation.legend import NO_CLASS, Legend
from shapegraph.tasks.segmentation.overlap import Overlap
from shapegraph.tasks.segmentation.scorer import ShapeScorer
from shapegraph.tasks.segmentation.scores import Comparisons, SegmenterEvaluation
from shapegraph.tasks.split import Indices, Split
from shapegraph.tasks.task import Trained
from shapegraph.text import counted
from shapegraph.views import Batch, Recipe
from shapegraph.views.augmentation import NO_AUGMENTATION

_HIDDEN_SHARE = 0.1
"""Of the examples, come without their category: enough for the network to learn to recognise it."""
_HIDDEN_SHARE_IF_PARTS_SHARED = 0.5
"""The labels themselves must then be right without it."""
_FEW_POINTS = 10
"""Added to both sides of a soft IoU, so that a label that a batch barely has does not sway it."""
_FEWEST_VALIDATED = 64
_TRAINED_FOR_EACH_VALIDATED = 16
_REPORT_WORK = 3e10
"""In parameters times points: what two CPU cores do in a second or two."""
_FEWEST_REPORTED, _MOST_REPORTED = 8, 4096


class LabelObjective(Objective):
    """A batch is the class of each row of the logits, the network's inputs, and any categories (B,)."""

    def __init__(self, model: Trained, split: Split, recipe: Recipe, legend: Legend) -> None:
        super().__init__(model, split, recipe)
        self._legend, self._view = legend, model.preprocessing
        index_of = {name: index for index, name in enumerate(legend.categories)}
        self._categories = np.array(
            [index_of.get(sample.label, 0) for sample in split.prepared.samples], np.int64
        )
        self._opened: dict[int, PreparedShape] = {}
        training, self._held_out = self._examples(split.training), self._examples(split.validation)
        self.training_count = max(len(training), FEWEST_EXAMPLES)
        self._training = np.resize(training, self.training_count)
        self.groups = self._categories[self._training]
        most = max(_FEWEST_VALIDATED, self.training_count // _TRAINED_FOR_EACH_VALIDATED)
        self._validation = _evenly(self._held_out, most)
        self.validation_count = len(self._validation)
        self._weights = self._label_weights() if recipe.rare_label_weight else None

    def batch(self, examples: Indices, points: int, rng: np.random.Generator) -> Batch:
        legend, indices = self._legend, self._training[examples]
        shapes = [self._opened[index] for index in indices]
        inputs, labels = self._view.labelled_batch(shapes, points, self.recipe.augmentation, rng)
        batch = legend.classes(labels), *inputs
        if not legend.category_inputs:
            return batch
        share = _HIDDEN_SHARE if legend.parts_tell_category else _HIDDEN_SHARE_IF_PARTS_SHARED
        return *batch, np.where(rng.random(len(indices)) < share, UNKNOWN_CATEGORY, self._categories[indices])

    def loss(self, network: nn.Module, *batch: Tensor) -> tuple[Tensor, Tensor]:
        targets, *inputs = batch
        logits = self.checked_logits(network(*inputs), len(targets))
        # With a row for each class, the sums over few classes run along whole vectors.
        logs, is_known = logits.float().T.contiguous().log_softmax(0), targets != NO_CLASS
        truth = targets == torch.arange(len(logs), device=logs.device)[:, None]
        wanted = (1 - self.recipe.label_smoothing) * truth + self.recipe.label_smoothing / len(
            logs
        ) * is_known
        if self._weights is not None:
            wanted = wanted * self._weights
        loss = -(wanted * logs).sum() / wanted.sum().clamp(min=1e-6)  # a mean over no points would be NaN
        if self.recipe.overlap_loss:
            found = logs.exp() * is_known
            both = (found * truth).sum(1)
            ious = (both + _FEW_POINTS) / (found.sum(1) + truth.sum(1) - both + _FEW_POINTS)
            loss = loss + self.recipe.overlap_loss * (1 - ious.mean())
        return loss[None], is_known.sum()

    def validate(self, points: int, part: slice) -> tuple[list[list[int]], list[float]]:
        """The confusion of the points, and each example's mIoU."""
        overlap = self._new_overlap()
        for sample, _, labels, predicted in self._labelled(self._validation, points, part):
            overlap.add(labels, predicted, sample.label or None)
        return overlap.confusion.tolist(), [miou for mious in overlap.shape_mious.values() for miou in mious]

    def validation_scores(self, tallies: list[Any]) -> dict[str, float]:
        overlap = self._new_overlap()
        for confusion, mious in tallies:
            overlap.confusion += confusion
            overlap.shape_mious[None] += mious
        return {"miou": overlap.miou, "accuracy": overlap.accuracy} if overlap.count else {}

    def report(self) -> tuple[str, SegmenterEvaluation]:
        """On single examples, since labelling every point of every shape could take minutes."""
        model, points, most = self.model, self._view.resolution, _MOST_REPORTED
        if model.device.type == "cpu":
            cost = points * sum(weights.numel() for weights in model.network.parameters())
            most = int(np.clip(_REPORT_WORK / cost, _FEWEST_REPORTED, _MOST_REPORTED))
        examples, overlap = _evenly(self._held_out, most), self._new_overlap()
        comparisons = Comparisons(self._legend, model.classes, len(examples))
        for sample, batch, labels, predicted in self._labelled(examples, points):
            overlap.add(labels, predicted, sample.label or None)
            shape, is_scored = (
                replace(self._view.drawn(batch), labels=labels),
                self._legend.classes(labels) != NO_CLASS,
            )
            comparisons.add(name_within(self.split.data, sample), shape, predicted, is_scored)
        noun = "shape" if self._view.sees_whole_shapes else "tile"
        note = (
            f"The matrix, tables and pictures are of {counted(len(examples), noun)} from the validation "
            f"split, with {points:,} points each. shapegraph evaluate scores every point."
        )
        return note, SegmenterEvaluation(model.classes, overlap, galleries=comparisons.galleries(f"{noun}s"))

    def _label_weights(self) -> Tensor:
        counts = np.ones(len(self._legend.codes))
        for shape in self.split.prepared.take(self.split.training):
            assert shape.labels is not None
            counts += np.bincount(self._legend.classes(shape.labels) + 1, minlength=len(counts) + 1)[1:]
        weights = (counts / counts.sum()) ** -self.recipe.rare_label_weight
        return torch.tensor(weights[:, None], dtype=torch.float32, device=self.model.device)

    def _examples(self, indices: Indices) -> Indices:
        """Open these shapes, and give each one's index once for each example that it has."""
        counts = np.empty(len(indices), np.intp)
        for place, index in enumerate(indices.tolist()):
            self._opened[index], counts[place] = self._view.opened(self.split.prepared.shapes[index])
        return np.repeat(indices, counts)

    def _labelled(
        self, examples: Indices, points: int, part: slice = slice(None)
    ) -> Iterator[tuple[Sample, Batch, NDArray[np.int64], NDArray[np.int64]]]:
        """The true and the predicted codes of a `part` of the examples, which are the same every time."""
        rng, own = np.random.default_rng(0), range(len(examples))[part]
        for place, index in enumerate(examples):
            # Drawn even if another process scores it, so that the next example's points stay the same.
            batch, labels = self._view.labelled_batch([self._opened[index]], points, NO_AUGMENTATION, rng)
            if place in own:
                sample = self.split.prepared.samples[index]
                scorer = ShapeScorer(self.model, self._legend, sample.label or None)
                with predicting(self.model.network):
                    columns = scorer(batch).argmax(1)
                yield sample, batch, labels, scorer.codes[columns]

    def _new_overlap(self) -> Overlap:
        return Overlap(self._legend, by_shape=self._view.sees_whole_shapes)


def _evenly(examples: NDArray[np.int64], most: int) -> NDArray[np.int64]:
    """All of them, or `most` at even steps."""
    count = min(len(examples), most)
    return examples[np.arange(count) * len(examples) // max(count, 1)]
