"""Train the ground filter into the package. SITES holds the files that `experiments.lidar.data` names.

python -m experiments.lidar.ground SITES [--steps N]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from tqdm import trange

from experiments.lidar.data import ground_scans
from experiments.lidar.generated import GROUND, LOW_NOISE, WATER
from shapegraph.trained.stored import weights_of
from shapegraph.training.engine.optimizers import create_optimizers, step_optimizers
from shapegraph.views import Pyramids
from shapegraph.views.pyramids import ground
from shapegraph.views.pyramids.blocks import Cells
from shapegraph.views.pyramids.columns import find_columns, find_strays
from shapegraph.views.pyramids.floors import find_floors
from shapegraph.views.pyramids.pyramid import join

RECIPE = replace(Pyramids.recipes["default"], learning_rate=0.008, weight_decay=0.02)
CROPS = ((6, 2000), (4, 3500), (2, 8000))
"""How many a step, and the floors in each. Only large ones show a whole hall."""
COSTS = torch.tensor([1, 2.5, 2.5])
"""A missed floor of the ground is spanned, but a false one pulls up or down all around it."""


def examples(scans):
    """The floors of each block of each (scan, voxel): their points, features and kinds, or -1 for unknown."""
    for scan, voxel in scans:
        cells = Cells(scan.points, voxel)
        for block in map(cells.block, cells.split()):
            columns, levels = find_columns(block.points)
            floors = find_floors(columns, ~find_strays(columns, levels, low=False))
            labels = scan.labels[block.rows[floors.rows]]
            cases = [np.isin(labels, (GROUND, WATER)), labels == LOW_NOISE, labels >= 0]
            kinds = np.select(cases, [ground.GROUND, ground.STRAY, ground.OBJECT], -1)
            yield floors.points, floors.features.astype(np.float16), kinds.astype(np.int8)


def crop(example, count, rng):
    points, features, kinds = example
    at = (points[:, :2] - points[rng.integers(len(points)), :2]) @ np.array([1, 1j], np.complex64)
    rows = np.argpartition(abs(at), min(count, len(at) - 1))[:count]
    at = (at[rows] if rng.random() < 0.5 else at[rows].conj()) * np.exp(2j * np.pi * rng.random())
    moved = np.column_stack([at.real, at.imag, points[rows, 2]])
    moved += rng.uniform(0, 32, 3) - moved.min(axis=0)
    pyramid, order = ground.floor_pyramid(moved.astype(np.float32), features[rows].astype(np.float32))
    return pyramid, kinds[rows[order]]


def train(blocks, steps):
    torch.manual_seed(0)
    network, rng = ground.GroundNet(), np.random.default_rng(0)
    optimizers = create_optimizers(RECIPE, network.parameters(), network.output)
    chances = np.sqrt([len(points) for points, _, _ in blocks])
    for step in trange(steps, mininterval=20):
        count, size = CROPS[step % len(CROPS)]
        chosen = rng.choice(len(blocks), count, p=chances / chances.sum())
        pyramids, kinds = zip(*(crop(blocks[i], size, rng) for i in chosen), strict=True)
        logits = network(*map(torch.from_numpy, join(pyramids).arrays))
        targets = torch.from_numpy(np.concatenate(kinds)).long()
        network.zero_grad()
        cross_entropy(logits.T[None], targets[None], COSTS, ignore_index=-1).backward()
        step_optimizers(optimizers, RECIPE.learning_rate * min((step + 1) / 100, 1 - step / steps))
        # A step's few crops are unlike the whole, so the last statistics average over many.
        for module in network.modules() if step == steps - 200 else ():
            module.momentum = 0.01
    return network


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", type=Path)
    parser.add_argument("--steps", type=int, default=14_000)
    given = parser.parse_args()
    network = train(list(examples(ground_scans(given.sites))), given.steps)
    ground.WEIGHTS.write_bytes(weights_of(network, half=True))


if __name__ == "__main__":
    main()
