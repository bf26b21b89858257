"""The views of a CAD part: whole, to classify it, and face by face, to label those.

The geometry is imported late, since Numba takes a while to load.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from shapegraph.data import PreparedShape
from shapegraph.errors import ShapeError, ShapegraphError
from shapegraph.geometry.normalise import Points, turn_upright
from shapegraph.geometry.shape import Shape
from shapegraph.geometry.surface import sample_surface
from shapegraph.views.augmentation import NO_AUGMENTATION, Augmentation
from shapegraph.views.faces.packing import INPUT_AXES, Graph, Indices, cropped, mirrored, packed
from shapegraph.views.recipe import Recipe
from shapegraph.views.view import Batch, Input, Scorer, View

if TYPE_CHECKING:
    from shapegraph.geometry.faces import FaceGraph, Surface

_OTHER_CREASES = np.radians([25, 50])
"""A coarser mesh has creases that the part has not, and an angle near the usual limit may go either way"""
_OTHER_SHARE = 0.25
"""Of the training examples, are cut into faces in another way"""
_MOST_FACES = 512
"""Of a part, in one training step. More would let one circuit board cost as much as a batch of bolts"""
_OUTLINE_POINTS = 1024
_DETAILS = ("log_volume", "log_faces", "log_crease_length")

_CLASSIFYING = Recipe(
    learning_rate=0.01,
    epochs=30,
    step_limits=(550, 10_000),
    point_stages=(),
    augmentation=Augmentation(turn="any", mirror=False),  # a left part and a right one may be two classes
)
_LABELLING = Recipe(
    learning_rate=0.01,
    batch_size=16,
    epochs=20,
    step_limits=(1100, 10_000),
    point_stages=(),
    label_smoothing=0.05,
    class_balance=0,
    augmentation=Augmentation(turn="any", mirror=True),
)


def _recipes(default: Recipe, tuning_steps: int) -> dict[str, Recipe]:
    tuning = replace(default, epochs=default.epochs // 2, step_limits=(tuning_steps, 5000), body_rate=0.3)
    return {"default": default, "fine-tune": tuning}


@dataclass(frozen=True)
class FaceView(View):
    """A batch is packed face graphs. A face ends at a crease, so STEP and any mesh of a part agree."""

    kind = "faces"
    recipes = _recipes(_CLASSIFYING, 300)
    sees_whole_meshes = True
    has_fixed_size = False
    arch_for_clouds: ClassVar[str] = "dgcnn-small"

    is_lean: bool = False
    """Prepares only what a prediction needs"""

    @classmethod
    def create(cls, options: dict[str, Any], network: dict[str, Any], recipe: Recipe, pose: str) -> Self:
        if pose != "any":
            raise ShapegraphError(f"a face network sees no pose, so it needs pose any, not {pose}")
        return cls()

    @property
    def resolution(self) -> int:
        return _MOST_FACES

    def lean(self) -> Self:
        return replace(self, is_lean=True)

    def batch(self, shapes: Sequence[PreparedShape], resolution: int | None = None) -> Batch:
        return packed([_stored(shape, 0) for shape in shapes])

    def training_batch(
        self,
        shapes: Sequence[PreparedShape],
        resolution: int,
        augmentation: Augmentation,
        rng: np.random.Generator,
    ) -> Batch:
        return packed([_example(shape, augmentation, rng)[0] for shape in shapes])

    def outline(self, shape: PreparedShape) -> Points:
        return shape.arrays["outline"].astype(np.float64)

    def details(self, shape: PreparedShape) -> NDArray[np.floating]:
        from shapegraph.geometry.faces import PART_FEATURES

        return shape.arrays["part0"][[PART_FEATURES.index(name) for name in _DETAILS]]

    def export_inputs(
        self, network: dict[str, Any], count: int, points: int, rng: np.random.Generator
    ) -> dict[str, Input]:
        from shapegraph.geometry.faces import FACE_FEATURES, PART_FEATURES, SIDE_FEATURES

        def table(*size: int) -> NDArray[np.float32]:
            return rng.uniform(-1, 1, size).astype(np.float32)

        graphs = [
            Graph(
                table(size, len(FACE_FEATURES)),
                rng.dirichlet(np.ones(size)).astype(np.float32),
                rng.integers(size, size=(3 * size, 2)),
                table(3 * size, len(SIDE_FEATURES)),
                table(len(PART_FEATURES)),
            )
            for size in range(points, points + count)
        ]
        batch = packed(list(map(Graph.of, graphs)))
        return {
            name: Input(array, axes) for (name, axes), array in zip(INPUT_AXES.items(), batch, strict=True)
        }

    def _prepare(self, shape: Shape) -> PreparedShape:
        from shapegraph.geometry.faces import face_graph, smooth_joins

        surface = self._surface(shape)
        joins = [smooth_joins(surface)]
        if self.is_lean:
            return _prepared([face_graph(surface, joins[0])])
        for crease in _OTHER_CREASES:
            if (other := smooth_joins(surface, crease)).sum() != joins[0].sum():
                joins.append(other)
        outline = turn_upright(sample_surface(surface.points, surface.triangles, _OUTLINE_POINTS), shape.up)
        graphs = [face_graph(surface, some) for some in joins]
        return _prepared(graphs, outline=outline.astype(np.float32))

    def _surface(self, shape: Shape) -> "Surface":
        from shapegraph.geometry.faces import surface_of

        if not len(shape.faces):
            raise ShapeError(
                "is a point cloud, but this model sees the faces of meshes; "
                f"one trained with --arch {self.arch_for_clouds} takes both"
            )
        return surface_of(shape.points, shape.faces)


@dataclass(frozen=True)
class FaceLabelling(FaceView):
    """The faces are a STEP file's own, or else those that a mesh shows. Training sees both."""

    kind: ClassVar[str] = "labelled-faces"
    recipes = _recipes(_LABELLING, 600)
    arch_for_clouds = "dgcnn-parts-small"

    def labelled_batch(
        self,
        shapes: Sequence[PreparedShape],
        resolution: int,
        augmentation: Augmentation,
        rng: np.random.Generator,
    ) -> tuple[Batch, NDArray[np.int64]]:
        examples = [_example(shape, augmentation, rng) for shape in shapes]
        labels = [np.asarray(shape.labels)[rows] for shape, (_, rows) in zip(shapes, examples, strict=True)]
        return packed([graph for graph, _ in examples]), np.concatenate(labels)

    def label(self, shape: Shape, score: Scorer, *, progress: bool = False) -> NDArray[np.intp]:
        """A column for each face of `shape.brep`, or else for each triangle."""
        graph = _own_graph(shape, self._surface(shape))
        columns = score(packed([Graph.of(graph)])).argmax(1)
        if shape.brep is None:
            return columns[graph.face_of]
        # A file's face may be several nodes, as in the instances of a part. The largest speaks for it.
        order = graph.areas[graph.face_of].argsort(kind="stable")
        nodes = np.full(len(shape.brep.entities), -1)
        nodes[shape.brep.face_of[order]] = graph.face_of[order]
        meshed = np.flatnonzero(nodes >= 0)
        before = meshed.searchsorted(np.arange(len(nodes)), side="right") - 1
        return columns[nodes[meshed[before.clip(0)]]]

    def _prepare(self, shape: Shape) -> PreparedShape:
        from shapegraph.geometry.faces import face_graph, modelled_joins

        surface = self._surface(shape)
        graphs = [_own_graph(shape, surface)]
        if shape.face_labels is None:
            return _prepared(graphs)
        if shape.brep and not np.array_equal(
            (found := face_graph(surface, modelled_joins(surface))).face_of, graphs[0].face_of
        ):
            graphs.append(found)
        of_triangles = shape.face_labels[shape.brep.face_of] if shape.brep else shape.face_labels
        labels = [_commonest(of_triangles, surface, graph) for graph in graphs]
        return replace(_prepared(graphs), labels=np.concatenate(labels))


