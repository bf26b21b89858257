"""Closed meshes around the Z axis, from a stack of outlines."""

import numpy as np
from numpy.typing import NDArray

from shapegraph.geometry.shape import Shape

Outline = NDArray[np.float64]
"""(n, 2) points, anticlockwise around the origin"""


def star(radii: NDArray[np.float64]) -> Outline:
    """The outline with these distances from the origin, at equal angles."""
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def circle(diameter: float, count: int = 24) -> Outline:
    return star(np.full(count, diameter / 2))


def polygon(sides: int, across_flats: float, count: int = 24) -> Outline:
    """A regular polygon with a flat facing X. `count` must be a multiple of twice `sides`."""
    off_flat = ((np.arange(count) * sides / count + 0.5) % 1 - 0.5) * 2 * np.pi / sides
    return star(across_flats / 2 / np.cos(off_flat))


def loft(levels: list[tuple[Outline, float]], *, hollow: bool) -> Shape:
    """Join outlines at their heights, going up the outside.

    A hollow solid goes on down its bore and closes on its first outline; any other gets two lids.
    """
    count = len(levels[0][0])
    points = np.vstack([np.column_stack([outline, np.full(count, height)]) for outline, height in levels])
    rings = np.arange(len(points)).reshape(-1, count)
    if hollow:
        rings = np.vstack([rings, rings[0]])
    else:
        rings = np.vstack([np.full(count, len(points)), rings, np.full(count, len(points) + 1)])
        points = np.vstack([points, (0, 0, levels[0][1]), (0, 0, levels[-1][1])])
    ahead = np.roll(rings, -1, axis=1)
    quads = np.stack([rings[:-1], ahead[:-1], ahead[1:], rings[1:]], axis=-1).reshape(-1, 4)
    faces = np.vstack([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])
    # Around a lid's centre, half of each quad is a line.
    return Shape(points, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)])


def drilled(outline: Outline, bore: float, height: float) -> Shape:
    """A prism with a round hole along its axis."""
    hole = circle(bore, len(outline))
    return loft([(outline, 0), (outline, height), (hole, height), (hole, 0)], hollow=True)


def joined(first: Shape, second: Shape) -> Shape:
    faces = np.vstack([first.faces, second.faces + len(first.points)])
    return Shape(np.vstack([first.points, second.points]), faces)
