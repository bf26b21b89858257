"""The networks, their frozen configurations, and `create_model`."""

from shapegraph.models.cad_gcn import CADGCN, CADGCNConfig
from shapegraph.models.classifier import Classifier
from shapegraph.models.dgcnn import DGCNN, DGCNNConfig
from shapegraph.models.pointnet import PointNet, PointNetConfig
from shapegraph.models.registry import ARCHITECTURES, create_model

__all__ = [
    "ARCHITECTURES",
    "CADGCN",
    "DGCNN",
    "CADGCNConfig",
    "Classifier",
    "DGCNNConfig",
    "PointNet",
    "PointNetConfig",
    "create_model",
]
