"""Models that a release saved must keep opening. Add a folder for each new format version; change none."""

import json
from pathlib import Path

import pytest
from toy_data import PROPORTIONS, box

import shapegraph as sg

STORED = sorted(Path(__file__).with_name("stored_models").glob("*/*"))


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_stored_model_gives_the_answers_it_gave_when_it_was_saved(folder):
    model, saved = sg.load(folder), json.loads((folder / "answers.json").read_text())
    for label, sides in PROPORTIONS.items():
        (prediction,) = model.predict([box(sides)])
        assert prediction.label == label
        assert prediction.probabilities == pytest.approx(saved[label], abs=1e-3)


def test_every_kind_of_network_is_stored():
    assert {type(sg.load(folder).network).__name__ for folder in STORED} == {"CADGCN", "DGCNN", "PointNet"}
