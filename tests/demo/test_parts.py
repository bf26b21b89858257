from collections import Counter

import numpy as np
import pytest

from shapegraph.data import find_samples
from shapegraph.demo.mesh_files import ENCODERS
from shapegraph.demo.parts import PARTS, write_parts
from shapegraph.demo.solids import drilled, polygon
from shapegraph.io import read


def volume(mesh):
    return np.linalg.det(mesh.points[mesh.faces]).sum() / 6


def test_the_folder_is_a_seeded_data_set_of_distinct_files(tmp_path):
    contents = []
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_parts(tmp_path / name, train=3, test=2, seed=seed)
        samples = find_samples(tmp_path / name)
        contents.append({sample.path.read_bytes() for sample in samples})
    assert Counter(sample.split for sample in samples) == {"train": 18, "test": 12}
    assert {sample.path.suffix for sample in samples} == {".stl", ".obj", ".off", ".ply"}
    assert len(contents[0]) == 30
    assert contents[0] == contents[1]
    assert not contents[0] & contents[2]


@pytest.mark.parametrize("name", PARTS)
def test_parts_are_closed_and_face_outward(name):
    mesh = PARTS[name](6.0, np.random.default_rng(0))
    sides = Counter(zip(mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel(), strict=True))
    assert all(sides[b, a] == 1 for a, b in sides)
    assert volume(mesh) > 0


@pytest.mark.parametrize("suffix", ENCODERS)
def test_a_written_nut_has_the_volume_of_its_formula(tmp_path, suffix):
    path = tmp_path / f"nut{suffix}"
    path.write_bytes(ENCODERS[suffix](drilled(polygon(6, 10), 6, 5)))
    hexagon, bore = np.sqrt(3) / 2 * 10**2, 24 / 2 * 3**2 * np.sin(2 * np.pi / 24)
    assert volume(read(path)) == pytest.approx(5 * (hexagon - bore), rel=1e-4)
