"""Layers for your own networks. Clouds are (batch, points, channels)."""

from shapegraph.nn.edge_conv import DynamicEdgeConv, EdgeConv, EdgeFunction
from shapegraph.nn.pooled_unit import PooledUnit

__all__ = ["DynamicEdgeConv", "EdgeConv", "EdgeFunction", "PooledUnit"]
