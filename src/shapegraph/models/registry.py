"""The architectures by name."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from shapegraph.errors import ShapegraphError
from shapegraph.models.cad_gcn import CADGCN, CADGCNConfig
from shapegraph.models.classifier import Classifier, ClassifierConfig
from shapegraph.models.dgcnn import DGCNN, DGCNNConfig
from shapegraph.models.pointnet import PointNet, PointNetConfig

ARCHITECTURES: dict[str, tuple[Callable[[Any], Classifier], ClassifierConfig]] = {
    "dgcnn-small": (
        DGCNN,
        DGCNNConfig(blocks=(32, 48, 96), embedding=384, hidden=(256, 128), dropout=0.2, k=12),
    ),
    "dgcnn": (DGCNN, DGCNNConfig()),
    "pointnet": (PointNet, PointNetConfig()),
    "cad-gcn": (CADGCN, CADGCNConfig()),
}


def create_model(name: str, num_classes: int = 40, **options: Any) -> Classifier:
    """Build an untrained network. `options` replace fields of its configuration, `network.config`."""
    if name not in ARCHITECTURES:
        raise ShapegraphError(f"there is no architecture {name!r}; choose from {', '.join(ARCHITECTURES)}")
    network, config = ARCHITECTURES[name]
    known = [field.name for field in fields(config)]
    for option in options:
        if option not in known:
            raise ShapegraphError(f"{name} has no option {option!r}; it has {', '.join(known)}")
    return network(replace(config, num_classes=num_classes, **options))
