"""NumPy's NPY and NPZ. Nothing is unpickled."""

import io
import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.io.columns import LABEL_NAMES, MOST_COLUMNS, cloud_from_named, cloud_from_unnamed, unit_colors
from shapegraph.io.libraries import failures_as
from shapegraph.io.limits import check_bytes, check_complete
from shapegraph.io.ragged import Ragged

_NAMES = {
    "points": ("points", "vertices", "verts", "xyz", "pos", "positions", "coords", "coord", "v"),
    "faces": ("faces", "triangles", "tris", "face", "f"),
    "labels": LABEL_NAMES,
    "colors": ("colors", "colours", "color", "rgb"),
    "normals": ("normals", "normal"),
}


def read_npy(path: Path) -> Shape:
    return _cloud(_array(path.read_bytes()))


def read_npz(path: Path) -> Shape:
    with failures_as("truncated, or not an NPZ file"), zipfile.ZipFile(path) as archive:
        members = {member.filename.lower().removesuffix(".npy"): member for member in archive.infolist()}
        chosen = {
            part: members[name]
            for part, names in _NAMES.items()
            for name in reversed(names)
            if name in members
        }
        if len(members) == 1:
            chosen = {"points": archive.infolist()[0]}
        if "points" not in chosen:
            raise ShapeError(f"no array is named 'points' or 'vertices'; there are: {', '.join(members)}")
        check_bytes(sum(member.file_size for member in chosen.values()))
        arrays = {part: _array(archive.read(member)) for part, member in chosen.items()}

    cloud = _cloud(arrays.pop("points"))
    for part, array in arrays.items():
        if array.dtype.kind not in "biuf" and part != "labels":
            raise ShapeError(f"{part} must be real numbers, not {array.dtype}")
    parts: dict[str, Any] = dict(arrays)
    if (labels := parts.pop("labels", None)) is not None and labels.size > 1 and labels.dtype.kind in "biuf":
        parts["labels"] = labels.squeeze()  # a single label is the class of the whole shape
    if (colors := parts.get("colors")) is not None and colors.ndim == 2:
        parts["colors"] = unit_colors(colors[:, :3])
    if (faces := parts.get("faces")) is not None and faces.ndim == 2 and faces.shape[1] == 4:
        quads = Ragged(faces.ravel(), np.full(len(faces), 4))
        # VTK puts the number of corners before each triangle.
        parts["faces"] = faces[:, 1:] if (faces[:, 0] == 3).all() else quads.triangles(cloud.points)
    return replace(cloud, **parts)


def _array(data: bytes) -> NDArray[Any]:
    stream = io.BytesIO(data)
    with failures_as("truncated, or not an NPY file"):
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        )
        sizes, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise ShapeError("the array holds pickled Python objects; save plain numbers instead")
        row_bytes = max(1, math.prod(sizes[1:]) * dtype.itemsize)
        if 0 not in sizes:
            check_complete(math.prod(sizes[:1]), (len(data) - stream.tell()) // row_bytes, "rows")
        return np.load(io.BytesIO(data), allow_pickle=False)


def _cloud(array: NDArray[Any]) -> Shape:
    if array.dtype.names and array.ndim == 1:
        fields = {name: array[name] for name in array.dtype.names}
        return cloud_from_named(
            {name: f for name, f in fields.items() if f.ndim == 1 and f.dtype.kind in "iuf"}
        )
    if array.dtype.kind not in "iuf":
        raise ShapeError(f"points must be real numbers, not {array.dtype}")
    table = array[0] if array.ndim == 3 and len(array) == 1 else array
    if table.ndim == 2 and table.shape[1] > MOST_COLUMNS:
        table = table.T
    if table.ndim != 2 or not 3 <= table.shape[1] <= MOST_COLUMNS:
        raise ShapeError(f"the array has shape {array.shape}, but one cloud has shape (N, 3)")
    return cloud_from_unnamed(table)
