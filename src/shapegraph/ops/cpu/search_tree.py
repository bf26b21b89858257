"""Neighbour search with a k-d tree, as exact and not quadratic, for many points in few dimensions."""

import numpy as np
import torch

from shapegraph.ops.cpu.memory import Floats, Integers

_NEIGHBOURS_AT_ONCE = 1 << 20
_MOST_TIES = 256


def search_by_tree(cloud: Floats, result: Integers) -> bool:
    """Fill `result` (N, k). Gives up, with False, where so many points tie that a tree does not help."""
    from scipy.spatial import KDTree

    tree, k = KDTree(cloud, balanced_tree=False), result.shape[1]
    pending, spare = tree.indices, 1  # in the tree's order, successive queries stay in cache
    while len(pending):
        if spare > _MOST_TIES or k + spare > len(cloud):
            return False
        tied = []
        for queries in np.array_split(pending, -(-len(pending) * (k + spare) // _NEIGHBOURS_AT_ONCE)):
            distances, found = tree.query(cloud[queries], k + spare, workers=torch.get_num_threads())
            # The tree breaks ties anyhow, so a tie for the last place must be seen to its end.
            tied.append(queries[distances[:, k - 1] == distances[:, -1]])
            distances[found == queries[:, None]] = -1
            result[queries] = np.take_along_axis(found, np.lexsort((found, distances))[:, :k], axis=1)
        pending, spare = np.concatenate(tied), 4 * spare
    return True
