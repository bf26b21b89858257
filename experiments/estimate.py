"""A rough guess of the CPU time, scaled from the measured cost of DGCNN and cad-gcn."""

from experiments import pointnet2
from experiments.budgets import CPU, Budget
from experiments.jobs import Job
from experiments.plan import PAPER_K
from experiments.sources import Sources
from shapegraph import RECIPES
from shapegraph.training.engine.schedule import Schedule

_AGAINST_DGCNN = {"pointnet": 0.5, pointnet2.ARCH: 1.5, "dgcnn-parts": 8}
_SECONDS_A_MEASURE = 12
_SECONDS_FOR_PARTS = 200


def core_seconds(job: Job, budget: Budget, sources: Sources) -> float:
    options, shapes = job.run.options, sources.training_count(job.run)
    if options is None:
        return _SECONDS_FOR_PARTS
    if job.run.shapes_a_class:
        epochs, milliseconds = Schedule(RECIPES[options["recipe"]], shapes, 0, 0).epochs, 3 * CPU.dgcnn_ms
    elif options["arch"] == "cad-gcn":
        epochs, milliseconds = options["epochs"], budget.graph_ms
    else:
        k = options.get("network", {}).get("k", PAPER_K)
        density = options.get("points", budget.modelnet40["points"]) / budget.modelnet40["points"]
        factor = _AGAINST_DGCNN.get(options["arch"], 0.8 + k / 60) * density**1.15
        epochs, milliseconds = options["epochs"], budget.dgcnn_ms * factor
    return epochs * shapes * milliseconds / 1000 + _SECONDS_A_MEASURE * len(job.measures)
