"""The operations that the layers are made of, as functions on tensors."""

from shapegraph.ops.dispatch import edge_conv, has_fast_bfloat16, independently, knn, pooled_unit
from shapegraph.ops.plain import Aggregation

__all__ = ["Aggregation", "edge_conv", "has_fast_bfloat16", "independently", "knn", "pooled_unit"]
