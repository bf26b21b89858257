"""The operations as fused Numba kernels, for float32 on a CPU. See `ops.dispatch` for their arguments."""

from shapegraph.ops.cpu.edge import edge_conv
from shapegraph.ops.cpu.pool import pooled_unit
from shapegraph.ops.cpu.propagation import propagate
from shapegraph.ops.cpu.search import knn
from shapegraph.ops.cpu.unit import unit

__all__ = ["edge_conv", "knn", "pooled_unit", "propagate", "unit"]
