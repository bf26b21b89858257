"""What a file, a data folder or a table of files holds, and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapegraph.data import DataSet, Sample, find_files, shape_digest
from shapegraph.data.layouts import FolderSource
from shapegraph.data.listed import TableSource
from shapegraph.data.progress import with_progress
from shapegraph.data.sample import PointLabels
from shapegraph.data.shapenet import category_of
from shapegraph.data.splitting import identities_of
from shapegraph.data.tables import is_table
from shapegraph.data.workers import parallel_map
from shapegraph.errors import ShapeError, ShapegraphError, naming
from shapegraph.geometry.fingerprint import fingerprint
from shapegraph.geometry.normalise import bounds
from shapegraph.geometry.shape import Axis, Shape
from shapegraph.io import is_unread_format, label_file, read_components, read_with_components
from shapegraph.storage import PathLike
from shapegraph.views import Preprocessing

_TRIAL = Preprocessing(points=64, stored_points=64)
"""Enough of a preparation to refuse what training would."""


@dataclass(frozen=True)
class ComponentReport:
    name: str
    count: int
    extent: list[float]
    """The sides of its bounding box, in its own axes"""


@dataclass(frozen=True)
class FileReport:
    path: str
    format: str
    vertices: int
    faces: int
    """Triangles; 0 for a cloud"""
    extent: list[float]
    """The sides of the bounding box, in the file's units and axes"""
    size: float
    """The RMS distance from the centroid, which a model may take as an input"""
    up: Axis
    labels: dict[int, int]
    """How many points have each label"""
    labelled: str
    """What `labels` counts: "point", or "face" for the faces of a STEP file or the triangles of STL"""
    colors: bool
    normals: bool
    unit: float | None
    """The length of one unit in metres, if the file states it"""
    cad_faces: int | None
    """How many faces a STEP file models"""
    components: list[ComponentReport]
    """The distinct parts of an assembly, the commonest first"""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Group:
    """Files that hold the same shape."""

    paths: list[str]
    classes: list[str]
    splits: list[str]


@dataclass(frozen=True)
class FolderReport:
    path: str
    files: list[FileReport]
    """The usable shapes"""
    classes: dict[str, dict[str, int]]
    """How many of them each class has in each split, or in "all" where there are no splits"""
    unreadable: list[ShapeError]
    identical: list[Group]
    """Files with the same content. Those that span splits come first, then those that span classes"""
    copies: list[Group]
    """One shape in different files: in another format, order, pose or unit. In the same order"""
    unread: list[str]
    """The files in a 3D format that is not read"""
    rows_without_file: list[str]
    files_without_row: list[str]
    layout_error: str | None
    """Why the folder is no data set, if it is none"""

    @property
    def formats(self) -> dict[str, int]:
        return dict(Counter(file.format for file in self.files).most_common())

    @property
    def labels(self) -> dict[int, int]:
        """How many points of all files have each label."""
        counts: Counter[int] = Counter()
        for file in self.files:
            counts.update(file.labels)
        return dict(sorted(counts.items()))

    def to_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "count": len(self.files),
            "formats": self.formats,
            "classes": self.classes,
            "labels": self.labels,
            "unreadable": [{"path": error.source, "error": error.cause} for error in self.unreadable],
            "identical": [asdict(group) for group in self.identical],
            "copies": [asdict(group) for group in self.copies],
            "unread": self.unread,
            "assemblies": [file.path for file in self.files if file.components],
            "rows_without_file": self.rows_without_file,
            "files_without_row": self.files_without_row,
            "layout_error": self.layout_error,
        }


def inspect(
    path: PathLike,
    *,
    up: Axis | None = None,
    columns: str | None = None,
    label: str | None = None,
    depth: int | None = None,
    progress: bool = True,
) -> FileReport | FolderReport:
    """Describe a shape file, or a folder or table of them. The options are those of `train`.

    Raises `ShapeError` for a single file that cannot be used.

    >>> inspect("parts/").classes["bolt"]
    {'all': 6}
    """
    data = DataSet(Path(path), up, columns, label, depth)
    if Path(path).is_dir() or is_table(Path(path)):
        return _inspect_data(data, progress)
    if depth:
        raise ShapegraphError(f"depth does not apply to the file {path}: it is for class folders")
    return _describe(_lone_sample(Path(path), data))[0]


def _lone_sample(file: Path, data: DataSet) -> Sample:
    beside = None if data.label else label_file(file)
    labels = PointLabels(data.label, beside) if data.label or beside else None
    sample = Sample(file, point_labels=labels, up=data.up, columns=data.columns)
    return sample.of_faces() if sample.must_label_faces else sample


