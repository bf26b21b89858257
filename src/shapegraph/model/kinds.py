"""The ways in which shapes reach a network, and which one each architecture is trained with."""

from shapegraph.checks import check_choice
from shapegraph.data import (
    GraphPreprocessing,
    InputKind,
    Labelling,
    PartLabelling,
    Preprocessing,
    RoomLabelling,
    SceneLabelling,
)
from shapegraph.models import create_model

Preparation = InputKind | Labelling
"""A classifier's or a segmenter's. Each is a frozen dataclass whose fields go to JSON."""

KINDS: dict[str, type[Preparation]] = {
    "points": Preprocessing,
    "graphs": GraphPreprocessing,
    "objects": PartLabelling,
    "tiles": SceneLabelling,
    "rooms": RoomLabelling,
}

KIND_OF_ARCH = {
    "dgcnn-small": "points",
    "dgcnn": "points",
    "dgcnn-pyramid": "points",
    "dgcnn-pyramid-large": "points",
    "pointnet": "points",
    "cad-gcn": "graphs",
    "dgcnn-parts-small": "objects",
    "dgcnn-parts": "objects",
    "dgcnn-scene-small": "tiles",
    "dgcnn-scene": "tiles",
}


def trained_kind(arch: str) -> type[Preparation]:
    if arch not in KIND_OF_ARCH:
        create_model(arch)  # explains an unknown name
    check_choice("arch", arch, KIND_OF_ARCH)
    return KINDS[KIND_OF_ARCH[arch]]
