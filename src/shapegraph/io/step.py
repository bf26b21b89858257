"""STEP solids, meshed by Open CASCADE, in millimetres whatever the file's unit."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Lock

from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Shape
from shapegraph.io.gltf import parse_gltf
from shapegraph.io.libraries import failures_as, optional

_MILLIMETRES_PER_METRE = 1000
# Relative to each edge, so that a screw and a hull are meshed alike.
_DEFLECTION = 0.01
_RADIANS_PER_SEGMENT = 0.3
_STRING_OR_COMMENT = re.compile(rb"'[^']*'|/\*.*?(?:\*/|\Z)", re.DOTALL)
_ONE_AT_A_TIME = Lock()


def read_step(path: Path) -> Shape:
    cascadio = optional("cascadio", "step")
    data = path.read_bytes()
    _check_whole(data)
    with _ONE_AT_A_TIME, _output_to_stderr(), failures_as("not valid STEP"):
        glb = cascadio.load(
            data[data.index(b"ISO-10303-21;") :],
            tol_linear=_DEFLECTION,
            tol_angular=_RADIANS_PER_SEGMENT,
            tol_relative=True,
            use_parallel=False,
        )
    if not glb:
        raise ShapeError("the STEP file is damaged, or has no surfaces")
    mesh = parse_gltf(glb, path.parent)
    return replace(mesh, points=mesh.points * _MILLIMETRES_PER_METRE, up="z")


def _check_whole(data: bytes) -> None:
    """Open CASCADE would mesh whatever it finds and leave the rest out."""
    if b"ISO-10303-21;" not in data:
        raise ShapeError("not a STEP file: it does not begin with 'ISO-10303-21;'")
    if b"END-ISO-10303-21;" not in data:
        raise ShapeError("truncated: the file does not end with 'END-ISO-10303-21;'")
    code = _STRING_OR_COMMENT.sub(b"", data).replace(b"\r", b"").replace(b"\n", b"")
    missing = set(re.findall(rb"#0*([1-9]\d*)", code)) - set(re.findall(rb"#0*([1-9]\d*)\s*=", code))
    if missing:
        raise ShapeError(f"damaged: entity #{min(missing).decode()} is used but never defined")


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Open CASCADE prints its complaints on standard output, where results go."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
