"""Training on a real GPU."""

import csv

import numpy as np
import pytest
import torch
import toy_parts
from toy_data import QUICK, QUICK_GRAPHS, cloud, write_boxes, write_clouds
from toy_scans import village

import shapegraph as sg
from shapegraph import ops
from shapegraph.training.engine import capture, loop
from shapegraph.training.engine.step import Step

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

# 39 shapes make batches of 10 and 9, each of which comes often enough in both stages to be captured.
STAGED = QUICK | {"epochs": 12, "batch_size": 10, "validation": 0, "precision": "float32"}


@pytest.fixture
def data(tmp_path):
    return write_clouds(tmp_path / "data", range(13))


def losses(run):
    return [
        float(row["train_loss"]) for row in csv.DictReader((run / "metrics.csv").read_text().splitlines())
    ]


@pytest.mark.parametrize("kernels", ["none", "all"])
@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
def test_replayed_steps_are_the_eager_ones(data, tmp_path, monkeypatch, optimizer, kernels):
    """The rate is low, so that rounding does not grow, and falls, so that a frozen one would show."""
    recipe = sg.Recipe(optimizer=optimizer, learning_rate=3e-4, point_stages=((16, 0.5),))
    replays, replay, models = [], torch.cuda.CUDAGraph.replay, {}
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    for name, is_on in (("eager", False), ("replayed", True)):
        monkeypatch.setattr(capture, "is_switched_on", lambda _, is_on=is_on: is_on)
        with ops.cuda_kernels(kernels):
            models[name] = sg.train(data, out=tmp_path / name, recipe=recipe, device="cuda", **STAGED)
    assert len(replays) == 12 * 4 - 4 * 3
    assert losses(tmp_path / "replayed") == pytest.approx(losses(tmp_path / "eager"), rel=0.01)
    eager, replayed = (dict(model.network.named_parameters()) for model in models.values())
    torch.testing.assert_close(replayed, eager, atol=2e-3, rtol=0)


def test_a_step_of_the_kernels_never_waits_for_the_device(data, monkeypatch):
    take_step = Step.__call__

    def strict_step(step, drawn, learning_rate):
        torch.cuda.set_sync_debug_mode("error" if drawn.step >= 4 else "default")
        try:
            return take_step(step, drawn, learning_rate)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Step, "__call__", strict_step)
    monkeypatch.setattr(capture, "is_switched_on", lambda _: False)
    with ops.cuda_kernels("all"):
        assert sg.train(data, device="cuda", **STAGED | {"precision": "auto"}).device.type == "cuda"


@pytest.mark.parametrize("captured", [False, True])
def test_every_task_learns_and_its_model_loads_on_the_cpu(data, tmp_path, monkeypatch, captured):
    monkeypatch.setattr(capture, "is_switched_on", lambda _: captured)
    parts = toy_parts.write_all(tmp_path / "parts", toy_parts.table, range(12))
    jobs = {
        "clouds": (data, QUICK),
        "aligned": (data, QUICK | {"pose": "any", "size": "always"}),
        "graphs": (write_boxes(tmp_path / "boxes", range(8)), QUICK_GRAPHS),
        "objects": (parts, toy_parts.QUICK),
        "scans": (parts, toy_parts.QUICK | {"arch": "dgcnn-scene-small"}),
    }
    states = torch.get_rng_state(), torch.cuda.get_rng_state()
    for name, (folder, options) in jobs.items():
        model = sg.train(folder, out=tmp_path / name, device="cuda", **options | {"epochs": 30})
        assert losses(tmp_path / name)[-1] < 0.8 * losses(tmp_path / name)[0]
        on_cpu, shape = sg.load(tmp_path / name, device="cpu"), toy_parts.table(50)
        if model.legend:
            assert (model.segment(shape) == on_cpu.segment(shape)).mean() > 0.95
        else:
            assert np.allclose(model.embed(cloud("rod", 50)), on_cpu.embed(cloud("rod", 50)), atol=0.02)
    assert all(map(torch.equal, states, (torch.get_rng_state(), torch.cuda.get_rng_state())))


def test_scan_net_learns_and_labels_as_on_the_cpu(tmp_path):
    options = {"arch": "scan-net", "recipe": "fast", "validation": 0, "progress": False}
    model = sg.train([village(0), village(2)], out=tmp_path / "run", device="cuda", **options)
    points, labels = village(1)
    assert (model.segment(points) == labels).mean() > 0.95
    for name in (tmp_path / "run", "lidar"):
        found, expected = (sg.load(name, device=device).segment(points) for device in ("cuda", "cpu"))
        assert (found == expected).mean() > 0.999


def test_a_face_classifier_learns_and_predicts_as_on_the_cpu(tmp_path):
    folder, options = write_boxes(tmp_path / "boxes", range(8)), {"epochs": 60, "progress": False}
    model = sg.train(folder, out=tmp_path / "run", arch="face-classifier", device="cuda", **options)
    on_cpu = dict(sg.load(tmp_path / "run").predict_files(folder))
    for path, prediction in model.predict_files(folder):
        assert prediction.label == path.parent.name
        assert prediction.probabilities == pytest.approx(on_cpu[path].probabilities, abs=1e-3)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_resumes_on_another_device(data, tmp_path, monkeypatch, first, second):
    save = loop.Loop._save

    def save_then_stop(self):
        save(self)
        if self._history.step == 24:
            raise KeyboardInterrupt

    monkeypatch.setattr(capture, "is_switched_on", lambda _: True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(loop.Loop, "_save", save_then_stop)
        sg.train(data, out=tmp_path / "run", device=first, **STAGED)
    assert sg.train(out=tmp_path / "run", resume=True, device=second).device.type == second
    history = losses(tmp_path / "run")
    assert len(history) == 12
    assert history[6] < 0.8 * history[0]
