"""Which floors of a scan are ground, by a small network that `experiments.lidar.ground` trains.

A rule on slopes and steps cannot tell a low roof from a bank, or a cliff from a wall. Their surroundings can.
"""

from functools import cache
from threading import Lock

import numpy as np
import safetensors.torch
import torch

from shapegraph.nn.voxel_unet import VoxelUNet
from shapegraph.storage import BUNDLED
from shapegraph.views.pyramids.columns import WIDTH
from shapegraph.views.pyramids.floors import FLOOR_FEATURES
from shapegraph.views.pyramids.octree import Floats, Rows, build_levels, owners, z_order
from shapegraph.views.pyramids.pyramid import Pyramid

GROUND, OBJECT, STRAY = range(3)
WEIGHTS = BUNDLED / "ground.safetensors"

_WIDTHS, _DEPTHS, _NEIGHBOURS = (32, 32, 48, 64, 64), (1, 2, 2, 2, 2), 9
_building = Lock()


class GroundNet(VoxelUNet):
    def __init__(self) -> None:
        super().__init__()
        self.add_layers(FLOOR_FEATURES, _WIDTHS, _DEPTHS, _WIDTHS[:1], 3)


def floor_pyramid(points: Floats, features: Floats) -> tuple[Pyramid, Rows]:
    """The network's input for floors (F, 3), and the order that they have in it. Each is its own voxel."""
    points = points * np.float32(1 / WIDTH)
    order, codes = z_order(points)
    levels = build_levels(points.take(order, axis=0), codes, len(_WIDTHS), _NEIGHBOURS)
    features = features.take(order, axis=0)
    starts = levels[0].starts
    return Pyramid.over(levels, owners(starts), features, features.take(starts[:-1], axis=0)), order


def judge_floors(points: Floats, features: Floats) -> Rows:
    """GROUND, OBJECT or STRAY for each floor. At least one is ground."""
    pyramid, order = floor_pyramid(points, features)
    with torch.no_grad():
        logits = _network()(*map(torch.from_numpy, pyramid.arrays)).numpy()
    kinds = np.empty(len(points), np.int64)
    kinds[order] = logits.argmax(axis=1)
    if GROUND not in kinds:
        kinds[points[:, 2].argmin()] = GROUND
    return kinds


@cache
def _network() -> GroundNet:
    """Whatever torch's defaults are, and without touching a user's random numbers."""
    with _building, torch.random.fork_rng(devices=[]), torch.device("cpu"):
        network = GroundNet().float()
    network.load_state_dict(safetensors.torch.load(WEIGHTS.read_bytes()))
    return network.eval()
