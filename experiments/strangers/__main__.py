"""Teach a bundled model which shapes it does not know, and which way is up. Its weights stay as they are.

python -m experiments.strangers NAME DATA [--objects ModelNet40] [--features FILE]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import shapegraph as sg
from experiments.strangers.features import of_clouds, of_meshes, of_objects, of_other_objects
from shapegraph.storage import BUNDLED
from shapegraph.tasks.classification.familiarity import Familiarity
from shapegraph.tasks.segmentation.screening import Screening
from shapegraph.trained.stored import write

_DOUBTED = 0.15
"""The share of upright shapes that get a second look. Less would save time, and miss more lying ones."""
_REFUSED = 0.002
"""The share of objects that look like surveys. Less would let more surveys through."""


def _clouds(model, found):
    familiarity = Familiarity.against(found["strangers"], found["training"], found["validation"])
    provenance = replace(model.provenance, subject="furniture and vehicles, and some household things")
    return replace(model, task=replace(model.task, familiarity=familiarity), provenance=provenance)


def _meshes(model, found):
    own = found["training"], found["validation"]
    familiarity = Familiarity.against(found["strangers"], *own)
    upright = Familiarity.against(found["lying"], *own, _DOUBTED)
    return replace(
        model,
        preprocessing=replace(model.preprocessing, needs_faces=True),
        task=replace(model.task, familiarity=familiarity, upright=upright),
        provenance=replace(model.provenance, subject="ten kinds of furniture"),
    )


def _objects(model, found):
    every = torch.cat([found[name] for name in ("training", "lying", "parts", "others")])
    objects = Familiarity.against(found["surveys"], every, found["validation"], _REFUSED)
    lying = torch.cat([found["lying"], found["more_lying"]])
    standing = torch.cat([found["training"], found["more"]])
    # Both sides are real shapes, so less noise is needed.
    upright = Familiarity.against(lying, standing, found["validation"], _DOUBTED, noise=0.5)
    return replace(model, task=replace(model.task, screening=Screening(objects, upright)))


LESSONS = {
    "modelnet40": (of_clouds, _clouds),
    "modelnet40-any-pose": (of_clouds, _clouds),
    "modelnet10-cad": (of_meshes, _meshes),
    "shapenet-parts": (of_objects, _objects),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=LESSONS)
    parser.add_argument("data", type=Path, help="what the model was trained on")
    parser.add_argument("--objects", type=Path, help="for shapenet-parts: objects of other kinds")
    parser.add_argument("--features", type=Path, help="a file that keeps the features for the next run")
    arguments = parser.parse_args()
    model, (measure, teach), kept = (
        sg.load(BUNDLED / arguments.name),
        LESSONS[arguments.name],
        arguments.features,
    )
    if model.legend and not arguments.objects:
        parser.error(f"{arguments.name} needs --objects")
    if kept and kept.exists():
        found = torch.load(kept)
    else:
        found = measure(model, arguments.data, np.random.default_rng(0))
    if model.legend and "others" not in found:
        found["others"] = of_other_objects(model, arguments.objects)
    if kept:
        torch.save(found, kept)
    write(BUNDLED / arguments.name, **vars(teach(model, found)), overwrite=True, half=True)


if __name__ == "__main__":
    main()
