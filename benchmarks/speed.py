"""Time a published network beside its textbook form: eager, under torch.compile and in ONNX Runtime.

python -m benchmarks.speed DATA [--arch NAME] [--quick]
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor, nn

from benchmarks.common import (
    PUBLISHED_POINTS,
    prediction,
    print_machine,
    print_row,
    published_inputs,
    race,
    training_step,
)
from benchmarks.textbook import textbook_twin
from shapegraph.models import create_model
from shapegraph.nn import EdgeConv, PooledUnit, Unit
from shapegraph.ops import has_fast_bfloat16
from shapegraph.ops.cpu.products import multiply

OURS, PRODUCTS = "shapegraph", "matrix products alone"
COLUMNS = (OURS, "textbook", "torch.compile", "ONNX Runtime", PRODUCTS)


def in_onnx_runtime(network: nn.Module, clouds: Tensor) -> Callable[[], Tensor]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "textbook.onnx")
        torch.onnx.export(
            network, (clouds,), file, input_names=["points"], external_data=False, verbose=False
        )
        session = onnxruntime.InferenceSession(file, options)
    return lambda: torch.from_numpy(session.run(None, {"points": clouds.numpy()})[0])


def matrix_products(network: nn.Module, batch: int, points: int, backward: bool) -> Callable[[], None]:
    """Only the products of the searches and the layers, cloud by cloud into warm buffers."""
    searches, layers, seconds = [], [], set()
    for module in network.modules():
        if isinstance(module, EdgeConv):
            channels = module.linear.in_features // 2
            searches.append((points, channels, points))
            layers.append((points, channels, 2 * module.linear.out_features))
            if module.second:
                seconds.add(module.second)
                layers += [(points, *module.second.linear.weight.T.shape)] * module.k
        elif isinstance(module, PooledUnit | Unit) and module not in seconds:
            inputs, outputs = module.linear.weight.T.shape
            # The channels that a cloud's points share are multiplied only once.
            layers.append((points, sum(network.config.blocks) if inputs > 1024 else inputs, outputs))
    sizes = searches + layers
    if backward:
        sizes += [size for m, k, n in layers for size in ((m, n, k), (n, m, k))]
    buffers = {(m, k, n): (torch.randn(m, k), torch.randn(k, n), torch.empty(m, n)) for m, k, n in sizes}
    operands = [buffers[size] for size in sizes]

    def multiply_all() -> None:
        for a, b, out in operands * batch:
            multiply(a, b, out)

    return multiply_all


def predictors(network: nn.Module, clouds: Tensor, quick: bool) -> dict[str, Callable[[], object]]:
    textbook = textbook_twin(network.eval())
    runners = {
        OURS: prediction(network, clouds),
        "textbook": prediction(textbook, clouds),
        "torch.compile": prediction(torch.compile(textbook, dynamic=False), clouds),
        "ONNX Runtime": in_onnx_runtime(textbook, clouds),
    }
    if quick:
        del runners["textbook"], runners["torch.compile"]
    expected = runners[OURS]()
    for name, run in runners.items():
        # Not zero, since the textbook search rounds some near ties the wrong way.
        if (difference := (run() - expected).norm() / expected.norm()) > 0.01:
            raise SystemExit(f"{name} computes something else: its logits differ by {difference:.1%}")
    return {**runners, PRODUCTS: matrix_products(network, *clouds.shape[:2], backward=False)}


def trainers(network: nn.Module, clouds: Tensor, bfloat16: bool = False) -> dict[str, Callable[[], object]]:
    networks = {
        OURS: network.train(),
        "textbook": textbook_twin(network),
        "torch.compile": torch.compile(textbook_twin(network), dynamic=False),
    }
    runners = {name: training_step(each, clouds, bfloat16) for name, each in networks.items()}
    if not bfloat16:
        runners[PRODUCTS] = matrix_products(network, *clouds.shape[:2], backward=True)
    return runners


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of shapes")
    parser.add_argument("--arch", choices=PUBLISHED_POINTS, default="dgcnn")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="only predict, beside the fastest rival")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    clouds, network = (
        published_inputs(arguments.arch, arguments.data, arguments.batch),
        create_model(arguments.arch),
    )
    for _ in range(20):  # features, and so graphs, as they are under settled BatchNorm statistics
        prediction(network, clouds)()

    print_machine()
    print("Milliseconds a cloud, and in brackets the multiple of shapegraph's time.\n")
    print_row(["", *COLUMNS], header=True)
    jobs = [("predict", partial(predictors, quick=arguments.quick), batch) for batch in (1, arguments.batch)]
    if not arguments.quick:
        jobs.append(("train", trainers, arguments.batch))
    if has_fast_bfloat16() and not arguments.quick:
        jobs.append(("train in bfloat16", partial(trainers, bfloat16=True), arguments.batch))
    for job, build, batch in jobs:
        seconds = race(build(network, clouds[:batch]), arguments.rounds)
        cells = {name: f"{1e3 * s / batch:.1f} ({s / seconds[OURS]:.2f}x)" for name, s in seconds.items()}
        print_row([f"{job}, batch {batch}", *(cells.get(name, "") for name in COLUMNS)])


if __name__ == "__main__":
    main()
