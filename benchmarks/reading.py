"""Time reading beside trimesh: a folder of OFF meshes, then generated meshes of growing size.

python -m benchmarks.reading ModelNet10 --every 10

Times are process CPU time on one thread.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

from shapegraph.io import read

# Without `process`, trimesh only reads; it would otherwise also weld.
read_with_trimesh = partial(trimesh.load_mesh, process=False)


def seconds(reader: Callable[[Path], object], path: Path) -> float:
    start = time.process_time()
    reader(path)
    return time.process_time() - start


def compare(paths: list[Path]) -> None:
    read(paths[0]), read_with_trimesh(paths[0])
    times = np.array([(seconds(read, path), seconds(read_with_trimesh, path)) for path in paths])
    ours, theirs = times.mean(axis=0) * 1000
    print(
        f"{len(paths)} files, ms a file: shapegraph {ours:.1f}, trimesh {theirs:.1f} ({theirs / ours:.1f}x)"
    )


def terrain(triangle_count: int) -> trimesh.Trimesh:
    side = round((triangle_count / 2) ** 0.5) + 1
    points = np.c_[np.indices((side, side)).reshape(2, -1).T, np.random.default_rng(0).random(side**2)]
    corners = np.arange(side**2).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = (corners + np.array([0, 1, side, 1, side + 1, side])).reshape(-1, 3)
    return trimesh.Trimesh(points, faces, process=False)


def scale(suffixes: list[str], triangle_counts: list[int]) -> None:
    print("format  triangles  seconds  microseconds a triangle")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in suffixes:
            for count in triangle_counts:
                mesh, path = terrain(count), Path(folder, f"terrain.{suffix}")
                mesh.export(path)
                taken, faces = seconds(read, path), len(mesh.faces)
                print(f"{suffix:6} {faces:10,} {taken:8.3f} {taken / faces * 1e6:8.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", help="searched for OFF files")
    parser.add_argument("--every", type=int, default=1, help="read only every nth file")
    parser.add_argument("--formats", nargs="*", default=["off", "obj", "ply", "stl", "glb"])
    parser.add_argument("--triangles", nargs="+", type=int, default=[50_000, 500_000, 5_000_000])
    arguments = parser.parse_args()
    if arguments.folder:
        paths = sorted(arguments.folder.rglob("*.off"))[:: arguments.every]
        if not paths:
            parser.error(f"{arguments.folder} holds no OFF files")
        compare(paths)
    scale(arguments.formats, arguments.triangles)


if __name__ == "__main__":
    main()
