"""Scans from training to labelled files, with scan-net and with the tile network."""

import json
import shutil
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
import torch
from toy_scans import CORNER, classes_in, village, write_scan

import shapegraph as sg
from shapegraph.cli import main
from shapegraph.trained import segmenting
from shapegraph.views.pyramids import blocks

FOOT = 1200 / 3937
SMALL = {"points": 600, "batch_size": 4, "network": {"widths": (16, 16, 16), "depths": (1, 1, 1)}}
TILES = {
    "arch": "dgcnn-scene-small",
    "points": 256,
    "network": {"blocks": (16, 16), "embedding": 32, "hidden": (32,), "k": 8},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Trained on one scan with no labels along a strip, and with noise."""
    folder, (points, labels) = tmp_path_factory.mktemp("scans"), village()
    labels[points[:, 0] < CORNER[0] + 4], labels[:5], labels[5:9] = 0, 7, 18
    points[:5, 2] -= 20
    write_scan(folder / "data/a.laz", points, labels)
    sg.train(folder / "data", out=folder / "net", unlabelled=0, epochs=15, progress=False, **SMALL)
    sg.train(folder / "data", out=folder / "tiles", unlabelled=0, epochs=15, progress=False, **TILES)
    return folder


@pytest.fixture(params=["net", "tiles"])
def model(runs, request):
    return sg.load(runs / request.param)


def test_one_las_file_trains_scan_net_and_is_validated_on_an_area(runs):
    model, (points, labels) = sg.load(runs / "net"), village(1)
    assert (model.arch, model.classes) == ("scan-net", ("2 ground", "5 high vegetation", "6 building"))
    assert (model.segment(points) == labels).mean() > 0.98
    for name in ("net", "tiles"):
        assert np.genfromtxt(runs / name / "metrics.csv", names=True, delimiter=",")["val_accuracy"][-1] > 0.9


def test_order_a_round_offset_and_blocks_barely_change_labels(runs, monkeypatch):
    model, (points, _) = sg.load(runs / "net"), village(1, 120, 2)
    order, whole = np.random.default_rng(0).permutation(len(points)), model.segment(points)
    assert (model.segment(points[order] - CORNER * (1, 1, 0)) == whole[order]).all()
    monkeypatch.setattr(blocks, "_MOST_VOXELS", 8000)
    assert (model.segment(points) == whole).mean() > 0.999


def test_strays_change_no_other_label(model):
    rng, (points, _) = np.random.default_rng(0), village(1)
    strays = np.repeat(points[:12] + rng.choice([-30, -15, 60], (12, 1)) * (0, 0, 1), 4, axis=0)
    strays += rng.normal(0, 0.2, strays.shape)
    assert (model.segment(np.concatenate([points, strays]))[: len(points)] == model.segment(points)).all()


def test_noise_and_withheld_points_keep_their_class_and_are_not_scored(model, tmp_path):
    points, labels = village(1)
    labels[:3] = 7, 18, 9
    path = write_scan(tmp_path / "a.las", points, labels, withheld=np.arange(len(points)) == 2)
    assert model.segment(path)[:3].tolist() == [7, 18, 9]
    scores = sg.evaluate(tmp_path, model, progress=False)
    assert scores.confusion.sum() == len(points) - 3 and not scores.unknown_labels


@pytest.mark.parametrize("system", ["EPSG:2263", "EPSG:32631+6360", "EPSG:4326"])
def test_feet_and_degrees_give_the_labels_of_metres(model, tmp_path, system):
    points, labels = village(1)
    changed = points / {"EPSG:2263": FOOT, "EPSG:32631+6360": (1, 1, FOOT), "EPSG:4326": 1}[system]
    if system == "EPSG:4326":
        changed[:, 0], changed[:, 1] = pyproj.Transformer.from_crs(32631, 4326, True).transform(*points.T[:2])
    found = model.segment(write_scan(tmp_path / "a.las", changed, labels, system))
    assert (found == model.segment(points)).mean() > 0.97


def test_the_unit_of_a_cloud_counts_and_that_of_a_mesh_does_not(model):
    points, _ = village(1)
    expected = model.segment(points)
    assert (model.segment(sg.Shape(points / FOOT, unit=FOOT)) == expected).mean() > 0.97
    assert (model.segment(sg.Shape(points, np.array([[0, 1, 2]]), unit=0.001)) == expected).all()


def test_a_model_of_unknown_unit_takes_the_one_that_fits(model, tmp_path):
    points, labels = village(1)
    view, path = model.preprocessing, write_scan(tmp_path / "a.las", points / FOOT, labels, "EPSG:2263")
    lengths = {
        name: np.divide(value, FOOT).tolist()
        for name, value in vars(view).items()
        if name in ("voxel", "scale", "spacing", "tile_size")
    }
    for trained_on in (replace(view, is_metric=False), replace(view, is_metric=False, **lengths)):
        assert (replace(model, preprocessing=trained_on).segment(path) == model.segment(points)).mean() > 0.97


def test_a_scan_in_an_unstated_other_unit_is_warned_of(runs, caplog):
    model, (points, _) = sg.load(runs / "net"), village(1)
    model.segment(points)
    model.segment(village(1, 96, 0.5)[0])
    assert not caplog.text
    model.segment(points / FOOT)
    assert "states no unit" in caplog.text


def test_classes_can_be_kept_or_only_some_filled(runs, tmp_path):
    points, labels = village(1)
    given = np.resize([0, 9, 1], len(labels))
    command = ["segment", str(write_scan(tmp_path / "a.las", points, given)), "--model", str(runs / "net")]
    for option, is_kept in ((["--keep", "9,17"], given == 9), (["--only", "0"], given != 0)):
        assert main([*command, "--out", str(tmp_path / "b.laz"), "--overwrite", *option]) == 0
        found = classes_in(tmp_path / "b.laz")
        assert (found == given)[is_kept].all() and (found == labels)[~is_kept].mean() > 0.98


def test_confidence_and_height_are_written_in_the_files_unit(runs, tmp_path):
    points, labels = village(1)
    source = write_scan(tmp_path / "a.las", points / FOOT, labels, "EPSG:2263")
    sg.load(runs / "net").segment_file(source, tmp_path / "b.las", add=["confidence", "height_above_ground"])
    written = laspy.read(tmp_path / "b.las")
    assert np.median(written.height_above_ground[labels == 6]) == pytest.approx(6 / FOOT, abs=0.5)
    assert written.confidence.min() >= 1 / 3 and 0.7 < written.confidence.mean() <= 1
    with pytest.raises(sg.ShapegraphError, match="labels alone"):
        sg.load(runs / "tiles").segment_file(source, tmp_path / "c.las", add=["confidence"])


def test_labels_can_be_merged_and_several_ignored(tmp_path):
    points, labels = village()
    labels[::7], labels[1::7] = 0, 1
    write_scan(tmp_path / "train/a.las", points, labels)
    write_scan(tmp_path / "test/b.las", *village(1))
    model = sg.train(tmp_path, unlabelled=(0, 1), merge="5=6", epochs=1, progress=False, **SMALL)
    assert model.legend.codes == (2, 6)
    truth = sg.evaluate(tmp_path, model, progress=False).confusion.sum(axis=1)
    assert truth.tolist() == [(village(1)[1] == 2).sum(), (village(1)[1] > 2).sum()]


def test_every_channel_can_be_an_input():
    rng, (points, labels) = np.random.default_rng(0), village(width=24)
    labels = rng.integers(2, size=len(labels))
    returns = np.column_stack([labels + 1, 0 * labels + 2])
    shape = sg.Shape(
        points, colors=rng.random(points.shape), normals=points, intensity=points[:, 2], returns=returns
    )
    inputs = "color,normals,intensity,returns"
    model = sg.train([(shape, labels)], arch="scan-net", inputs=inputs, epochs=50, progress=False, **SMALL)
    assert (model.segment(shape) == labels).mean() > 0.9
    single = replace(shape, returns=np.ones_like(returns))
    assert (model.segment(replace(shape, returns=None)) == model.segment(single)).all()


def test_the_channels_that_all_scans_have_are_inputs_and_intensity_has_no_scale():
    rng, (points, _) = np.random.default_rng(0), village(width=24)
    labels = (rng.random(len(points)) < 0.3).astype(int)
    plain = sg.Shape(points, intensity=rng.uniform(100, 120, len(points)) * (1 + 3 * labels))
    colored = replace(plain, points=points * 1.1, colors=rng.random(points.shape))
    pairs = [(colored, labels), (plain, labels)]
    model = sg.train(pairs, arch="scan-net", epochs=15, validation=0, progress=False, **SMALL)
    assert model.preprocessing.inputs == ("intensity",)
    found = model.segment(plain)
    assert (found == labels).mean() > 0.9
    assert (model.segment(replace(plain, intensity=256 * plain.intensity)) == found).mean() > 0.99
    assert len(model.segment(points)) == len(points)


def test_training_starts_from_the_bundled_backbone_whatever_the_inputs(tmp_path, capsys):
    points, labels = village(width=24)
    shape = sg.Shape(points, intensity=points[:, 2], colors=np.random.default_rng(0).random(points.shape))
    options = {"arch": "scan-net", "epochs": 1, "learning_rate": 1e-9, "validation": 0, "voxel": 0.5}
    theirs = sg.load("lidar").network.down
    ours = sg.train([(shape, labels)], **options).network.down
    assert "from lidar" in capsys.readouterr().err
    torch.testing.assert_close(ours[4][1].features.weight, theirs[4][1].features.weight)
    # Nine features of the relief come first. Then it has two of returns, and we have colour and intensity.
    own, lent = (down[0][0].features.weight.unflatten(1, (2, -1)) for down in (ours, theirs))
    torch.testing.assert_close(own, torch.cat([lent[..., :9], torch.zeros(32, 2, 4), lent[..., 11:]], dim=2))

    for others in ({"pretrained": False}, {"network": {"depths": (1, 1, 1, 1, 2)}}):
        fresh = sg.train([(shape, labels)], **options, **others).network.down
        assert "from lidar" not in capsys.readouterr().err
        assert not torch.allclose(fresh[4][1].features.weight, theirs[4][1].features.weight, atol=0.01)


def test_fine_tuning_takes_its_voxels_and_inputs_from_the_new_scans():
    points, labels = village(width=24)
    room = sg.Shape(points / 10, intensity=points[:, 2])
    view = sg.train([(room, labels)], start_from="lidar", epochs=1, progress=False).preprocessing
    assert view.voxel < 0.15 and view.inputs == ("intensity",)
    with pytest.raises(sg.ShapegraphError, match="random weights"):
        sg.train([(room, labels)], start_from="lidar", pretrained=False)


def test_class_folders_of_small_las_files_are_still_classified(tmp_path):
    for seed in range(6):
        write_scan(tmp_path / f"kind{seed % 2}/{seed}.las", *village(seed, 10))
    assert sg.train(tmp_path, epochs=1, points=32, progress=False).legend is None


@pytest.fixture
def survey(tmp_path):
    """Four tiles, cut through the roofs."""
    points, labels = village(2, 64)
    tiles = ((points[:, :2] - CORNER[:2]) // 32.001).astype(int) @ (2, 1)
    for tile in range(4):
        write_scan(tmp_path / f"tiles/{tile}.laz", points[tiles == tile], labels[tiles == tile])
    return write_scan(tmp_path / "whole.laz", points, labels), tiles


def test_a_surveys_tiles_get_what_the_whole_gets(runs, survey, tmp_path):
    model, (whole, tiles) = sg.load(runs / "net"), survey
    model.segment_file(whole, tmp_path / "all.laz", add=["confidence"])
    assert len(list(model.segment_folder(tmp_path / "tiles", tmp_path / "out", add=["confidence"]))) == 4
    for tile in range(4):
        expected = laspy.read(tmp_path / "all.laz").confidence[tiles == tile]
        assert laspy.read(tmp_path / f"out/{tile}.laz").confidence == pytest.approx(expected, abs=0.01)


def test_a_copy_is_stale_when_any_tile_within_its_halo_changes(runs, tmp_path):
    model, (points, labels) = sg.load(runs / "net"), village(2, 30)
    strips = (points[:, 0] - CORNER[0]) // 10.001
    points[:, 1] += strips  # tiles are labelled from south to north
    for strip in range(3):
        write_scan(tmp_path / f"tiles/{strip}.laz", points[strips == strip], labels[strips == strip])
    for path, _ in model.segment_folder(tmp_path / "tiles", tmp_path / "out"):
        if path.name == "0.laz":  # while its strips wait for the other tiles
            write_scan(path, points[strips == 0][::2], labels[strips == 0][::2])
    for touching in ("0.laz", "1.laz"):
        (tmp_path / "out" / touching).unlink()
    with pytest.raises(sg.ShapegraphError, match=r"2\.laz exists"):
        list(model.segment_folder(tmp_path / "tiles", tmp_path / "out"))


def test_a_survey_resumes_is_shared_and_overwrites_nothing(runs, survey, tmp_path, monkeypatch, capsys):
    command = [
        "segment",
        str(tmp_path / "tiles"),
        "--model",
        str(runs / "net"),
        "--out",
        str(tmp_path / "out"),
    ]
    with monkeypatch.context() as patch:
        for name, value in {"TORCHELASTIC_RUN_ID": "a", "RANK": "1", "WORLD_SIZE": "2"}.items():
            patch.setenv(name, value)
        assert main(command) == 0
    first = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/*.laz")}
    assert len(first) == 2

    def killed(receipt, result, write=segmenting._Receipt.write):
        if result:
            raise KeyboardInterrupt
        write(receipt, result)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(segmenting._Receipt, "write", killed)
        list(sg.load(runs / "net").segment_folder(tmp_path / "tiles", tmp_path / "out"))
    (tmp_path / "tiles/broken.laz").write_text("no")
    capsys.readouterr()
    assert main([*command, "--json"]) == 1
    assert sum(json.loads(line)["points"] for line in capsys.readouterr().out.splitlines()) == len(survey[1])
    assert all(path.stat().st_mtime_ns == time for path, time in first.items())

    assert main([*command, "--keep", "6"]) != 0 and "--overwrite" in capsys.readouterr().err
    shutil.copy(tmp_path / "whole.laz", tmp_path / "out/0.laz")
    assert main(command) != 0 and len(classes_in(tmp_path / "out/0.laz")) == len(survey[1])
    assert main([*command[:-1], str(tmp_path / "tiles"), "--overwrite"]) != 0