def _samples(data: DataSet) -> tuple[list[Sample], str | None]:
    """As a classifier would find them, else as a segmenter would, else all files and why neither can."""
    if data.has_face_labels(with_test=True):
        return data.of_faces().labelled_samples(), None
    try:
        samples = data.samples()
    except ShapegraphError as error:
        if data.has_point_labels(with_test=True):
            return data.labelled_samples(), None
        if not isinstance(data.source, FolderSource):
            raise
        return [_lone_sample(file, data) for file in find_files(data.name)], str(error)
    first = samples[0].path if samples else Path()
    if first.name and (category_of(first) or label_file(first)) and data.has_point_labels(with_test=True):
        return data.labelled_samples(), None
    return samples, None


def _inspect_data(data: DataSet, progress: bool) -> FolderReport:
    samples, layout_error = _samples(data)
    files, unreadable, usable, digests, fingerprints = [], [], [], [], []
    splits = [split for split in ("train", "val", "test") if any(s.split == split for s in samples)]
    labels = sorted({sample.label for sample in samples} - {""})
    classes = {label: dict.fromkeys(splits or ["all"], 0) for label in labels}
    with closing(parallel_map(_examine, samples)) as results:
        for result, sample in zip(
            with_progress(results, len(samples), "Reading", progress), samples, strict=True
        ):
            if isinstance(result, ShapeError):
                unreadable.append(result)
                continue
            usable.append(sample)
            files.append(result[0])
            digests.append(shape_digest(result[1]))
            fingerprints.append(result[2])
            if sample.label:
                classes[sample.label][sample.split or "all"] += 1
    source = data.source
    assert isinstance(source, FolderSource | TableSource)
    return FolderReport(
        path=data.name,
        files=files,
        classes=classes,
        unreadable=unreadable,
        identical=_groups(usable, digests, range(len(usable))),
        copies=_groups(usable, identities_of(digests, np.array(fingerprints, np.float32)), digests),
        unread=[str(file) for file in source.everything if is_unread_format(file)],
        rows_without_file=source.rows_without_file if isinstance(source, TableSource) else [],
        files_without_row=list(map(str, source.files_without_row)) if isinstance(source, TableSource) else [],
        layout_error=layout_error,
    )


def _groups(samples: list[Sample], shared: list[str], differing: Sequence[object]) -> list[Group]:
    """Those with the same in `shared`, unless they also all have the same in `differing`."""
    members = defaultdict(list)
    for at, key in enumerate(shared):
        members[key].append(at)
    groups = [
        Group(
            [samples[at].name for at in group],
            sorted({samples[at].label for at in group} - {""}),
            sorted({split for at in group if (split := samples[at].split)}),
        )
        for group in members.values()
        if len({differing[at] for at in group}) > 1
    ]
    return sorted(groups, key=lambda group: (len(group.splits) < 2, len(group.classes) < 2))


def _examine(sample: Sample) -> tuple[FileReport, str, NDArray[np.float32]] | ShapeError:
    """A sample's description, digest and fingerprint."""
    try:
        digest, (report, shape) = sample.digest(), _describe(sample)
    except ShapeError as error:
        return ShapeError(error.cause, sample.name)
    return report, digest, fingerprint(shape)


def _describe(sample: Sample) -> tuple[FileReport, Shape]:
    with naming(sample.name):
        if sample.point_labels or sample.row is not None:
            shape = sample.read()
            parts = read_components(sample.path) if shape.unit else []
        else:
            shape, parts = read_with_components(sample.path, up=sample.up, columns=sample.columns)
        log_size = _TRIAL.prepare(shape).log_size
    labels, noun = (shape.labels, "point") if shape.face_labels is None else (shape.face_labels, "face")
    codes, counts = np.unique([] if labels is None else labels, return_counts=True)
    report = FileReport(
        path=sample.name,
        format=sample.path.suffix[1:].lower(),
        vertices=len(shape.points),
        faces=len(shape.faces),
        extent=_extent(shape),
        size=float(np.exp(log_size)),
        up=shape.up,
        labels=dict(zip(codes.tolist(), counts.tolist(), strict=True)),
        labelled=noun,
        colors=shape.colors is not None,
        normals=shape.normals is not None,
        unit=shape.unit,
        cad_faces=len(shape.brep.entities) if shape.brep else None,
        components=[
            ComponentReport(part.name, part.count, _extent(part.shape))
            for part in sorted(parts, key=lambda part: -part.count)
        ],
    )
    return report, shape


def _extent(shape: Shape) -> list[float]:
    low, high = bounds(shape.points)
    return (high - low).tolist()
