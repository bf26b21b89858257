"""Refuses second derivatives of the kernels that have none."""

import torch

from shapegraph.errors import ShapegraphError


def check_first_order() -> None:
    """Call at the start of a backward pass.

    `once_differentiable` is not enough: it lets a gradient penalty or a Hessian come out as zero.
    """
    if torch.is_grad_enabled():
        raise ShapegraphError(
            "the float32 CPU kernels have no second derivatives; for create_graph=True, use float64"
        )
