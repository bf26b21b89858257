"""Put a finished run into the package, in float16, and pin its answers for the tests.

python -m experiments.bundle RUN NAME

Then `experiments.strangers` teaches a model of objects what it does not know.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import shapegraph as sg
from shapegraph.geometry.surface import sample_surface
from shapegraph.storage import BUNDLED
from shapegraph.trained.stored import write

ANSWERS = Path(__file__).parents[1] / "tests" / "bundled_answers"

_TABLE = [((0, 0, 0.7), (1.5, 0.9, 0.75))] + [
    ((x, y, 0), (x + 0.06, y + 0.06, 0.7)) for x in (0.05, 1.39) for y in (0.05, 0.79)
]
_CHAIR = [((0, 0, 0.42), (0.46, 0.44, 0.47)), ((0, 0.4, 0.47), (0.46, 0.44, 0.95))] + [
    ((x, y, 0), (x + 0.04, y + 0.04, 0.42)) for x in (0, 0.42) for y in (0, 0.4)
]
_SIDES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


def furniture() -> dict[str, sg.Shape]:
    """Meshes of boxes, by the class that they belong to."""
    corners, faces = np.indices((2, 2, 2)).reshape(3, 8).T, _SIDES[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return {
        name: sg.Shape(
            np.concatenate([np.where(corners, high, low) for low, high in boxes]).astype(float),
            np.concatenate([faces + 8 * index for index in range(len(boxes))]),
        )
        for name, boxes in (("table", _TABLE), ("chair", _CHAIR))
    }


def surface_points(shape: sg.Shape) -> NDArray[np.float64]:
    return sample_surface(shape.points, shape.faces, 2000)


def shares(model: sg.Model, shape: sg.Shape) -> dict[str, float]:
    """A classifier's probabilities, or the share of the surface that each part is given."""
    if not model.legend:
        return model.predict(shape)[0].probabilities
    classes = model.legend.classes(model.segment(surface_points(shape)))
    return {name: float(np.mean(classes == index)) for index, name in enumerate(model.classes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("name")
    arguments = parser.parse_args()
    write(BUNDLED / arguments.name, **vars(sg.load(arguments.run)), overwrite=True, half=True)
    model = sg.load(BUNDLED / arguments.name)
    answers = {
        name: dict(Counter(shares(model, shape)).most_common(3)) for name, shape in furniture().items()
    }
    ANSWERS.mkdir(exist_ok=True)
    (ANSWERS / f"{arguments.name}.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    main()
