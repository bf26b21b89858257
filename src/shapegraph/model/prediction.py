"""What a model answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

_LEAST_SURE = 0.7


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one shape."""

    probabilities: dict[str, float]
    """By class name, in the order of `Model.classes`"""
    size_ignored: bool = False
    """The model uses size, but this shape's is far outside the trained ones: it was judged by shape alone"""
    too_sparse: bool = False
    """The cloud has under half the points of any that the model learned from: its confidence means little"""

    @property
    def label(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def confidence(self) -> float:
        return self.probabilities[self.label]

    @property
    def unsure(self) -> bool:
        return self.too_sparse or self.confidence < _LEAST_SURE

    def top(self, count: int = 3) -> list[tuple[str, float]]:
        """The likeliest classes with their probabilities, best first."""
        return sorted(self.probabilities.items(), key=lambda item: -item[1])[:count]


@dataclass(frozen=True)
class SegmentedFile:
    """What `Model.segment_file` wrote."""

    out: Path
    category: str | None
    """As given or worked out, if the model has any"""
    labels: list[tuple[int, str, int]]
    """The code, name and point count of each label that was given"""

    @property
    def points(self) -> int:
        return sum(count for _, _, count in self.labels)

    def to_json(self) -> dict[str, Any]:
        labels = [{"code": code, "name": name, "points": count} for code, name, count in self.labels]
        return {"out": str(self.out), "points": self.points, "category": self.category, "labels": labels}
