"""Tiny data sets of clouds that any working classifier tells apart."""

import numpy as np

PROPORTIONS = {"ball": (1, 1, 1), "plate": (1, 1, 0.05), "rod": (0.1, 0.1, 1)}
QUICK = {"points": 32, "k": 4, "epochs": 2, "progress": False}


def cloud(label, seed):
    rng = np.random.default_rng([seed, *label.encode()])
    return rng.uniform(-1, 1, (80, 3)) * PROPORTIONS[label]


def write_clouds(root, seeds, place="{label}", labels=PROPORTIONS):
    """One file for each label and seed, in the folder `place` under `root`."""
    for label in labels:
        folder = root / place.format(label=label)
        folder.mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            np.save(folder / f"{label}{seed}.npy", cloud(label, seed))
    return root


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".lock"}
