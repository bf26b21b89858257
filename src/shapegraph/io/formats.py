"""Which files hold shapes, and which reader each needs."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Axis, Shape
from shapegraph.io.arrays import read_npy, read_npz
from shapegraph.io.gltf import read_gltf
from shapegraph.io.las import read_las
from shapegraph.io.limits import check_file
from shapegraph.io.obj import read_obj
from shapegraph.io.off import read_off
from shapegraph.io.pcd import read_pcd
from shapegraph.io.ply import read_ply
from shapegraph.io.step import read_step
from shapegraph.io.stl import read_stl
from shapegraph.io.table import read_table
from shapegraph.io.validity import checked

_READERS: dict[str, Callable[[Path], Shape]] = {
    ".off": read_off,
    ".stl": read_stl,
    ".obj": read_obj,
    ".ply": read_ply,
    **dict.fromkeys((".glb", ".gltf"), read_gltf),
    **dict.fromkeys((".step", ".stp"), read_step),
    **dict.fromkeys((".xyz", ".pts", ".txt", ".csv"), read_table),
    ".npy": read_npy,
    ".npz": read_npz,
    **dict.fromkeys((".las", ".laz"), read_las),
    ".pcd": read_pcd,
}
# The notes and lists that come with data sets share two extensions with point clouds.
_STRAY_TEXT = re.compile(
    r"""( read_?me.* | licen[cs]e.(mit|bsd|apache|cc).* | labels | info | (.*[-_. ])? (
        licen[cs]e | copying | notices? | notes? | authors | credits | citation | change(log|s) | sources
        | requirements | cmakelists | manifest | metadata | classes | categories | (class|shape)_?names
        | file_?list | (train|val|test)_?(files|list) | synsetoffset2category
    ) ) \.(txt|csv)""",
    re.IGNORECASE | re.VERBOSE,
)


def is_shape_file(path: Path) -> bool:
    """Whether the name is that of a mesh or point cloud. The file is not opened."""
    is_hidden = path.name.startswith((".", "~$"))
    return path.suffix.lower() in _READERS and not is_hidden and not _STRAY_TEXT.fullmatch(path.name)


def read(path: str | os.PathLike[str], *, up: Axis | None = None) -> Shape:
    """Read a mesh or point cloud, in the file's own coordinates and order.

    The shape's up axis is `up` if given, else Y for glTF and Z for other formats.
    Raises a `ShapeError` that names the file and the cause if it cannot be used.
    """
    file = Path(path)
    try:
        check_file(file)
        reader = _READERS.get(file.suffix.lower())
        if reader is None:
            raise ShapeError(f"unknown extension {file.suffix!r}; the known ones are {' '.join(_READERS)}")
        with np.errstate(all="ignore"):  # NaN and overflow are for the validity check to report
            shape = reader(file)
            return checked(replace(shape, up=up or shape.up))
    except ShapeError as error:
        raise ShapeError(error.cause, str(path)) from error.__cause__
    except OSError as error:
        raise ShapeError(f"cannot be read: {(error.strerror or str(error)).lower()}", str(path)) from error
    except MemoryError as error:
        raise ShapeError("too large for the free memory", str(path)) from error
