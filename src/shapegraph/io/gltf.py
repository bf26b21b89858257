"""glTF and GLB: every mesh of the default scene, where its nodes place it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.geometry.triangulate import fan_triangles, strip_triangles
from shapegraph.io.gltf_document import Document
from shapegraph.io.libraries import failures_as
from shapegraph.io.limits import check_count
from shapegraph.io.validity import check_indices, whole_numbers

_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
# Without their decoders these would read as a different shape.
_COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}
_INSTANCING = "EXT_mesh_gpu_instancing"

Placed = tuple[dict[str, Any], NDArray[np.float64]]


def read_gltf(path: Path) -> Shape:
    return parse_gltf(path.read_bytes(), path.parent)


def parse_gltf(data: bytes, folder: Path) -> Shape:
    with failures_as("truncated, or not valid glTF"):
        document = Document(data, folder)
        for extension in _COMPRESSIONS.intersection(document.tree.get("extensionsRequired", ())):
            raise ShapeError(f"{extension} is not supported; export without compression")
        placed = [item for item in _placed_primitives(document) if "POSITION" in item[0]["attributes"]]
        surfaces = [item for item in placed if item[0].get("mode", _TRIANGLES) >= _TRIANGLES]
        placed = surfaces or [item for item in placed if item[0]["mode"] == _POINTS]
        if not placed:
            raise ShapeError("the file has no surfaces or points")
        _check_totals(document, placed)
        return _joined([_shape(document, primitive, matrix) for primitive, matrix in placed])


def _placed_primitives(document: Document) -> Iterator[Placed]:
    tree = document.tree
    nodes = tree.get("nodes", [])
    if not nodes:
        yield from (
            (primitive, np.eye(4)) for mesh in tree.get("meshes", ()) for primitive in mesh["primitives"]
        )
        return
    if tree.get("scenes"):
        roots = document.item("scenes", tree.get("scene", 0)).get("nodes", [])
    else:
        roots = sorted(
            set(range(len(nodes))) - {child for node in nodes for child in node.get("children", ())}
        )
    pending = [(root, np.eye(4)) for root in reversed(roots)]
    seen = set()
    while pending:
        index, parent = pending.pop()
        if index in seen:
            raise ShapeError(f"node {index} has two parents, or is its own ancestor")
        seen.add(index)
        node = document.item("nodes", index)
        if _INSTANCING in node.get("extensions", ()):
            raise ShapeError(f"{_INSTANCING} is not supported; export without instancing")
        matrix = parent @ _local_matrix(node)
        pending += [(child, matrix) for child in reversed(node.get("children", ()))]
        if "mesh" in node:
            # The standard has a skinned mesh ignore its node's transform.
            placement = np.eye(4) if "skin" in node else matrix
            yield from (
                (primitive, placement) for primitive in document.item("meshes", node["mesh"])["primitives"]
            )


def _local_matrix(node: dict[str, Any]) -> NDArray[np.float64]:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    quaternion = np.array(node.get("rotation", (0, 0, 0, 1)), np.float64)
    x, y, z, w = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _check_totals(document: Document, placed: list[Placed]) -> None:
    """A small file can place one mesh very many times."""

    def total(accessors: list[int]) -> int:
        return sum(document.item("accessors", index)["count"] for index in accessors)

    check_count(total([primitive["attributes"]["POSITION"] for primitive, _ in placed]), "vertices")
    check_count(
        total([primitive["indices"] for primitive, _ in placed if "indices" in primitive]) // 3, "triangles"
    )


def _shape(document: Document, primitive: dict[str, Any], matrix: NDArray[np.float64]) -> Shape:
    attributes, linear = primitive["attributes"], matrix[:3, :3]
    points = document.array(attributes["POSITION"]) @ linear.T + matrix[:3, 3]
    faces = _faces(document, primitive, len(points))
    handedness = -1 if np.linalg.det(linear) < 0 else 1
    colors = document.array(attributes["COLOR_0"])[:, :3] if "COLOR_0" in attributes else None
    normals = None
    if "NORMAL" in attributes:
        # The cofactors are the inverse transpose up to scale, and exist for a flattened node too.
        normals = document.array(attributes["NORMAL"]) @ np.cross(linear[[1, 2, 0]], linear[[2, 0, 1]]).T
        normals *= handedness / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    return Shape(points, faces[:, ::handedness], colors=colors, normals=normals)


def _faces(document: Document, primitive: dict[str, Any], vertex_count: int) -> NDArray[np.int64]:
    mode = primitive.get("mode", _TRIANGLES)
    if mode == _POINTS:
        return np.empty((0, 3), np.int64)
    indices = np.arange(vertex_count)
    if "indices" in primitive:
        indices = whole_numbers(document.array(primitive["indices"]).ravel(), "face indices")
        check_indices(indices, vertex_count)
    if mode == _STRIP:
        return strip_triangles(indices)
    return fan_triangles(indices) if mode == _FAN else indices.reshape(-1, 3)


def _joined(parts: list[Shape]) -> Shape:
    def if_in_all(arrays: list[Any]) -> NDArray[Any] | None:
        return None if any(array is None for array in arrays) else np.concatenate(arrays)

    offsets = np.cumsum([0] + [len(part.points) for part in parts[:-1]])
    return Shape(
        np.concatenate([part.points for part in parts]),
        np.concatenate([part.faces + offset for part, offset in zip(parts, offsets, strict=True)]),
        colors=if_in_all([part.colors for part in parts]),
        normals=if_in_all([part.normals for part in parts]),
        up="y",
    )
