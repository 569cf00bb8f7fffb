"""Times FedAvg and SCAFFOLD as a user writes them in Python, in turns with the built-in ones.

SCAFFOLD's memory includes a state as large as the model for each client that has trained.
"""

import argparse
import statistics
import sys
import tomllib
from pathlib import Path
from typing import Any

import hansa
from benchmarks.runs import Run, argument_parser, print_header, print_row, train, usable_cores

MOST_SLOWDOWN = 1.1
# The rounds and the cohort of each experiment.
SIZES = {"mlp": (12, 10), "cnn": (3, 2)}


@hansa.algorithm
def fed_avg(model: Any, server: Any, cohort: Any, lr: float = 0.1) -> None:
    def work(client: Any) -> Any:
        return client.fold(server.weights, lambda w, batch: w - lr * model.grad(w, batch))

    server.weights = cohort.map(work).mean(weight=cohort.examples)


@hansa.algorithm(server={"c": "zeros"}, client={"c": "zeros"})
def scaffold(model: Any, server: Any, cohort: Any, lr: float = 0.1) -> None:
    def work(client: Any) -> Any:
        drift = server.c - client.c
        w = client.fold(server.weights, lambda w, batch: w - lr * (model.grad(w, batch) + drift))
        change = (server.weights - w) / (client.steps * lr) - server.c
        client.c += change
        return w - server.weights, change

    delta, change = cohort.map(work)
    server.weights += delta.mean()
    server.c += change.sum() / cohort.population


def train_written(arguments: list[str]) -> None:
    """As `hansa train` does, with an algorithm of this file."""
    parser = argparse.ArgumentParser()
    parser.add_argument("experiment", type=Path)
    parser.add_argument("algorithm")
    parser.add_argument("--set", action="append")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--out")
    options = parser.parse_args(arguments)
    experiment = tomllib.loads(options.experiment.read_text("utf-8"))
    experiment["data"]["path"] = str(options.experiment.parent / experiment["data"]["path"])
    rate = experiment["train"].pop("client_optimizer")["learning_rate"]
    del experiment["train"]["algorithm"], experiment["train"]["server_optimizer"]
    written = {"fed_avg": fed_avg, "scaffold": scaffold}[options.algorithm](lr=rate)
    hansa.train(
        experiment, options.set, algorithm=written, out=options.out, threads=options.threads
    )


def measure(command: list[Any], rounds: int, cohort: int) -> Run:
    keys = [f"rounds={rounds}", f"train.clients_per_round={cohort}", "evaluate.every=0"]
    settings = [part for key in [*keys, "checkpoint.every=0"] for part in ("--set", key)]
    return train([*command, *settings], usable_cores()[-1:], 1)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    columns = "Built-in (ms)", "Written (ms)", "Ratio", "Peak (MB)"
    print_header("Experiment", "Algorithm", *columns, "At ten times the cohort (ms, MB)")
    ratios = []
    for name, (rounds, cohort) in SIZES.items():
        file = options.experiments / f"{name}.toml"
        for algorithm in ("fed_avg", "scaffold"):
            built_in = [options.hansa, "train", file, "--set", f"train.algorithm={algorithm}"]
            written = [sys.executable, "-m", "benchmarks.written", "train", file, algorithm]
            turns = [
                [measure(x, rounds, cohort) for x in (built_in, written)]
                for _ in range(options.turns)
            ]
            theirs, ours = (
                1000 * statistics.median(min(run.round_seconds[1:]) for run in runs)
                for runs in zip(*turns, strict=True)
            )
            large = measure(written, 1, 10 * cohort)
            ratios.append(ours / theirs)
            cells = (
                f"{theirs:.0f}",
                f"{ours:.0f}",
                f"{ratios[-1]:.2f}",
                turns[0][1].peak_bytes // 10**6,
            )
            print_row(
                name,
                algorithm,
                *cells,
                f"{1000 * large.round_seconds[0]:.0f}, {large.peak_bytes // 10**6}",
            )
    return 0 if max(ratios) <= MOST_SLOWDOWN else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["train"]:
        train_written(sys.argv[2:])
    else:
        sys.exit(main())
