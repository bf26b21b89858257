"""ModelNet40 as PointNet's authors packed it: `data` (S, N, 3), Y up, and `label` (S, 1) in each archive."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapegraph.data.sample import Sample, Split
from shapegraph.errors import ShapeError, ShapegraphError

_BLOCK_ROWS = 256


def is_archive(path: Path) -> bool:
    return re.fullmatch(r"ply_data_(train|test).*\.h5", path.name) is not None


def archive_samples(path: Path) -> list[Sample]:
    """One sample for each row, with its class named by `shape_names.txt` beside the archive."""
    names_file = path.with_name("shape_names.txt")
    try:
        names = [line.strip() for line in names_file.read_text("utf-8-sig").strip().splitlines()]
    except (OSError, UnicodeError) as error:
        raise ShapegraphError(f"cannot read the class names in {names_file}: {error}") from error
    with _opened(path) as archive:
        size, labels = archive["data"].shape, archive["label"][:].ravel().astype(np.int64)
    if len(size) != 3 or size[0] != len(labels) or size[2] != 3:
        raise ShapeError(f"has data of size {size}, not ({len(labels)}, points, 3)", str(path))
    if unknown := set(labels.tolist()) - set(range(len(names))):
        raise ShapeError(f"has label {min(unknown)}, which {names_file.name} does not name", str(path))
    split: Split = "train" if path.name.startswith("ply_data_train") else "test"
    return [Sample(path, row, names[label], split) for row, label in enumerate(labels)]


def read_row(path: Path, row: int) -> NDArray[np.float64]:
    """The (N, 3) points of one shape."""
    block, within = divmod(row, _BLOCK_ROWS)
    status = path.stat()
    return _read_block(path, block, (status.st_ino, status.st_mtime_ns))[within].astype(np.float64)


@lru_cache(maxsize=1)
def _read_block(path: Path, block: int, file_version: object) -> NDArray[np.floating]:
    """Archives are compressed across rows, so a block of them costs hardly more than one."""
    with _opened(path) as archive:
        return archive["data"][block * _BLOCK_ROWS : (block + 1) * _BLOCK_ROWS]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import h5py
    except ImportError as error:
        raise ShapegraphError(f"reading {path} needs the 'hdf5' extra: pip install h5py") from error
    try:
        with h5py.File(path, "r") as archive:
            yield archive
    except (OSError, KeyError) as error:
        raise ShapeError(f"is not a readable archive with 'data' and 'label': {error}", str(path)) from error
