"""Training in two real processes, which talk over the loopback interface."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy_parts
from toy_data import QUICK, QUICK_GRAPHS, contents, write_boxes, write_clouds

import shapegraph as sg
from shapegraph.models import create_model
from shapegraph.training.engine.feeding import shard
from shapegraph.training.engine.team import Team

WORKER = Path(__file__).with_name("team_worker.py")
STILL = {"network": {"dropout": 0}, "epochs": 1, "precision": "float32"}  # to compare with float64
UNBROKEN = {"points": 32, "k": 4, "epochs": 3, "batch_size": 16}


def torchrun(folder, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return subprocess.run(
        [*launcher, f"--master-port={port}", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )


def partly_labelled(seed):
    shape = toy_parts.table(seed)
    return replace(shape, labels=np.where(np.arange(150) < 18 * (seed % 8), -1, shape.labels))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Where two processes have trained one model after another."""
    root = tmp_path_factory.mktemp("team")
    write_clouds(root / "clouds", range(13), "train/{label}")
    write_clouds(root / "clouds", range(20, 23), "val/{label}")
    write_clouds(root / "nine", range(3))
    write_clouds(root / "three", range(1))
    write_clouds(root / "other", range(1, 4))
    write_boxes(root / "boxes", range(3))
    toy_parts.write_all(root / "parts/train", partly_labelled, range(7))
    toy_parts.write_all(root / "parts/val", partly_labelled, range(8, 11))
    jobs = {
        "unbroken": {"data": "../clouds", **UNBROKEN},
        "uneven": QUICK | STILL | {"data": "../nine", "validation": 0},
        "tiny": QUICK | STILL | {"data": "../three", "validation": 0},
        "parts": toy_parts.QUICK | STILL | {"data": "../parts"},
        "scans": toy_parts.QUICK | {"data": "../parts", "arch": "dgcnn-scene-small", "epochs": 1},
        "graphs": QUICK_GRAPHS | {"data": "../boxes", "size": "always"},
        "tuned": {"data": "../other", "start_from": "unbroken", "epochs": 1},
        "differing": QUICK | {"data": "../nine", "in process 1": {"data": "../other"}},
        "missing": QUICK | {"data": "../nowhere"},
    }
    result = torchrun(root, WORKER, "train_all", json.dumps(jobs))
    assert result.returncode == 0, result.stderr
    return root


def records(root, job):
    return [torch.load(root / f"process{rank}/{job}.pt", weights_only=True) for rank in (0, 1)]


def metrics(run):
    return list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))


@pytest.mark.parametrize(("job", "sizes"), [("uneven", [5, 4]), ("tiny", [3]), ("parts", [4, 3])])
def test_the_gradient_is_that_of_the_whole_batchs_mean_loss(root, job, sizes):
    model, both = sg.load(root / "process0" / job), records(root, job)
    network = create_model(model.arch, **asdict(model.network.config)).double()
    network.load_state_dict(both[0]["weights"])
    losses = []
    for size, (targets, clouds) in zip(sizes, (record["batch"] for record in both), strict=False):
        assert len(clouds) == size
        targets, logs = targets.flatten(), network(clouds.double()).flatten(0, -2).log_softmax(1)
        smoothing = 0 if model.legend else sg.Recipe().label_smoothing
        each = -(1 - smoothing) * logs[range(len(logs)), targets] - smoothing * logs.mean(1)
        losses.append(each[targets >= 0])
    if model.legend:
        assert abs(len(losses[0]) / len(losses[1]) - sizes[0] / sizes[1]) > 0.1  # shapes are not the weights
    loss = torch.cat(losses).mean()
    expected = torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, network.parameters())])
    for record in both:
        found = torch.cat([gradient.flatten() for gradient in record["gradients"].values()])
        assert (found - expected).norm() < 1e-3 * expected.norm()
    assert float(metrics(root / "process0" / job)[0]["train_loss"]) == pytest.approx(loss.item(), rel=1e-4)


@pytest.mark.parametrize("job", ["unbroken", "parts", "scans", "graphs", "tuned"])
def test_one_process_writes_the_run_and_both_get_the_model(root, job):
    saved = sg.load(root / "process0" / job).network.state_dict()
    for record in records(root, job):
        torch.testing.assert_close(record["final"], dict(saved), rtol=0, atol=0)
    assert not (root / "process1" / job).exists()


def test_each_validation_shape_counts_once(root):
    first, second = (record["judged"] for record in records(root, "unbroken"))
    assert (len(first), len(second), len({*first, *second})) == (5, 4, 9)
    run = root / "process0/unbroken"
    alone = sg.evaluate(root / "clouds", run, progress=False)
    assert (alone.split, alone.count) == ("validation", 9)
    assert float(metrics(run)[-1]["val_accuracy"]) == pytest.approx(alone.accuracy)


@pytest.mark.parametrize(
    ("job", "cause"),
    [("differing", "process 1: its data is not that of process 0"), ("missing", "not exist")],
)
def test_an_error_in_one_process_is_raised_in_both(root, job, cause):
    first, second = (record["error"] for record in records(root, job))
    assert first == second
    assert cause in first


def test_a_killed_worker_is_restarted_and_the_run_ends_as_an_unbroken_one(root, tmp_path):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in UNBROKEN.items()]
    command = json.dumps(["train", str(root / "clouds"), "--out=run", *options])
    result = torchrun(tmp_path, "--max-restarts=1", WORKER, "command_killed_once", command)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("step 0 in process 0") == result.stdout.count("The model is in") == 1
    assert result.stdout.count("step 5 in process 1") == 2
    run, unbroken = contents(tmp_path / "run"), contents(root / "process0/unbroken")
    for name in ("model.safetensors", "metrics.csv"):
        assert run[name] == unbroken[name]

    sg.train(out=tmp_path / "killed", resume=True, progress=False)  # in one process
    assert len(resumed := metrics(tmp_path / "killed")) == 3
    assert resumed[0] == metrics(tmp_path / "run")[0]


def test_an_existing_run_is_refused_once_and_no_restart_takes_it_over(root, tmp_path):
    before = contents(shutil.copytree(root / "process0/unbroken", tmp_path / "run"))
    result = torchrun(tmp_path, "--max-restarts=1", "-m", "shapegraph", "train", root / "clouds", "--out=run")
    messages = [line for line in result.stderr.splitlines() if line.startswith("shapegraph:")]
    assert result.returncode == 1
    assert len(messages) == 2  # one an attempt
    assert all("holds a run already" in message for message in messages)
    assert contents(tmp_path / "run") == before


@pytest.mark.parametrize("size", [1, 2, 3, 8])
@pytest.mark.parametrize("count", [2, 3, 5, 16, 31])
def test_each_example_counts_once_and_no_process_has_only_one(size, count):
    parts = [shard(np.arange(count), Team(rank, size)) for rank in range(size)]
    assert np.concatenate([own for own, counts in parts if counts]).tolist() == list(range(count))
    assert min(len(own) for own, _ in parts) >= 2
