"""A trained classifier: its network, the preparation of its input and its class names."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike, NDArray

from shapegraph.checks import check_choice
from shapegraph.data import (
    Batch,
    GraphPreprocessing,
    InputKind,
    PreparedShape,
    Preprocessing,
    SizeScale,
    find_files,
    prepare_files,
)
from shapegraph.errors import ShapeError, ShapegraphError
from shapegraph.geometry.shape import Axis, Shape
from shapegraph.io import checked, read
from shapegraph.models import CADGCN, Classifier, create_model
from shapegraph.storage import DESCRIPTION_FILE, read_record, reading, write_atomically, write_record
from shapegraph.text import warn

WEIGHTS_FILE = "model.safetensors"

PathLike = str | os.PathLike[str]
ShapeLike = PathLike | Shape | ArrayLike


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one shape."""

    probabilities: dict[str, float]
    """By class name, in the order of `Model.classes`"""
    size_ignored: bool = False
    """The model uses size, but this shape's is far outside the trained ones: it was judged by shape alone"""

    @property
    def label(self) -> str:
        return self.top(1)[0][0]

    @property
    def confidence(self) -> float:
        return self.probabilities[self.label]

    def top(self, count: int = 3) -> list[tuple[str, float]]:
        """The likeliest classes with their probabilities, best first."""
        return sorted(self.probabilities.items(), key=lambda item: -item[1])[:count]


@dataclass(frozen=True)
class Provenance:
    """What a model was trained on. Shapes are known by their content, so renaming hides none."""

    training_digests: frozenset[str] = frozenset()
    validation_digests: frozenset[str] = frozenset()
    up: Axis | None = None
    """The up axis that was given for the training files, if any"""


@dataclass(frozen=True, eq=False)
class Model:
    """A trained classifier, as `train` and `load` return it."""

    arch: str
    network: Classifier = field(repr=False)
    classes: tuple[str, ...]
    preprocessing: InputKind
    provenance: Provenance = field(default=Provenance(), repr=False)
    sizes: SizeScale | None = None
    """The trained sizes, if the network takes a shape's size as an input"""

    def predict(self, shapes: Iterable[ShapeLike] | ShapeLike, *, up: Axis | None = None) -> list[Prediction]:
        """One prediction for each path, Shape or (N, 3) array. Raises ShapeError for an unusable one."""
        self.check_up(up)
        return [self._predict_one(shape) for shape in self._inputs(shapes, up)]

    def predict_files(
        self, paths: Iterable[PathLike] | PathLike, *, up: Axis | None = None
    ) -> Iterator[tuple[Path, Prediction | ShapeError]]:
        """Go through files and folders, giving each result as it comes. A damaged file yields its error."""
        self.check_up(up)
        files = find_files([paths] if isinstance(paths, str | os.PathLike) else paths)
        for path, shape in zip(files, prepare_files(files, self.preprocessing, up), strict=True):
            yield path, shape if isinstance(shape, ShapeError) else self._predict_one(shape)

    def embed(
        self, shapes: Iterable[ShapeLike] | ShapeLike, *, up: Axis | None = None
    ) -> NDArray[np.float32]:
        """(n, D): the pooled features of each shape, from which the network's head classifies."""
        self.check_up(up)
        with predicting(self.network):
            batches = (self.preprocessing.batch([shape]) for shape in self._inputs(shapes, up))
            rows = [self.network.embed(*_tensors(self.network, batch)).cpu() for batch in batches]
        if not rows:
            raise ShapegraphError("there are no shapes to embed")
        return torch.cat(rows).numpy()

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the two files that `load` reads. A model that is there already stays, unless `overwrite`."""
        folder = Path(folder)
        if not overwrite and any((folder / name).exists() for name in (DESCRIPTION_FILE, WEIGHTS_FILE)):
            raise ShapegraphError(f"{folder} holds a model already; pass overwrite=True to replace it")
        folder.mkdir(parents=True, exist_ok=True)
        tensors = {name: tensor.contiguous() for name, tensor in self.network.state_dict().items()}
        weights = safetensors.torch.save(tensors)
        write_atomically(folder / WEIGHTS_FILE, weights)
        description = {
            "arch": self.arch,
            "network": asdict(self.network.config),
            "classes": self.classes,
            "preprocessing": vars(self.preprocessing),
            "sizes": self.sizes and asdict(self.sizes),
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            "up": self.provenance.up,
            "training_digests": sorted(self.provenance.training_digests),
            "validation_digests": sorted(self.provenance.validation_digests),
        }
        write_record(folder / DESCRIPTION_FILE, description)

    def check_up(self, up: Axis | None) -> None:
        """A wrong up axis fails silently, and is likely when training needed the option."""
        check_choice("up", up or "z", ("x", "y", "z"))
        if up is None and self.provenance.up not in (None, "z"):
            warn(f"the model was trained with --up {self.provenance.up}; shapes saved that way need it too")

    def logits(self, shapes: Sequence[PreparedShape], resolution: int | None = None) -> torch.Tensor:
        """(n, classes) for shapes that `preprocessing` has prepared."""
        return self.judge(shapes, resolution)[0]

    def judge(
        self, shapes: Sequence[PreparedShape], resolution: int | None = None
    ) -> tuple[torch.Tensor, NDArray[np.bool_]]:
        """The logits, and which shapes were judged by shape alone as their size did not suit their class."""
        batch, sizes = self.preprocessing.batch(shapes, resolution), self.sizes
        with predicting(self.network):
            if sizes is None:
                return run_network(self.network, batch, None).cpu(), np.zeros(len(shapes), bool)
            log_sizes = [shape.log_size for shape in shapes]
            size = sizes.standardise(log_sizes)
            logits = run_network(self.network, batch, size)
            is_odd = ~np.array(list(map(sizes.suits, log_sizes, logits.argmax(1).tolist())))
            if not np.isnan(size[is_odd]).all():
                size[is_odd] = np.nan
                logits = run_network(self.network, batch, size)
            return logits.cpu(), is_odd

    def _inputs(self, shapes: Any, up: Axis | None) -> Iterator[PreparedShape]:
        is_single = isinstance(shapes, str | os.PathLike | Shape) or getattr(shapes, "ndim", None) == 2
        for index, shape in enumerate([shapes] if is_single else shapes):
            yield self._input(shape, up, f"shape {index}")

    def _input(self, shape: Any, up: Axis | None, source: str) -> PreparedShape:
        if isinstance(shape, str | os.PathLike):
            shape, source = read(shape, up=up), os.fspath(shape)
        else:
            shape = shape if isinstance(shape, Shape) else Shape(shape)
            shape = checked(replace(shape, up=up or shape.up), source)
        return self.preprocessing.prepare(shape, source)

    def _predict_one(self, shape: PreparedShape) -> Prediction:
        logits, size_ignored = self.judge([shape])
        probabilities = logits[0].double().softmax(0).tolist()
        return Prediction(dict(zip(self.classes, probabilities, strict=True)), bool(size_ignored[0]))


def input_kind(network: Classifier) -> type[InputKind]:
    return GraphPreprocessing if isinstance(network, CADGCN) else Preprocessing


def run_network(network: Classifier, batch: Batch, size: NDArray[np.float32] | None) -> torch.Tensor:
    keywords = {} if size is None else {"size": _tensors(network, (size,))[0]}
    return network(*_tensors(network, batch), **keywords)


def _tensors(network: Classifier, batch: Batch) -> list[torch.Tensor]:
    """On the network's device, and in its precision where they are not indices."""
    weight = next(network.parameters())
    tensors = map(torch.from_numpy, batch)
    return [
        tensor.to(weight) if tensor.is_floating_point() else tensor.to(weight.device) for tensor in tensors
    ]