def _own_graph(shape: Shape, surface: "Surface") -> "FaceGraph":
    from shapegraph.geometry.faces import face_graph, modelled_joins, numbered_joins

    joins = numbered_joins(surface, shape.brep.face_of) if shape.brep else modelled_joins(surface)
    return face_graph(surface, joins)


def _commonest(labels: Indices, surface: "Surface", graph: "FaceGraph") -> Indices:
    """For each face, the label of most of its area, given one for each triangle of the file."""
    codes, places = np.unique(labels[surface.sources], return_inverse=True)
    pairs, pair_of = np.unique(graph.face_of[surface.sources] * len(codes) + places, return_inverse=True)
    faces, places = np.divmod(pairs[np.bincount(pair_of, surface.areas).argsort(kind="stable")], len(codes))
    commonest = np.empty(len(graph.faces), np.int64)
    commonest[faces] = codes[places]
    return commonest


def _prepared(graphs: list["FaceGraph"], **arrays: NDArray[Any]) -> PreparedShape:
    """Each way of cutting the part has its arrays under its number. The first is prediction's."""
    for way, graph in enumerate(graphs):
        arrays |= {f"{name}{way}": array for name, array in Graph.of(graph)._asdict().items()}
    arrays["counts"] = np.array([len(graph.faces) for graph in graphs])
    return PreparedShape(graphs[0].faces, log_size=graphs[0].log_size, arrays=arrays)


def _stored(shape: PreparedShape, way: int) -> Graph:
    return Graph(*(shape.arrays[f"{name}{way}"] for name in Graph._fields))


def _example(
    shape: PreparedShape, augmentation: Augmentation, rng: np.random.Generator
) -> tuple[Graph, Indices]:
    """A graph to train on, and the rows of its faces among those of all ways of cutting the part."""
    if augmentation == NO_AUGMENTATION:
        return _stored(shape, 0), np.arange(len(shape.features))
    counts = shape.arrays["counts"]
    way = int(rng.integers(1, len(counts))) if len(counts) > 1 and rng.random() < _OTHER_SHARE else 0
    graph, kept = cropped(_stored(shape, way), _MOST_FACES, rng)
    if augmentation.mirror and rng.random() < 0.5:
        graph = mirrored(graph)
    return graph, kept + counts[:way].sum()
