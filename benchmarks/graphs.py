"""Time the way from file to graph beside trimesh's loading alone, then graphs of growing meshes.

python -m benchmarks.graphs ModelNet10 --every 10

Times are process CPU time on one thread.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.reading import read_with_trimesh, seconds, terrain
from shapegraph.geometry.graph import Graph, shape_graph
from shapegraph.geometry.shape import Shape
from shapegraph.io import read


def read_graph(path: Path) -> Graph:
    return shape_graph(read(path))


def compare(paths: list[Path]) -> None:
    readers = {"reading": read, "reading and graph": read_graph, "trimesh's loading": read_with_trimesh}
    for reader in readers.values():
        reader(paths[0])
    times = np.array([[seconds(reader, path) for reader in readers.values()] for path in paths])
    for name, mean in zip(readers, times.mean(axis=0), strict=True):
        print(f"{name}: {mean * 1000:.1f} ms a file over {len(paths)} files")


def scale(triangle_counts: list[int]) -> None:
    shape_graph(Shape(np.eye(3), np.array([[0, 1, 2]])))  # compiles
    print("remesh    triangles  seconds  microseconds a triangle")
    for mesh in map(terrain, triangle_counts):
        shape = Shape(np.asarray(mesh.vertices), np.asarray(mesh.faces))
        for remesh in ("even", "decimate", "none"):
            start = time.process_time()
            shape_graph(shape, remesh=remesh)
            taken, faces = time.process_time() - start, len(shape.faces)
            print(f"{remesh:8} {faces:10,} {taken:8.3f} {taken / faces * 1e6:8.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds OFF files, at any depth")
    parser.add_argument("--every", type=int, default=1, help="take only every nth file")
    parser.add_argument("--triangles", nargs="*", type=int, default=[50_000, 500_000, 5_000_000])
    options = parser.parse_args()
    compare(sorted(options.folder.rglob("*.off"))[:: options.every] or parser.error("found no OFF files"))
    scale(options.triangles)
