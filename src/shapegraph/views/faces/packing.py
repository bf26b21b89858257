"""Face graphs as a network takes them: packed into a batch and, in training, cropped and mirrored."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shapegraph.views.view import Batch

if TYPE_CHECKING:
    from shapegraph.geometry.faces import FaceGraph

Table = NDArray[np.float32]
Indices = NDArray[np.int64]

INPUT_AXES = {
    "faces": {0: "faces"},
    "areas": {0: "faces"},
    "edge_index": {1: "sides"},
    "sides": {0: "sides"},
    "parts": {0: "batch"},
    "part_of": {0: "faces"},
}
"""A batch's arrays by name, with the axes whose lengths vary."""

_SEEDS = 16
"""A crop grows from this many faces. More cover the part better, and leave more faces at a cut"""


class Graph(NamedTuple):
    """A `FaceGraph` whose sides are sorted by their own face, and in which each face has one."""

    faces: Table
    areas: Table
    edges: Indices
    sides: Table
    part: Table

    @classmethod
    def of(cls, graph: "FaceGraph | Graph") -> Self:
        """A face that touches none, such as a ball, gets a blank side to itself."""
        edges, sides = graph.edges, graph.sides
        degrees = np.bincount(edges[:, 0], minlength=len(graph.faces))
        if not degrees.all():
            lone = np.flatnonzero(degrees == 0)
            edges = np.vstack([edges, np.column_stack([lone, lone])])
            sides = np.pad(sides, ((0, len(lone)), (0, 0)))
        order = edges[:, 0].argsort(kind="stable")
        return cls(graph.faces, graph.areas, edges[order], sides[order], graph.part)


def packed(graphs: Sequence[Graph]) -> Batch:
    """The arrays of `INPUT_AXES`, which the networks in `shapegraph.models.faces` take."""
    faces, areas, edges, sides, parts = zip(*graphs, strict=True)
    sizes = np.array([len(some) for some in faces])
    edge_index = np.concatenate(
        [some + first for some, first in zip(edges, sizes.cumsum() - sizes, strict=True)]
    )
    return (
        np.concatenate(faces),
        np.concatenate(areas),
        edge_index.T.copy(),
        np.concatenate(sides),
        np.array(parts),
        np.arange(len(graphs)).repeat(sizes),
    )


def mirrored(graph: Graph) -> Graph:
    from shapegraph.geometry.faces import HANDED  # Numba is slow to import

    faces, sides = graph.faces.copy(), graph.sides.copy()
    faces[:, -HANDED:] *= -1
    sides[:, -HANDED:] *= -1
    return graph._replace(faces=faces, sides=sides)


def cropped(graph: Graph, most: int, rng: np.random.Generator) -> tuple[Graph, Indices]:
    """At most so many faces, in patches around some that are drawn by size; and their numbers in `graph`."""
    count = len(graph.faces)
    if count <= most:
        return graph, np.arange(count)
    own, other = graph.edges.T
    order = np.argsort(rng.exponential(size=count) / np.sqrt(graph.areas + 1e-12))
    is_kept = np.zeros(count, np.bool_)
    while room := most - int(is_kept.sum()):
        is_near = np.zeros(count, np.bool_)
        is_near[other[is_kept[own]]] = True
        order = order[~is_kept[order]]
        ring = order[is_near[order]]
        # Separate bodies run out of neighbours, and twice as many are then begun.
        is_kept[(ring if len(ring) else order[: max(_SEEDS, most - room)])[:room]] = True
    kept, inside = np.flatnonzero(is_kept), is_kept[own] & is_kept[other]
    areas, edges = graph.areas[kept], (is_kept.cumsum() - 1)[graph.edges[inside]]
    crop = Graph(graph.faces[kept], areas / areas.sum(), edges, graph.sides[inside], graph.part)
    return Graph.of(crop), kept
