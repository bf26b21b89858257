"""The demo's meshes as the bytes of four common formats."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from shapegraph.geometry.shape import Shape


def _lines(template: str, rows: NDArray[np.number]) -> str:
    return (template + "\n") * len(rows) % tuple(rows.ravel().tolist())


def _counted_lists(mesh: Shape) -> str:
    return _lines("%.4f %.4f %.4f", mesh.points) + _lines("3 %d %d %d", mesh.faces)


def _stl(mesh: Shape) -> bytes:
    corners = mesh.points[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facets = np.zeros(len(corners), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
    facets["normal"], facets["corners"] = normals / np.linalg.norm(normals, axis=1, keepdims=True), corners
    return b"shapegraph demo".ljust(80) + len(facets).to_bytes(4, "little") + facets.tobytes()


def _obj(mesh: Shape) -> bytes:
    return (_lines("v %.4f %.4f %.4f", mesh.points) + _lines("f %d %d %d", mesh.faces + 1)).encode()


def _off(mesh: Shape) -> bytes:
    return f"OFF\n{len(mesh.points)} {len(mesh.faces)} 0\n{_counted_lists(mesh)}".encode()


def _ply(mesh: Shape) -> bytes:
    return (
        f"ply\nformat ascii 1.0\nelement vertex {len(mesh.points)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(mesh.faces)}\nproperty list uchar int vertex_indices\n"
        f"end_header\n{_counted_lists(mesh)}"
    ).encode()


ENCODERS: dict[str, Callable[[Shape], bytes]] = {".stl": _stl, ".obj": _obj, ".off": _off, ".ply": _ply}
