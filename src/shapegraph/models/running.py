"""Running a network on NumPy batches."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from weakref import WeakKeyDictionary

import torch

from shapegraph.cores import usable_cores
from shapegraph.devices import Promotion
from shapegraph.models.network import Network
from shapegraph.ops.threads import share_cores
from shapegraph.views import Batch

_MOST_THREADS = 8
_GROUP_SIZE = 32
_GROUP_SECONDS = 0.2

promotions: WeakKeyDictionary[torch.nn.Module, Promotion] = WeakKeyDictionary()
"""Of the networks that start on the CPU, and may move to a GPU"""


def in_groups[Item](network: Network, items: Iterable[Item]) -> Iterator[list[Item]]:
    """As many items at a time as come quickly. On a CPU, singly where company could change an answer."""
    weight = next(network.parameters())
    is_exact = network.predicts_one_by_one and weight.dtype == torch.float32
    group, started = [], time.perf_counter()
    for item in items:
        group.append(item)
        is_alone = weight.is_cpu and not is_exact
        if is_alone or len(group) == _GROUP_SIZE or time.perf_counter() - started > _GROUP_SECONDS:
            yield group
            group, started = [], time.perf_counter()
    if group:
        yield group


def ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], device: torch.device
) -> Generator[Result, None, None]:
    """`map`. Beside a GPU, threads work some items ahead; on a CPU they would take the network's cores."""
    if device.type == "cpu":
        yield from map(function, items)
        return
    threads = min(_MOST_THREADS, usable_cores())
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items, buffersize=2 * threads)


def run_network(network: Network, batch: Batch) -> torch.Tensor:
    if promotion := promotions.get(network):
        promotion.consider(network)
    return network(*as_tensors(network, batch))


def as_tensors(network: Network, batch: Batch) -> list[torch.Tensor]:
    """On the network's device, and in its precision where they are not indices."""
    share_cores()
    weight = next(network.parameters())
    tensors = map(torch.from_numpy, batch)
    return [
        tensor.to(weight) if tensor.is_floating_point() else tensor.to(weight.device) for tensor in tensors
    ]


@contextmanager
def predicting(network: torch.nn.Module) -> Iterator[None]:
    """Switch off dropout, batch statistics and gradients, and afterwards leave the network as it was."""
    in_training = [module for module in network.modules() if module.training]
    if in_training:  # slow beside a small network
        network.eval()
    promotion = promotions.get(network)
    try:
        with torch.no_grad(), promotion.counting() if promotion else nullcontext():
            if promotion:
                promotion.consider(network)
            yield
    finally:
        for module in in_training:
            module.training = True