@contextmanager
def predicting(network: torch.nn.Module) -> Iterator[None]:
    """Switch off dropout, batch statistics and gradients, and afterwards leave the network as it was."""
    in_training = [module for module in network.modules() if module.training]
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module in in_training:
            module.training = True


def load(folder: PathLike) -> Model:
    """Read the model that `train` or `Model.save` wrote. No code from the folder is run."""
    description_path, weights_path = Path(folder, DESCRIPTION_FILE), Path(folder, WEIGHTS_FILE)
    if not Path(folder).is_dir():
        cause = "is a file" if Path(folder).exists() else "does not exist"
        raise ShapegraphError(f"{folder} {cause}, and a model is the folder that train wrote")
    if not description_path.is_file():
        raise ShapegraphError(f"{folder} holds no finished model: there is no {DESCRIPTION_FILE} in it")
    description = read_record(description_path)
    with reading(description_path):
        model, checksum = _untrained(description), description["weights_sha256"]
    with reading(weights_path):
        weights = weights_path.read_bytes()
        if hashlib.sha256(weights).hexdigest() != checksum:
            raise ShapegraphError(f"it is damaged, or belongs to another {DESCRIPTION_FILE}")
    with reading(description_path):
        model.network.load_state_dict(safetensors.torch.load(weights))
    return model


def _untrained(description: dict[str, Any]) -> Model:
    with torch.random.fork_rng(devices=[]):
        network = create_model(description["arch"], **description["network"]).eval()
    classes = tuple(description["classes"])
    if not len(classes) == len(set(classes)) == network.config.num_classes:
        raise ShapegraphError(f"it needs {network.config.num_classes} different class names")
    provenance = Provenance(
        frozenset(description["training_digests"]),
        frozenset(description["validation_digests"]),
        description["up"],
    )
    preprocessing = input_kind(network)(**description["preprocessing"])
    sizes = SizeScale(**description["sizes"]) if network.config.size_input else None
    if sizes and len(sizes.by_class) != len(classes):
        raise ShapegraphError("its trained sizes do not match its classes")
    return Model(description["arch"], network, classes, preprocessing, provenance, sizes)
