"""Labelled copies of a file, or of all the tiles of a survey."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shapegraph import io
from shapegraph.checks import Axis, check_choice
from shapegraph.data import find_files
from shapegraph.data.progress import stage
from shapegraph.errors import ShapeError, ShapegraphError
from shapegraph.geometry.shape import NO_LABEL, Shape
from shapegraph.io.survey import Survey
from shapegraph.storage import write_atomically
from shapegraph.tasks import Task
from shapegraph.tasks.segmentation.scorer import WRITTEN
from shapegraph.tasks.task import Labeller, Trained

_RECEIPTS = ".shapegraph"


@dataclass(frozen=True)
class SegmentedFile:
    """What `Model.segment_file` wrote."""

    out: Path
    category: str | None
    """As given or worked out, if the model has any"""
    labels: list[tuple[int, str, int]]
    """The code, name and point count of each label that was given"""
    noun: str = "point"
    """What is counted: points, or faces"""

    @property
    def points(self) -> int:
        return sum(count for _, _, count in self.labels)

    def to_json(self) -> dict[str, Any]:
        nouns = f"{self.noun}s"
        labels = [{"code": code, "name": name, nouns: count} for code, name, count in self.labels]
        return {"out": str(self.out), nouns: self.points, "category": self.category, "labels": labels}


@dataclass(frozen=True)
class Segmenting:
    """A model with the options of `Model.segment_file`."""

    model: Trained
    task: Task
    category: str | None
    up: Axis | None
    columns: str | None
    keep: Collection[int]
    only: Collection[int] | None
    add: Collection[str]

    def __post_init__(self) -> None:
        noun = self.task.labeller(self.model, self.category).noun
        if noun != "point" and (self.keep or self.only is not None):
            raise ShapegraphError(f"keep and only are for labels of points, and this model labels {noun}s")
        for name in self.add:
            if not self.model.preprocessing.measures:
                raise ShapegraphError(f"this model gives labels alone, and no {name}; scan-net models do")
            check_choice("each of add", name, self.model.preprocessing.measures)

    def file(
        self, path: Path, out: Path, overwrite: bool, progress: bool, tile: tuple[Survey, int] | None = None
    ) -> SegmentedFile:
        labeller = self.task.labeller(self.model, self.category)
        labeller.check_target(path, out, overwrite)
        with stage("Reading", progress):
            shape = self._read(path)
            around = tile and tile[0].around(tile[1], shape)
        if shape.labels is None and (self.keep or self.only is not None):
            raise ShapeError("has no labels to keep", str(path))
        labels, added = labeller.measure(shape, str(path), around, self.add, progress=progress)
        if shape.labels is not None and (self.keep or self.only is not None):
            is_kept = np.isin(shape.labels, list(self.keep))
            if self.only is not None:
                is_kept |= ~np.isin(shape.labels, [*self.only, NO_LABEL])
            np.copyto(labels, shape.labels, where=is_kept)
            if "confidence" in added:
                added["confidence"][is_kept] = np.nan
        with stage("Writing", progress):
            labeller.write(path, out, labels, shape, overwrite, columns=self.columns, added=added)
        del shape
        counts = zip(*(column.tolist() for column in np.unique(labels, return_counts=True)), strict=True)
        named = [(code, labeller.name(code), count) for code, count in counts]
        return SegmentedFile(out, labeller.category, named, labeller.noun)

    def folder(
        self, root: Path, out: Path, overwrite: bool, progress: bool
    ) -> Iterator[tuple[Path, SegmentedFile | ShapeError]]:
        """Each copy has a receipt, from which a later run knows that it is done, and done the same way."""
        targets = _targets(root, out, self.task.labeller(self.model, self.category))
        files, view = list(targets), self.model.preprocessing
        stamps = list(map(_stamp, files))  # before any is read, so that a change during the run shows
        survey, job = Survey([] if view.sees_whole_shapes else files, self._read, view.halo), self._digest()
        order = survey.in_order() if survey.files else list(range(len(files)))
        rank, size = (
            int(os.environ.get(name, default)) for name, default in (("RANK", 0), ("WORLD_SIZE", 1))
        )
        if "TORCHELASTIC_RUN_ID" in os.environ:
            order = order[len(order) * rank // size : len(order) * (rank + 1) // size]
        receipts = {}
        for tile in order:
            target = targets[files[tile]]
            receipt = _Receipt(
                out / _RECEIPTS / f"{target.relative_to(out)}.json",
                target,
                [job, stamps[tile]],
                stamps,
                survey,
                tile,
            )
            if target.exists() and not (overwrite or receipt.result() or receipt.is_begun()):
                raise ShapegraphError(
                    f"{target} exists, and was not made from these files with this model and these options; "
                    "--overwrite replaces it"
                )
            receipts[tile] = receipt
        for tile, receipt in receipts.items():
            try:
                if not (result := receipt.result()):
                    receipt.write(None)
                    result = self.file(
                        files[tile], receipt.target, True, progress, (survey, tile) if survey.files else None
                    )
                    receipt.write(result)
                yield files[tile], result
            except ShapeError as error:
                yield files[tile], error

    def _read(self, path: Path) -> Shape:
        channels = getattr(self.model.preprocessing, "inputs", None) or ()
        return io.read_to_label(path, channels, up=self.up or self.task.usual_up(path), columns=self.columns)

    def _digest(self) -> str:
        options = (
            self.category,
            self.up,
            self.columns,
            sorted(self.keep),
            self.only and sorted(self.only),
            sorted(self.add),
        )
        digest = hashlib.sha256(ascii((options, self.model.preprocessing, self.model.classes)).encode())
        for tensor in self.model.network.state_dict().values():
            digest.update(tensor.double().cpu().numpy().tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class _Receipt:
    path: Path
    target: Path
    job: list[str]
    stamps: list[str]
    """Of all the input files"""
    survey: Survey
    tile: int

    def write(self, result: SegmentedFile | None) -> None:
        """With no result, that the work has begun: a kill may come between the copy and its receipt."""
        for folder in (self.path.parent, self.target.parent):
            folder.mkdir(parents=True, exist_ok=True)
        halo = np.ravel(self.survey.halos.get(self.tile, [])).tolist()
        done = result and vars(result) | {"out": self._stamps(halo), "halo": halo}
        write_atomically(self.path, json.dumps({"job": self.job, "done": done}).encode())

    def is_begun(self) -> bool:
        return self._stored() == {"job": self.job, "done": None}

    def result(self) -> SegmentedFile | None:
        done = (stored := self._stored()).get("done")
        if not done or stored["job"] != self.job or done["out"] != self._stamps(done.get("halo", [])):
            return None
        return SegmentedFile(self.target, done["category"], list(map(tuple, done["labels"])), done["noun"])

    def _stamps(self, halo: list[float]) -> list[str]:
        """Of the copy, and of the other tiles that its labels depend on."""
        near = self.survey.neighbours(self.tile, halo) if halo else []
        return [_stamp(self.target), *(self.stamps[other] for other in near)]

    def _stored(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return dict(json.loads(self.path.read_bytes()))
        return {}


def _stamp(path: Path) -> str:
    with suppress(OSError):
        return f"{path.stat().st_size} {path.stat().st_mtime_ns}"
    return ""


def _targets(root: Path, out: Path, labeller: Labeller) -> dict[Path, Path]:
    """The same names and subfolders."""
    if out.resolve().is_relative_to(root.resolve()) or root.resolve().is_relative_to(out.resolve()):
        raise ShapegraphError(f"the labelled copies need a folder apart from {root}, not {out}")
    if out.is_file() or (out.suffix.lower() in (*WRITTEN, ".seg") and not out.exists()):
        raise ShapegraphError(f"{root} is a folder, so its labelled copies need a folder, not the file {out}")
    sources: dict[Path, Path] = {}
    for file in find_files([root]):
        target = out / file.relative_to(root).with_name(labeller.copy_name(file))
        if (other := sources.setdefault(target, file)) != file:
            raise ShapegraphError(f"{other} and {file} would both be written to {target}")
    return {file: target for target, file in sources.items()}
