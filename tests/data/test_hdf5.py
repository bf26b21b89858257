import sys

import h5py
import numpy as np
import pytest

from shapegraph.data import Preprocessing, find_samples, prepare_samples
from shapegraph.errors import ShapegraphError


@pytest.fixture
def folder(tmp_path):
    """Posts standing along Y."""
    rng = np.random.default_rng(0)
    for name, count in (("train0", 260), ("test0", 2)):
        with h5py.File(tmp_path / f"ply_data_{name}.h5", "w") as archive:
            posts = rng.uniform(0, (1, 20, 1), (count, 16, 3))
            archive.create_dataset("data", data=posts, dtype="f4", compression="gzip")
            archive["label"] = (np.arange(count, dtype=np.uint8) % 2)[:, None]
    (tmp_path / "shape_names.txt").write_bytes(b"post\r\npole\r\n")
    (tmp_path / "train_files.txt").write_text("data/ply_data_train0.h5\n")
    return tmp_path


def test_rows_get_their_class_split_and_up_axis(folder):
    samples = find_samples(folder)
    assert [(s.row, s.label, s.split) for s in samples[:3]] == [
        (0, "post", "test"),
        (1, "pole", "test"),
        (0, "post", "train"),
    ]
    prepared = prepare_samples(samples, Preprocessing())
    assert len(set(prepared.digests)) == 262
    assert {np.ptp(shape.features, axis=0).argmax() for shape in prepared.shapes} == {2}


def test_one_bad_row_is_named(folder):
    with h5py.File(folder / "ply_data_test0.h5", "r+") as archive:
        archive["data"][1, 0, 0] = np.nan
    ((_, error),) = prepare_samples(find_samples(folder)[:2], Preprocessing()).failures
    assert "ply_data_test0.h5[1]" in str(error)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("shape_names.txt", b"post\n", "label 1"), ("ply_data_test0.h5", b"\x89HDF", "not a readable archive")],
)
def test_a_damaged_folder_is_refused(folder, name, content, cause):
    (folder / name).write_bytes(content)
    with pytest.raises(ShapegraphError, match=cause):
        find_samples(folder)


def test_without_h5py_the_error_says_what_to_install(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ShapegraphError, match="pip install h5py"):
        find_samples(folder)
