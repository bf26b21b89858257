"""The blocks of a scan as the network sees them, made on spare cores if there are any."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from shapegraph.ops.threads import one_core_each
from shapegraph.views.pyramids.blocks import Cells
from shapegraph.views.pyramids.columns import Mask
from shapegraph.views.pyramids.octree import Floats, Rows
from shapegraph.views.pyramids.pyramid import ABOVE_GROUND, Pyramid
from shapegraph.views.pyramids.relief import relief

_MOST_THREADS = 3
"""Each holds a block in memory."""


class SeenBlock(NamedTuple):
    """The pyramid has the halo's voxels, but only the points that are to be labelled."""

    rows: Rows
    """Of those points, in the scan"""
    heights: Floats
    pyramid: Pyramid


def seen_blocks(
    cells: Cells,
    groups: Sequence[Rows],
    count: int,
    channels: Callable[[Rows], Floats],
    pyramid_of: Callable[[Floats, Rows, Floats, Mask], Pyramid],
) -> Generator[SeenBlock, None, None]:
    """Only the scan's first `count` points are to be labelled."""

    def build(group: Rows) -> SeenBlock:
        block = cells.block(group)
        seen = np.flatnonzero(block.is_seen)
        rows, values = block.rows[seen], relief(block.points).take(seen, axis=0)
        values = np.concatenate([values, channels(rows)], axis=1)
        is_own = block.is_own[seen] & (rows < count)
        pyramid = pyramid_of(block.points.take(seen, axis=0), block.codes[seen], values, is_own)
        return SeenBlock(rows[is_own], values[:, ABOVE_GROUND][is_own], pyramid)

    threads = min(torch.get_num_threads(), _MOST_THREADS, len(groups))
    if threads < 2:
        yield from map(build, groups)
        return
    with one_core_each(threads) as pool:
        yield from pool.map(build, groups, buffersize=threads - 1)  # and the one that is being labelled
