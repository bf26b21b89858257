"""`shapegraph train`"""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import shapegraph as sg
from shapegraph.cli import options, output

SUMMARY = "train a classifier or a segmenter on a folder or table of shapes"


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", nargs="?", help=f"{options.DATA_HELP}; not needed with --resume")
    add("--out", metavar="RUN", required=True, help="the folder for the model and its metrics")
    existing = parser.add_mutually_exclusive_group().add_argument
    existing("--resume", action="store_true", help="continue the run in RUN, with its own options")
    existing("--overwrite", action="store_true", help="replace the run in RUN")
    add(
        "--from",
        dest="start_from",
        metavar="MODEL",
        help="fine-tune this run or bundled model, with a new head",
    )
    add(
        "--pose",
        choices=("auto", "upright", "any"),
        help="how shapes stand (default: auto, which uses the given pose where it looks familiar)",
    )
    add(
        "--size",
        choices=("auto", "always", "never"),
        help="use size as an input (auto: where classes need it)",
    )
    add("--seed", metavar="N", type=int, help="the same seed gives the same model (default: 0)")
    add("--validation", metavar="SHARE", type=float, help="the share to hold out (default: up to 0.1)")
    options.add_data(parser)
    options.add_up(parser)
    options.add_device(parser)

    add = parser.add_argument_group("network").add_argument
    add(
        "--arch",
        metavar="NAME",
        help="default: from the data. To classify: face-classifier for CAD parts, or dgcnn[-small], "
        "dgcnn-pyramid[-large], pointnet or cad-gcn. To segment: face-labeller for CAD faces, "
        "dgcnn-parts[-small] for objects, or scan-net or dgcnn-scene[-small] for scans",
    )
    add("--k", metavar="N", type=int, help="the neighbours a point in a kNN graph (default: the network's)")
    add(
        "--inputs",
        metavar="NAMES",
        help="cad-gcn: surface (default) or points; segmenters: any of color,normals,intensity,returns, "
        "or none (default: none; scan-net takes those that all scans have, except normals, and "
        "dgcnn-scene only color)",
    )

    add = parser.add_argument_group("networks that see points").add_argument
    add("--points", metavar="N", type=int, help="the points a shape (default: the recipe's, mostly 1024)")
    add("--fixed-graph", dest="dynamic", action="store_const", const=False, help="find neighbours only once")
    add("--edge", metavar="NAME", help="centred (default), uncentred, local, neighbour or point")

    add = parser.add_argument_group("cad-gcn").add_argument
    add("--graph", choices=("faces", "knn"), help="link vertices by triangle sides (default) or by distance")
    add("--vertices", metavar="N", type=int, help="the vertex budget of a shape (default: 1024)")
    add("--remesh", choices=("even", "decimate", "none"), help="how to meet the budget (default: even)")
    add("--order", metavar="N", type=int, help="of the graph filters; above 1, Chebyshev (default: 1)")

    options.add_unlabelled(parser, default="any negative one")
    add = parser.add_argument_group("scans").add_argument
    add("--merge", metavar="CODES=CODE", help="learn several labels as one, such as '3,4=5 17=1'")
    add("--voxel", metavar="WIDTH", type=float, help="of scan-net's finest voxels (default: from the scans)")
    add(
        "--no-pretrained",
        dest="pretrained",
        action="store_const",
        const=False,
        help="start scan-net from random weights, and not from the lidar model's",
    )

    add = parser.add_argument_group("dgcnn-parts and dgcnn-parts-small").add_argument
    add("--smoothing", metavar="N", type=int, help="average predictions over N nearest points (default: 1)")

    add = parser.add_argument_group("dgcnn-scene and dgcnn-scene-small").add_argument
    add("--tile-size", metavar="WIDTH", type=float, help="in the scans' unit (default: from their density)")

    add = parser.add_argument_group("recipe").add_argument
    add(
        "--recipe",
        metavar="NAME",
        help="default, fast (for ModelNet and ShapeNetPart), paper (after the architecture's paper), "
        "long or long-upright (of the bundled models) or fine-tune (the default with --from)",
    )
    add("--epochs", metavar="N", type=int, help="default: the recipe's, which may depend on the data's size")
    add("--batch-size", metavar="N", type=int, help="default: the recipe's")
    add("--learning-rate", metavar="RATE", type=float, help="default: the recipe's")
    add("--precision", choices=("auto", "float32", "bfloat16"), help="auto: bfloat16 where the device has it")


def run(out: str, **settings: Any) -> int:
    from shapegraph.report.files import REPORT_FILE, is_drawn_here  # which loads torch
    from shapegraph.training.engine.launch import launched_rank

    model = sg.train(out=out, **settings)
    if not launched_rank():
        if is_drawn_here(report := Path(out, REPORT_FILE)):
            output.tell_report(report)
        output.tell_use(model, out)
    return 0
