"""Meshes and point clouds from files, behind one validity check."""

from shapegraph.io.formats import is_shape_file, read
from shapegraph.io.validity import checked

__all__ = ["checked", "is_shape_file", "read"]
