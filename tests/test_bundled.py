import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import trimesh
from scipy.spatial.transform import Rotation

import shapegraph as sg
from benchmarks.town import town
from experiments.bundle import ANSWERS, furniture, shares, surface_points
from shapegraph.cli import main
from shapegraph.demo.parts import PARTS
from shapegraph.geometry.surface import sample_surface
from shapegraph.storage import BUNDLED

CLASSIFIERS = ["modelnet10-cad", "modelnet40", "modelnet40-any-pose"]
NAMES = [*CLASSIFIERS, "shapenet-parts"]


def facing(shape, quarters):
    turn = Rotation.from_euler("z", 90 * quarters, degrees=True)
    return sg.Shape(turn.apply(shape.points), shape.faces)


@pytest.mark.parametrize("name", NAMES)
def test_the_answers_are_those_given_when_the_model_was_bundled(name):
    model, pinned = sg.load(name), json.loads((ANSWERS / f"{name}.json").read_text())
    for label, shape in furniture().items():
        found = shares(model, shape)
        assert {other: found[other] for other in pinned[label]} == pytest.approx(pinned[label], abs=5e-3)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_furniture_is_known_along_every_axis(name):
    model = sg.load(name)
    for label, shape in furniture().items():
        answers = model.predict([facing(shape, quarters) for quarters in range(4)])
        assert [answer.label for answer in answers] == [label] * 4


@pytest.mark.parametrize("quarters", range(4))
def test_a_chair_is_cut_where_its_boxes_meet_without_being_told_what_it_is(quarters):
    model, points = sg.load("shapenet-parts"), surface_points(facing(furniture()["chair"], quarters))
    parts = np.array(model.classes)[model.legend.classes(model.segment(points))]
    expected = np.array(["chair/leg", "chair/seat", "chair/back"])[np.digitize(points[:, 2], [0.419, 0.471])]
    assert (parts == expected).mean() > 0.9


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply", "off"])
@pytest.mark.parametrize("unit", [0.001, 25.4])
def test_format_and_unit_do_not_change_the_answer(tmp_path, suffix, unit):
    model, chair = sg.load("modelnet40"), furniture()["chair"]
    trimesh.Trimesh(chair.points * unit, chair.faces).export(path := tmp_path / f"a.{suffix}")
    saved, original = model.predict([path, chair])
    assert saved.probabilities == pytest.approx(original.probabilities, abs=0.02)


@pytest.mark.parametrize("count", [512, 1_000_000])
def test_sparse_and_dense_clouds_are_known(count):
    for label, shape in furniture().items():
        (answer,) = sg.load("modelnet40").predict(sample_surface(shape.points, shape.faces, count))
        assert (answer.label, answer.too_sparse) == (label, False)


@pytest.mark.parametrize("name", ["modelnet40", "modelnet40-any-pose"])
def test_a_handful_of_points_gets_no_sure_answer(name, tmp_path, capsys):
    np.savetxt(path := tmp_path / "few.xyz", np.random.default_rng(0).random((10, 3)))
    assert main(["predict", str(path), "--model", name]) == 0
    assert "few.xyz (unsure: too few points)" in capsys.readouterr().out


def test_the_models_are_small_and_in_float16():
    assert sorted(folder.name for folder in BUNDLED.iterdir()) == ["ground.safetensors", "lidar", *NAMES]
    assert sum(file.stat().st_size for file in BUNDLED.rglob("*.*")) < 15e6
    for file in BUNDLED.rglob("*.safetensors"):
        assert {t.dtype for t in safetensors.torch.load_file(file).values() if t.ndim > 1} == {torch.float16}


