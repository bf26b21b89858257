import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from shapegraph.data import Preprocessing, Sample, prepare, prepare_samples
from shapegraph.data.workers import map_in_workers
from shapegraph.errors import ShapegraphError
from shapegraph.io import read

SETTINGS = Preprocessing(points=32, stored_points=64)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEGRAPH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def samples(tmp_path):
    rng = np.random.default_rng(0)
    for name, size in zip("abcd", (10, 50, 60, 40), strict=True):
        np.save(tmp_path / name, rng.random((size, 3)))
    return [Sample(tmp_path / f"{name}.npy") for name in "abcd"]


@pytest.fixture
def reads(monkeypatch):
    """The stems of the files that were read."""
    stems = []

    def recording_read(path, up):
        stems.append(path.stem)
        return read(path, up=up)

    monkeypatch.setattr("shapegraph.data.prepared.read", recording_read)
    return stems


def assert_prepared_right(samples, settings=SETTINGS, up=None):
    prepared = prepare_samples(samples, settings, up=up)
    assert prepared.samples == samples
    for i, sample in enumerate(samples):
        assert np.array_equal(prepared[i], prepare(read(sample.path, up=up), settings))
        assert prepared.digests[i] == hashlib.sha256(sample.path.read_bytes()).hexdigest()


def test_each_content_is_prepared_once(samples, reads, tmp_path):
    assert_prepared_right(samples[:3])
    copy = Sample(shutil.copy(samples[0].path, tmp_path / "copy.npy"))
    assert_prepared_right([*samples, copy])
    assert reads == ["a", "b", "c", "d"]


def test_a_change_is_seen_even_at_the_same_size_and_time(samples, reads):
    assert_prepared_right(samples)
    path = samples[1].path
    before = path.stat()
    np.save(path, np.load(path) ** 2)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_prepared_right(samples)
    assert reads[4:] == ["b"]


def test_other_settings_do_not_reuse_the_cache(samples):
    assert_prepared_right(samples)
    assert_prepared_right(samples, up="y")
    assert_prepared_right(samples, Preprocessing(points=16, stored_points=16))


@pytest.mark.parametrize("name", ["points.bin", "index.bin"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-7], lambda data: b"", lambda data: data[:35] + b"\xff\x01" * 9 + data[53:], None],
    ids=["interrupted", "emptied", "overwritten", "deleted"],
)
def test_a_damaged_cache_is_mended(samples, reads, cache, name, damage):
    prepare_samples(samples, SETTINGS)
    (path,) = cache.glob(f"*/{name}")
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert_prepared_right(samples)
    reads.clear()
    assert_prepared_right(samples)
    assert reads == []


def test_simultaneous_starts_share_the_work(samples, reads):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(assert_prepared_right, [samples] * 4))
    assert reads == ["a", "b", "c", "d"]


def test_worker_processes_give_the_same_points_and_failures(samples, monkeypatch):
    monkeypatch.setattr(
        "shapegraph.data.prepared.parallel_map", partial(map_in_workers, workers=2, chunk_size=1)
    )
    np.save(samples[0].path, np.ones((9, 3)))
    ((_, error),) = prepare_samples(samples, SETTINGS).failures
    assert "a.npy" in error.source
    assert_prepared_right(samples[1:])


def test_bad_files_are_listed_and_the_rest_go_on(samples, tmp_path):
    for name in ("cut.npy", "twin.npy"):
        (tmp_path / name).write_bytes(samples[0].path.read_bytes()[:-20])
    np.save(tmp_path / "dot", np.ones((9, 3)))
    bad = [Sample(tmp_path / f"{name}.npy") for name in ("cut", "twin", "dot", "missing")]
    prepared = prepare_samples(bad + samples, SETTINGS, progress=True)
    assert prepared.samples == samples
    assert [(sample, error.source) for sample, error in prepared.failures] == [(s, str(s.path)) for s in bad]


def test_a_file_replaced_during_preparation_does_not_poison_the_cache(samples, monkeypatch):
    original = samples[0].path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(
            "shapegraph.data.prepared.read", lambda path, up: read(shutil.copy(samples[1].path, path))
        )
        ((_, error),) = prepare_samples(samples[:1], SETTINGS).failures
    assert "changed" in error.cause
    samples[0].path.write_bytes(original)
    assert_prepared_right(samples)


def test_an_unusable_cache_folder_says_how_to_move_it(samples, cache):
    cache.touch()
    with pytest.raises(ShapegraphError, match="SHAPEGRAPH_CACHE"):
        prepare_samples(samples, SETTINGS)
