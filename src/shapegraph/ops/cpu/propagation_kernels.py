"""Sorting edges into each vertex's list of neighbours, and summing features over those lists."""

from shapegraph.ops.cpu.launch import Kernel
from shapegraph.ops.cpu.memory import Floats, Integers
from shapegraph.ops.cpu.simd import LANES, fma, items, load, splat, store


@Kernel
def list_neighbours(
    worker: int, first: int, end: int, owners: Integers, others: Integers, starts: Integers, lists: Integers
) -> None:
    """A stable counting sort, as one task: vertex i gets `lists[starts[i] : starts[i + 1]]`.

    `starts` comes as zeros, two more than there are vertices.
    """
    owner, other, start, listed = items(owners), items(others), items(starts), items(lists)
    for edge in range(len(owners)):
        start[owner[edge] + 2] += 1
    for i in range(2, len(starts)):
        start[i] += start[i - 1]
    for edge in range(len(owners)):
        cursor = owner[edge] + 1  # ends where the next vertex's list starts
        listed[start[cursor]] = other[edge]
        start[cursor] += 1


@Kernel
def sum_neighbours(
    worker: int,
    first: int,
    end: int,
    x: Floats,
    starts: Integers,
    lists: Integers,
    scales: Floats,
    self_loops: bool,
    out: Floats,
) -> None:
    """`out_i = sum over j of scale_i scale_j x_j`. A task is a vertex."""
    start, listed, scale = items(starts), items(lists), items(scales)
    for i in range(first, end):
        for c in range(0, x.shape[1], LANES):
            store(out, i, c, splat(scale[i] * scale[i]) * load(x, i, c) if self_loops else splat(0))
        for position in range(start[i], start[i + 1]):
            j = listed[position]
            weight = splat(scale[i] * scale[j])
            for c in range(0, x.shape[1], LANES):
                store(out, i, c, fma(weight, load(x, j, c), load(out, i, c)))