def test_a_chair_saved_y_up_needs_no_option(tmp_path, capsys):
    chair = furniture()["chair"]
    lines = [f"v {x * 1000} {z * 1000} {-y * 1000}" for x, y, z in chair.points]
    (tmp_path / "a.obj").write_text("\n".join(lines + [f"f {a} {b} {c}" for a, b, c in chair.faces + 1]))
    assert main(["predict", str(tmp_path / "a.obj"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["label"] == "chair"


def test_the_any_pose_model_knows_a_chair_however_it_lies():
    chair = furniture()["chair"]
    turns = [*Rotation.random(6, rng=0), *Rotation.from_euler("xy", [[90, 0], [0, 90]], degrees=True)]
    answers = sg.load("modelnet40-any-pose").predict(
        [sg.Shape(t.apply(chair.points), chair.faces) for t in turns]
    )
    assert {answer.label for answer in answers} == {"chair"}


def test_a_run_of_the_same_name_comes_first_but_a_data_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "modelnet40" / "chair").mkdir(parents=True)
    assert not sg.load("modelnet40").preprocessing.aligned
    sg.load("modelnet40-any-pose").save("modelnet40")
    assert sg.load("modelnet40").preprocessing.aligned


def test_an_unknown_name_lists_the_bundled_ones():
    with pytest.raises(sg.ShapegraphError, match=f"one of lidar, {', '.join(NAMES)}"):
        sg.load("modelnet4")


@pytest.mark.parametrize(("confidence", "unsure"), [(0.69, True), (0.71, False)])
def test_low_confidence_is_marked(confidence, unsure):
    assert sg.Prediction({"a": confidence, "b": 1 - confidence}).unsure is unsure


def saved_y_up(shape):
    return sg.Shape(shape.points[:, [0, 2, 1]] * (1, 1, -1), shape.faces)


def chair_on_floor():
    floor = trimesh.creation.box((20, 20, 0.001))
    both = floor + trimesh.Trimesh(furniture()["chair"].points, furniture()["chair"].faces)
    return sg.Shape(both.vertices, both.faces)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_parts_and_clutter_are_unknown_and_furniture_is_not(name):
    model, rng = sg.load(name), np.random.default_rng(0)
    strangers = [*(PARTS[kind](8, rng) for kind in ("bolt", "gear", "nut", "washer")), chair_on_floor()]
    assert [answer.unknown for answer in model.predict(strangers)] == [True] * 5
    assert not any(answer.unknown for answer in model.predict(furniture().values()))


def test_predict_says_once_what_the_model_knows(tmp_path, capsys):
    for name, shape in {"a": chair_on_floor(), "b": chair_on_floor(), "c": furniture()["chair"]}.items():
        trimesh.Trimesh(shape.points, shape.faces).export(tmp_path / f"{name}.stl")
    assert main(["predict", str(tmp_path / "c.stl")]) == 0
    assert "knows" not in capsys.readouterr().err
    assert main(["predict", str(tmp_path)]) == 0
    out, err = capsys.readouterr()
    assert [line.split()[0] for line in out.splitlines()[1:]] == ["unknown", "unknown", "chair"]
    assert err.count("furniture and vehicles") == err.count("shapegraph train") == 1


def test_the_mesh_model_finds_the_up_axis_unless_it_is_given(tmp_path):
    model = sg.load("modelnet10-cad")
    for label, shape in furniture().items():
        lying = saved_y_up(shape)
        (tmp_path / label).mkdir()
        trimesh.Trimesh(lying.points, lying.faces).export(path := tmp_path / label / "a.stl")
        (found,), ((_, told),) = model.predict(path), model.predict_files(path, up="z")
        assert (found.label, found.unknown) == (label, False)
        assert told.probabilities[label] < 0.5
        assert model.predict(lying, up="z")[0].label == told.label
    assert sg.evaluate(tmp_path, model).accuracy == 1
    assert sg.evaluate(tmp_path, model, up="z").accuracy == 0


def test_the_mesh_model_refuses_a_cloud():
    with pytest.raises(sg.ShapeError, match=r"is a point cloud.*--model modelnet40"):
        sg.load("modelnet10-cad").predict(surface_points(furniture()["chair"]))


@pytest.mark.parametrize("category", [None, "chair"])
def test_the_part_model_finds_the_up_axis_unless_it_is_given(category):
    model, points = (
        sg.load("shapenet-parts"),
        saved_y_up(sg.Shape(surface_points(furniture()["chair"]))).points,
    )
    right = model.segment(points, category, up="y")
    assert (model.segment(points, category) == right).all()
    assert (model.segment(points, category, up="z") == right).mean() < 0.8


def test_the_part_model_refuses_a_survey_but_not_an_object_as_wide():
    model, survey = sg.load("shapenet-parts"), town(120, density=1).points
    with pytest.raises(sg.ShapeError, match="--model lidar"):
        model.segment(survey)
    assert len(model.segment(survey, "table")) == len(survey)
    for label, shape in furniture().items():
        assert set(model.segment(1000 * surface_points(shape))) <= set(model.legend.categories[label])
    with pytest.raises(sg.ShapeError, match="--model lidar"):
        model.segment(sg.Shape(1000 * surface_points(shape), unit=1.0))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_an_index_made_before_a_model_knew_strangers_still_takes_it(name, tmp_path):
    earlier = sg.load(name)
    view = replace(earlier.preprocessing, **{"needs_faces": False} if name == "modelnet10-cad" else {})
    replace(earlier, preprocessing=view, task=type(earlier.task)()).save(tmp_path / "earlier")
    (tmp_path / "shapes").mkdir()
    for (label, shape), model in zip(furniture().items(), (str(tmp_path / "earlier"), name), strict=True):
        trimesh.Trimesh(shape.points, shape.faces).export(tmp_path / "shapes" / f"{label}.stl")
        assert (
            main(["index", str(tmp_path / "shapes"), "--out", str(tmp_path / "index"), "--model", model]) == 0
        )
