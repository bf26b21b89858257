"""A model's two files: its weights, and a description that runs no code."""

import hashlib
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from shapegraph.checks import check_choice
from shapegraph.errors import ShapegraphError
from shapegraph.models import Network, architecture, create_model
from shapegraph.storage import (
    BUNDLED,
    DESCRIPTION_FILE,
    RUN_RECORDS,
    PathLike,
    read_record,
    reading,
    with_tuples,
    write_atomically,
    write_record,
)
from shapegraph.tasks import TASKS, Provenance, Task
from shapegraph.views import VIEWS, View

WEIGHTS_FILE = "model.safetensors"


def write(
    folder: Path,
    arch: str,
    network: Network,
    classes: tuple[str, ...],
    preprocessing: View,
    task: Task,
    provenance: Provenance,
    *,
    overwrite: bool,
    half: bool = False,
) -> None:
    """From the fields of a `Model`."""
    if not overwrite and any((folder / name).exists() for name in (DESCRIPTION_FILE, WEIGHTS_FILE)):
        raise ShapegraphError(f"{folder} holds a model already; pass overwrite=True to replace it")
    folder.mkdir(parents=True, exist_ok=True)
    weights = weights_of(network, half=half)
    write_atomically(folder / WEIGHTS_FILE, weights)
    description = {
        "arch": arch,
        "network": asdict(network.config),
        "classes": classes,
        "kind": preprocessing.kind,
        "preprocessing": vars(preprocessing),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    write_record(folder / DESCRIPTION_FILE, description | task.to_json() | provenance.to_json())


def weights_of(network: torch.nn.Module, *, half: bool) -> bytes:
    """The content of a safetensors file."""
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in network.state_dict().items()}
    if half:  # only the matrices: they are nearly all of the size, and a variance may not fit
        tensors = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in tensors.items()}
    return safetensors.torch.save(tensors)


def model_folder(model: PathLike) -> Path:
    """The folder of that name if it holds a run, else that of the bundled model of that name."""
    folder, bundled = Path(model), sorted(path.parent.name for path in BUNDLED.glob(f"*/{DESCRIPTION_FILE}"))
    if (folder / DESCRIPTION_FILE).is_file():
        return folder
    if os.fspath(model) in bundled and not any((folder / name).is_file() for name in RUN_RECORDS):
        return BUNDLED / folder
    if folder.is_dir():
        raise ShapegraphError(f"{model} holds no finished model: there is no {DESCRIPTION_FILE} in it")
    cause = "is a file" if folder.exists() else "does not exist"
    raise ShapegraphError(
        f"{model} {cause}, and a model is the folder that train wrote, or one of {', '.join(bundled)}"
    )


def read(folder: Path) -> dict[str, Any]:
    """The fields of a `Model`."""
    description_path, weights_path = folder / DESCRIPTION_FILE, folder / WEIGHTS_FILE
    description = read_record(description_path)
    with reading(description_path):
        fields, checksum = _untrained(description), description["weights_sha256"]
    with reading(weights_path):
        weights = weights_path.read_bytes()
        if hashlib.sha256(weights).hexdigest() != checksum:
            raise ShapegraphError(f"it is damaged, or belongs to another {DESCRIPTION_FILE}")
    with reading(description_path):
        fields["network"].load_state_dict(safetensors.torch.load(weights))
    return fields


def task_of(arch: str) -> type[Task]:
    check_choice(f"the task of {arch}", name := architecture(arch).task, TASKS)
    return TASKS[name]


def _untrained(description: dict[str, Any]) -> dict[str, Any]:
    arch, classes = description["arch"], tuple(description["classes"])
    with torch.random.fork_rng(devices=[]):
        network = create_model(arch, **description["network"]).eval()
    if not len(classes) == len(set(classes)) == network.config.num_classes:
        raise ShapegraphError(f"it needs {network.config.num_classes} different class names")
    kind = VIEWS[description["kind"]] if "kind" in description else architecture(arch).view  # as in format 1
    view, task = kind(**with_tuples(description["preprocessing"])), task_of(arch).from_json(description)
    # The published scene networks have their coordinates last.
    needed = {"in_channels": view.network_options().get("in_channels")} | task.network_options()
    if any(
        value is not None and getattr(network.config, name, value) != value for name, value in needed.items()
    ):
        raise ShapegraphError("its labels, categories or inputs do not match its network")
    provenance = Provenance.from_json(description)
    return {
        "arch": arch,
        "network": network,
        "classes": classes,
        "preprocessing": view,
        "task": task,
        "provenance": provenance,
    }
