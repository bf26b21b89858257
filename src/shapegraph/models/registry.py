"""The architectures by name."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from shapegraph.errors import ShapegraphError
from shapegraph.models.cad_gcn import CADGCN, CADGCNConfig
from shapegraph.models.dgcnn import DGCNN, DGCNNConfig
from shapegraph.models.network import Network, NetworkConfig
from shapegraph.models.pointnet import PointNet, PointNetConfig
from shapegraph.models.segmenter import Segmenter, SegmenterConfig

_SCENE = SegmenterConfig(
    num_classes=13,
    in_channels=9,
    coordinates="last",
    categories=0,
    transform=False,
    hidden=(512, 256),
    dropout_after=(2,),
    k=20,
)
_SMALL_PARTS = SegmenterConfig(
    transform=False, blocks=(48, 64, 96), two_unit_blocks=0, embedding=320, hidden=(160, 96), dropout=0, k=12
)
_SMALL_SCENE = replace(
    _SMALL_PARTS, num_classes=13, categories=0, blocks=(32, 48, 64), embedding=256, hidden=(128, 96), k=16
)
_PYRAMID = DGCNNConfig(
    blocks=(48, 96, 160, 256), stride=2, embedding=512, hidden=(256, 128), dropout=0.3, k=12, dynamic=False
)

ARCHITECTURES: dict[str, tuple[Callable[[Any], Network], NetworkConfig]] = {
    "dgcnn-small": (
        DGCNN,
        DGCNNConfig(blocks=(32, 48, 96), embedding=384, hidden=(256, 128), dropout=0.2, k=12),
    ),
    "dgcnn": (DGCNN, DGCNNConfig()),
    "dgcnn-pyramid": (DGCNN, _PYRAMID),
    "dgcnn-pyramid-large": (
        DGCNN,
        replace(
            _PYRAMID, blocks=(48, 96, 160, 256, 384), embedding=640, hidden=(384, 192), dropout=0.4, k=16
        ),
    ),
    "pointnet": (PointNet, PointNetConfig()),
    "cad-gcn": (CADGCN, CADGCNConfig()),
    "dgcnn-parts-small": (Segmenter, _SMALL_PARTS),
    "dgcnn-parts": (Segmenter, SegmenterConfig()),
    "dgcnn-scene-small": (Segmenter, _SMALL_SCENE),
    "dgcnn-scene": (Segmenter, _SCENE),
}


def create_model(name: str, num_classes: int | None = None, **options: Any) -> Network:
    """Build an untrained network. `options` replace fields of its configuration, `network.config`."""
    if name not in ARCHITECTURES:
        raise ShapegraphError(f"there is no architecture {name!r}; choose from {', '.join(ARCHITECTURES)}")
    network, config = ARCHITECTURES[name]
    known = [field.name for field in fields(config)]
    for option in options:
        if option not in known:
            raise ShapegraphError(f"{name} has no option {option!r}; it has {', '.join(known)}")
    if num_classes is not None:
        options["num_classes"] = num_classes
    return network(replace(config, **options))
