"""Whether rigid subset mixing (Lee et al. 2021) improves the recipe of `modelnet40`, on validation shapes.

python -m experiments.mixing ModelNet40 [--epochs N]
"""

import argparse
import csv
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from torch.nn.functional import cross_entropy

import shapegraph as sg
from benchmarks.common import print_row
from shapegraph.tasks.classification.objective import ClassObjective

OPTIONS = {
    "arch": "dgcnn-pyramid",
    "recipe": "long-upright",
    "points": 256,
    "validation": 0.2,
    "size": "never",
}


def mixed(clouds):
    """Half of the clouds get up to half of their points from the cloud before. Also returns those shares."""
    batch, points, _ = clouds.shape
    counts = torch.randint(points // 2, (batch, 1)) * torch.randint(2, (batch, 1))
    anchors = clouds[torch.arange(batch), torch.randint(points, (batch,))][:, None]
    ranks = (clouds - anchors).square().sum(2).argsort(1).argsort(1)
    is_lost, is_given = ranks < counts, ranks.roll(1, 0) < counts
    result = clouds.clone()
    result[is_lost] = ((clouds - anchors).roll(1, 0) + anchors)[is_given]
    return result, counts[:, 0] / points


def mixed_loss(objective, network, answers, clouds):
    (clouds, shares), targets = mixed(clouds), answers[:, 0]
    logits = network(clouds).float()
    own, other = (
        cross_entropy(logits, each, label_smoothing=objective.recipe.label_smoothing, reduction="none")
        for each in (targets, targets.roll(1))
    )
    right = (logits.argmax(1) == targets).float().mean()
    return torch.stack([own.lerp(other, shares).mean(), right]), targets.new_full((), len(targets))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=30)
    given = parser.parse_args()
    print_row(["", "Accuracy", "Class-mean accuracy"], header=True)
    for name, loss in {"Without mixing": ClassObjective.loss, "With mixing": mixed_loss}.items():
        with TemporaryDirectory() as run, patch.object(ClassObjective, "loss", loss):
            sg.train(given.data, out=run, epochs=given.epochs, device="cpu", **OPTIONS)
            *_, last = csv.DictReader(Path(run, "metrics.csv").read_text().splitlines())
        print_row(
            [name, *(f"{100 * float(last[key]):.1f}" for key in ("val_accuracy", "val_class_accuracy"))]
        )


if __name__ == "__main__":
    main()
