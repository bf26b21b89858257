"""One training alone and two at once, as shipped and with OpenMP's own spinning. Needs a quiet machine.

python -m benchmarks.busy DATA [options of shapegraph train]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.common import print_machine, print_row

# From Python, torch is usually loaded first, and so before any setting of ours could be read.
PROGRAM = "import sys, torch; from shapegraph.cli import main; sys.exit(main(sys.argv[1:]))"
SETTINGS = {"As shipped": {}, "OpenMP's own spinning": {"GOMP_SPINCOUNT": "300000"}}


def seconds(arguments: list[str], copies: int, settings: dict[str, str]) -> float:
    unset = {
        name: value for name, value in os.environ.items() if "OMP_" not in name and "THREADS" not in name
    }
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [sys.executable, "-c", PROGRAM, "train", *arguments, "--device", "cpu", "--out"]
        runs = [
            subprocess.Popen(
                [*command, f"{folder}/{copy}"],
                env=unset | settings,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for copy in range(copies)
        ]
        if {run.wait() for run in runs} != {0}:
            sys.exit(f"shapegraph train {' '.join(arguments)} failed")
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rounds", type=int, default=3, help="of one alone; two at once run once")
    parser.add_argument("--alone", action="store_true", help="leave out two at once, which can take minutes")
    options, arguments = parser.parse_known_args()
    print_machine()
    seconds(arguments, 1, {})  # fills the caches
    rounds = [[seconds(arguments, 1, own) for own in SETTINGS.values()] for _ in range(options.rounds)]
    losses = sorted(shipped / own - 1 for shipped, own in rounds)
    middle = statistics.median(losses)
    print(f"Alone, sharing the cores costs {middle:.1%} ({losses[0]:.1%} to {losses[-1]:.1%}).\n", flush=True)
    if options.alone:
        return
    print_row(["", "One alone, s", "Two at once, s", "Ratio"], header=True)
    for (name, settings), times in zip(SETTINGS.items(), zip(*rounds, strict=True), strict=True):
        alone, together = statistics.median(times), seconds(arguments, 2, settings)
        print_row([name, f"{alone:.1f}", f"{together:.1f}", f"{together / alone:.2f}"])


if __name__ == "__main__":
    main()
