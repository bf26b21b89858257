"""Which files hold shapes, and which reader each needs."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Axis, Shape
from shapegraph.io.validity import checked

_SUFFIXES = (".off", ".ply", ".stl", ".obj", ".npy", ".xyz")


def is_shape_file(path: Path) -> bool:
    """Whether the name is that of a mesh or point cloud. The file is not opened."""
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def read(path: str | os.PathLike[str], *, up: Axis | None = None) -> Shape:
    """Read a mesh or point cloud, in the file's own coordinates and order."""
    suffix = Path(path).suffix.lower()
    try:
        if suffix in (".npy", ".xyz"):
            shape = Shape((np.load(path) if suffix == ".npy" else np.loadtxt(path, ndmin=2))[:, :3])
        else:
            import trimesh

            mesh = trimesh.load(path, process=False)
            shape = Shape(mesh.vertices, getattr(mesh, "faces", []))  # type: ignore
    except Exception as error:
        raise ShapeError(str(error), str(path)) from error
    return checked(replace(shape, up=up or shape.up), str(path))
