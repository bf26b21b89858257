"""The commands' options. Each is named as in the Python API, which checks its value."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import NoReturn

from shapegraph.text import printable

_DATA_HELP = "a folder laid out as <class>/*, <class>/{train,test}/* or {train,val,test}/<class>/*"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see {self.prog} --help)\n")


def create_parser() -> ArgumentParser:
    parser = _Parser(prog="shapegraph", description="Classify 3D shapes with graph neural networks.")
    commands = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    for name, summary, add_options in (
        ("demo", "generate mechanical parts, train on them and try the model", _add_demo_options),
        ("inspect", "tell what a file or data folder holds, and what is wrong with it", _add_inspect_options),
        ("train", "train a classifier on a folder of meshes or point clouds", _add_train_options),
        ("evaluate", "score a model on shapes that it has not learned from", _add_evaluate_options),
        ("predict", "classify files, or all shapes in folders", _add_predict_options),
    ):
        add_options(commands.add_parser(name, help=summary, description=f"{summary.capitalize()}."))
    return parser


def _add_demo_options(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="keep the parts and the model in this new folder")


def _add_inspect_options(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a shape file, or a folder of them")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")
    _add_up(parser)


def _add_train_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", nargs="?", help=f"{_DATA_HELP}; not needed with --resume")
    add("--out", metavar="RUN", required=True, help="the folder for the model and its metrics")
    existing = parser.add_mutually_exclusive_group().add_argument
    existing("--resume", action="store_true", help="continue the run in RUN, with its own options")
    existing("--overwrite", action="store_true", help="replace the run in RUN")
    add("--pose", choices=("upright", "any"), help="any: for shapes in any orientation (default: upright)")
    add(
        "--size",
        choices=("auto", "always", "never"),
        help="use size as an input (auto: where classes need it)",
    )
    add("--seed", metavar="N", type=int, help="the same seed gives the same model (default: 0)")
    add("--validation", metavar="SHARE", type=float, help="the share to hold out (default: up to 0.1)")
    _add_up(parser)

    add = parser.add_argument_group("network").add_argument
    add("--arch", metavar="NAME", help="dgcnn-small (default), dgcnn, pointnet or cad-gcn")
    add("--k", metavar="N", type=int, help="the neighbours a point in a kNN graph (default: the network's)")

    add = parser.add_argument_group("dgcnn, dgcnn-small and pointnet").add_argument
    add("--points", metavar="N", type=int, help="the points a shape (default: the recipe's, mostly 1024)")
    add("--fixed-graph", dest="dynamic", action="store_const", const=False, help="find neighbours only once")
    add("--edge", metavar="NAME", help="centred (default), uncentred, local, neighbour or point")

    add = parser.add_argument_group("cad-gcn").add_argument
    add("--graph", choices=("faces", "knn"), help="link vertices by triangle sides (default) or by distance")
    add("--vertices", metavar="N", type=int, help="the vertex budget of a shape (default: 1024)")
    add("--remesh", choices=("even", "decimate", "none"), help="how to meet the budget (default: even)")
    add("--order", metavar="N", type=int, help="of the graph filters; above 1, Chebyshev (default: 1)")
    add("--inputs", choices=("points", "surface"), help="surface (default) adds normals and areas")

    add = parser.add_argument_group("recipe").add_argument
    add(
        "--recipe",
        metavar="NAME",
        help="default, fast (for ModelNet) or paper (after the architecture's paper)",
    )
    add("--epochs", metavar="N", type=int, help="default: the recipe's, which may depend on the data's size")
    add("--batch-size", metavar="N", type=int, help="default: the recipe's")
    add("--learning-rate", metavar="RATE", type=float, help="default: the recipe's")
    add("--precision", choices=("auto", "float32", "bfloat16"), help="auto: bfloat16 where the CPU has it")


def _add_evaluate_options(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA_HELP)
    _add_model_options(parser, json_help="print one JSON object")


def _add_predict_options(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a shape file, or a folder of them")
    _add_model_options(parser, json_help="print one line of JSON for each file")
    parser.add_argument("--top", metavar="N", type=_count, default=3, help="the classes to list (default: 3)")


def _add_model_options(parser: ArgumentParser, json_help: str) -> None:
    parser.add_argument("--model", metavar="RUN", required=True, help="the folder that train wrote")
    parser.add_argument("--json", dest="as_json", action="store_true", help=json_help)
    _add_up(parser)


def _add_up(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--up",
        type=str.lower,
        choices=("x", "y", "z"),
        help="the axis that points up in the files (default: the format's own, else z)",
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)
