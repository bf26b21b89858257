"""STEP solids, meshed by Open CASCADE, in millimetres whatever the file's unit."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import IO

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.io.gltf import parse_gltf
from shapegraph.io.libraries import failures_as, optional

_MILLIMETRES_PER_METRE = 1000
# Relative to each edge, so that a screw and a hull are meshed alike.
_DEFLECTION = 0.01
_RADIANS_PER_SEGMENT = 0.3
_COMPLAINT = re.compile(rb"\* ERR \w+ : ([A-Za-z ]+)")
_STANDARD_OUTPUT = Lock()


def read_step(path: Path) -> Shape:
    cascadio = optional("cascadio", "step")
    data = path.read_bytes()
    start = data.find(b"ISO-10303-21;")
    if start < 0:
        raise ShapeError("not a STEP file: it does not begin with 'ISO-10303-21;'")
    if b"END-ISO-10303-21;" not in data:
        raise ShapeError("truncated: the file does not end with 'END-ISO-10303-21;'")
    # Open CASCADE meshes what it can of a damaged file, and tells of the rest only by printing.
    with TemporaryFile() as printed:
        with _output_into(printed), failures_as("not valid STEP"):
            glb = cascadio.load(
                data[start:],
                tol_linear=_DEFLECTION,
                tol_angular=_RADIANS_PER_SEGMENT,
                tol_relative=True,
                use_parallel=False,
            )
        printed.seek(0)
        if complaint := _COMPLAINT.search(printed.read()):
            raise ShapeError(f"the STEP file is damaged: {complaint[1].decode().strip().lower()}")
    if not glb:
        raise ShapeError("the STEP file is damaged, or has no surfaces")
    mesh = parse_gltf(glb, path.parent)
    return replace(mesh, points=mesh.points * _MILLIMETRES_PER_METRE, up="z")


@contextmanager
def _output_into(file: IO[bytes]) -> Iterator[None]:
    """Redirect the descriptor, since C++ does not print through `sys.stdout`."""
    with _STANDARD_OUTPUT:
        saved = os.dup(1)
        os.dup2(file.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(saved, 1)
            os.close(saved)
