"""Train the `lidar` model into the package. SITES holds the files that `experiments.lidar.data` names.

python -m experiments.lidar SITES RUN
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import shapegraph as sg
from experiments.lidar.data import training_scans
from experiments.lidar.generated import BRIDGE, OTHER
from shapegraph.geometry import asprs
from shapegraph.storage import BUNDLED
from shapegraph.trained.stored import write
from shapegraph.views import Pyramids

RECIPE = replace(
    Pyramids.recipes["default"],
    batch_size=10,
    points=2000,
    epochs=4,
    step_limits=None,
    rare_label_weight=0.1,
    overlap_loss=0.5,
)
HEAD = replace(RECIPE, epochs=1, step_limits=(1500, 1500), body_rate=0)
"""Bridges teach the backbone what a deck is. A head that learns them takes flat roofs for decks too."""
SCALE = (0.56, 15.0)
"""That of a town in Lidar HD. A scan that states no unit is compared with it."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--resume", action="store_true")
    given = parser.parse_args()
    scans = list(training_scans(given.sites))

    def train(stage: str, bridges: int, **options: object) -> sg.Model:
        pairs = [(scan, np.where(scan.labels == BRIDGE, bridges, scan.labels)) for scan in scans]
        options |= {"arch": "scan-net", "voxel": 0.5, "inputs": "returns", "validation": 0}
        return sg.train(pairs, out=given.run / stage, resume=given.resume, **options)

    train("backbone", OTHER, recipe=RECIPE, pretrained=False)
    model = train("head", -1, recipe=HEAD, start_from=given.run / "backbone")
    view = replace(model.preprocessing, scale=SCALE)
    named = replace(model, classes=tuple(map(asprs.name, model.legend.codes)), preprocessing=view)
    write(BUNDLED / "lidar", **vars(named), overwrite=True, half=True)


if __name__ == "__main__":
    main()
