"""Measures the memory of a run of 100 million weights and the start of a large LSTM, on one thread.

It fails if one misses its target. SCAFFOLD's memory includes a state for each of the two clients.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import networks
from benchmarks.jobs import write_job
from benchmarks.runs import Run, print_header, print_row, train, usable_cores
from benchmarks.workloads import MLP, WORKLOADS, Workload, sgd

WIDTH = 9610
WEIGHTS = (784 + 1) * WIDTH + (WIDTH + 1) * (WIDTH + 10)
WIDE = replace(
    MLP, population=2, cohort=2, steps=2, rounds=2, optimizer=sgd(0.01), width=lambda _: WIDTH
)
MOST_COPIES = {"fed_avg": 4, "scaffold": 10}
LARGE_LSTM = replace(
    WORKLOADS["lstm"],
    network=lambda width: [x for at, x in enumerate(networks.characters("lstm", width)) if at != 1],
    width=lambda _: 2048,
    cohort=1,
    steps=1,
    batch=1,
    rounds=2,
    optimizer=sgd(0.01),
)
MOST_START_SECONDS = 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="it has mnist/ and shakespeare.txt"
    )
    parser.add_argument("--hansa", default="build/bin/hansa", help="the program to measure")
    options = parser.parse_args()
    missed = False

    def run(work: Workload, algorithm: str) -> Run:
        with tempfile.TemporaryDirectory() as scratch:
            file = write_job(work, options.data, Path(scratch, "job")).with_name("experiment.toml")
            command = [options.hansa, "train", file, f"--set=train.algorithm={algorithm}"]
            return train(command, usable_cores()[-1:], 1)

    def report(what: str, figure: float, unit: str, most: float) -> None:
        nonlocal missed
        is_met = 0 < figure <= most
        missed |= not is_met
        print_row(what, f"{figure:.2f} {unit}", f"{most}" + ("" if is_met else ": **missed**"))

    print_header("What", "Measured", "At most")
    for algorithm, most in MOST_COPIES.items():
        copies = run(WIDE, algorithm).peak_bytes / (4 * WEIGHTS)
        report(f"Peak memory of 100 million weights, `{algorithm}`", copies, "copies", most)
    lstm = run(LARGE_LSTM, "fed_avg")
    # What comes before the end of the first round, less that round's training.
    start = lstm.first_round_seconds - min(lstm.round_seconds)
    report("The start of an LSTM of 2,048 units", start, "s", MOST_START_SECONDS)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
