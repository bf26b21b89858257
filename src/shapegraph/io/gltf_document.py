"""The JSON and buffers of a glTF 2.0 asset, and the arrays stored in them."""

import base64
import json
import os
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
from numpy.typing import NDArray

from shapegraph.errors import ShapeError
from shapegraph.io.limits import check_count, check_file

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}


class Document:
    def __init__(self, data: bytes, folder: Path) -> None:
        self._folder = folder
        self._buffers: dict[int, bytes] = {}
        text, self._embedded = _glb_chunks(data) if data.startswith(b"glTF") else (data, b"")
        self.tree: dict[str, Any] = json.loads(text)
        if not str(self.tree["asset"]["version"]).startswith("2"):
            raise ShapeError("only glTF 2.0 is supported")

    def item(self, kind: str, index: int) -> dict[str, Any]:
        if not 0 <= index < len(self.tree[kind]):
            raise ShapeError(f"index {index} is out of range for the file's {kind}")
        return self.tree[kind][index]

    def array(self, index: int) -> NDArray[Any]:
        """An accessor's (count, width) values."""
        accessor = self.item("accessors", index)
        sizes = accessor["count"], _WIDTHS[accessor["type"]]
        check_count(sizes[0], "values")
        dtype = np.dtype(_COMPONENTS[accessor["componentType"]])
        values = self._view(accessor, sizes, dtype) if "bufferView" in accessor else np.zeros(sizes, dtype)
        if sparse := accessor.get("sparse"):
            index_type = np.dtype(_COMPONENTS[sparse["indices"]["componentType"]])
            changed = self._view(sparse["indices"], (sparse["count"], 1), index_type)[:, 0]
            values = values.copy()
            values[changed] = self._view(sparse["values"], (sparse["count"], sizes[1]), dtype)
        return np.maximum(values / np.iinfo(dtype).max, -1) if accessor.get("normalized") else values

    def _view(self, user: dict[str, Any], sizes: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
        view = self.item("bufferViews", user["bufferView"])
        data = memoryview(self._buffer(view["buffer"]))[view.get("byteOffset", 0) :][: view["byteLength"]]
        stride = view.get("byteStride") or sizes[1] * dtype.itemsize
        return np.ndarray(sizes, dtype, data, user.get("byteOffset", 0), (stride, dtype.itemsize))

    def _buffer(self, index: int) -> bytes:
        if index not in self._buffers:
            buffer = self.item("buffers", index)
            data = self._load(buffer["uri"]) if "uri" in buffer else self._embedded
            _check_length(data, buffer["byteLength"])
            self._buffers[index] = data
        return self._buffers[index]

    def _load(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        relative = Path(os.path.normpath(unquote(uri).replace("\\", "/")))
        if urlsplit(uri).scheme or relative.anchor or ".." in relative.parts:
            raise ShapeError(f"the buffer {uri[:80]!r} is outside the file's folder, and is not opened")
        path = self._folder / relative
        if not path.is_file():
            raise ShapeError(f"the buffer file {str(relative)!r} is missing")
        check_file(path)
        return path.read_bytes()


def _check_length(data: bytes, declared: int) -> None:
    if len(data) < declared:
        raise ShapeError(f"truncated: {declared} bytes declared, {len(data)} found")


def _glb_chunks(data: bytes) -> tuple[bytes, bytes]:
    """The JSON chunk and the binary one. Each follows its length and type."""
    version, length, text_length = struct.unpack_from("<3I", data, 4)
    if version != 2:
        raise ShapeError("only glTF 2.0 is supported")
    _check_length(data, length)
    return data[20 : 20 + text_length].rstrip(b"\0"), data[28 + text_length : length]
