"""Reading a sample, and naming it by what it holds."""

import hashlib

from shapegraph.data.hdf5 import read_row
from shapegraph.data.sample import Sample
from shapegraph.errors import ShapeError
from shapegraph.geometry.shape import Axis, Shape
from shapegraph.io import read
from shapegraph.io.limits import check_file

_MAY_REFER_TO_OTHER_FILES = (".gltf", ".glb")


def read_sample(sample: Sample, up: Axis | None = None) -> Shape:
    if sample.row is None:
        return read(sample.path, up=up)
    return Shape(read_row(sample.path, sample.row), up=up or "y")


def content_digest(sample: Sample) -> str | ShapeError:
    """The SHA-256 of a sample's file, or of its geometry where the file is not the whole of it."""
    try:
        if sample.row is not None or sample.path.suffix.lower() in _MAY_REFER_TO_OTHER_FILES:
            shape = read_sample(sample)
            return hashlib.sha256(shape.points.tobytes() + shape.faces.tobytes()).hexdigest()
        check_file(sample.path)
        with sample.path.open("rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return ShapeError(f"cannot be read: {error.strerror}", sample.name)
    except ShapeError as error:
        return ShapeError(error.cause, sample.name)
