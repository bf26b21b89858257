"""The one form that every mesh and point cloud takes once it is read."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shapegraph.checks import AXES as AXES
from shapegraph.checks import Axis as Axis

NO_LABEL = -(2**31)
"""Stands for a gap in a file's labels: NaN, or an empty cell."""


@dataclass(frozen=True, eq=False)
class Brep:
    """The B faces that a CAD file models, in the order of its shells. Instances of a part share theirs."""

    face_of: NDArray[np.int64]
    """(F,) each triangle's face. A face may have no triangle"""
    entities: NDArray[np.int64]
    """(B,) each face's entity number in its file"""
    surfaces: NDArray[np.str_]
    """(B,) plane, cylinder, cone, sphere, torus, spline, revolution, extrusion, offset or other"""


@dataclass(frozen=True, eq=False)
class Shape:
    """A triangle mesh or, with no faces, a point cloud, in its file's own coordinates and order."""

    points: NDArray[np.float64]
    """(N, 3)"""
    faces: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 3), np.int64))
    """(F, 3) indices into `points`"""
    labels: NDArray[np.int64] | None = None
    """(N,)"""
    colors: NDArray[np.float32] | None = None
    """(N, 3) red, green and blue from 0 to 1"""
    normals: NDArray[np.float32] | None = None
    """(N, 3)"""
    up: Axis = "z"
    """The axis that points up"""
    intensity: NDArray[np.float32] | None = None
    """(N,) strength of a scanner's return, in the file's own scale"""
    unit: float | None = None
    """The length of one unit in metres, if the file states it"""
    brep: Brep | None = None
    """For a STEP file, the faces that were meshed"""
    face_labels: NDArray[np.int64] | None = None
    """One for each face of `brep`, or else for each triangle"""
    returns: NDArray[np.uint8] | None = None
    """(N, 2) which of its pulse's returns a point is, from 1, and how many that pulse had"""
    excluded: NDArray[np.bool_] | None = None
    """(N,) marks the points that a survey has withheld or classed as noise"""
    map_units: tuple[float, float, float] | None = None
    """The metres in one unit of X, of Y and of Z, if the file states a coordinate system"""
    up_is_given: bool = False
    """Whether the user named `up`. Otherwise Z is only assumed, and a model may find that Y suits better"""

    @property
    def up_is_known(self) -> bool:
        return self.up_is_given or self.up != "z"

    @property
    def scan_units(self) -> tuple[float, float, float] | None:
        """The `map_units`, or else a cloud's `unit`. A CAD mesh is no scan, whatever its unit."""
        if self.map_units or not self.unit or len(self.faces):
            return self.map_units
        return self.unit, self.unit, self.unit

    def with_up(self, up: Axis | None) -> Self:
        return replace(self, up=up, up_is_given=True) if up else self

    def in_one_unit(self) -> Self:
        """With X and Y in the unit of Z, where they are degrees or differ in another way."""
        if self.map_units is None or len(set(self.map_units)) == 1:
            return self
        unit = self.map_units[2]
        return replace(self, points=self.points * (np.array(self.map_units) / unit), map_units=(unit,) * 3)
