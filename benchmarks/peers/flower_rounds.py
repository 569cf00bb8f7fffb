"""Trains one `NumPyClient` in Hansa or in one of Flower's simulations, and writes result.json."""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.peers import flower_client
from benchmarks.peers.clock import namespace_seconds
from benchmarks.peers.flower_client import Client
from benchmarks.peers.job import Array, Table

# It is given the parameters, and the mean CPU seconds of the round's calls of `fit`.
Note = Callable[[Callable[[], list[Array]], float], None]


def cpu_seconds() -> tuple[float, float]:
    """The run's, whose /proc has only its own processes, and the whole machine's."""
    busy = sum(map(int, Path("/proc/stat").read_text().split()[1:4]))
    return namespace_seconds(), busy / os.sysconf("SC_CLK_TCK")


def in_hansa(job: Table, folder: Path, first: list[Array], note: Note) -> None:
    import hansa

    train = {"clients_per_round": job["cohort"], "config": job["config"]}
    hansa.train(
        {"rounds": job["rounds"], "train": train},
        clients=lambda number: Client(folder, number),
        population=job["population"],
        initial_parameters=first,
        on_round=lambda done: note(
            lambda: list(done.weights.values()), done.metrics["train_seconds"]
        ),
        out=folder / "run",
        verbose=False,
    )


def in_flower(
    job: Table, folder: Path, first: list[Array], note: Note, engine: str, cpus: int
) -> None:
    from benchmarks.peers.flower_simulation import simulate

    seconds = [0.0]

    def note_seconds(results: list[tuple[int, Table]]) -> Table:
        seconds[0] = sum(metrics["seconds"] for _, metrics in results) / len(results)
        return {}

    def after_round(number: int, parameters: list[Array], _: Table) -> None:
        if number > 0:
            note(lambda: parameters, seconds[0])

    def make_client(context: Any) -> Any:
        torch.set_num_threads(cpus)
        return Client(folder, int(context.node_config["partition-id"])).to_client()

    hooks = {"fit_metrics_aggregation_fn": note_seconds, "evaluate_fn": after_round}
    simulate(
        make_client, first, job, engine, cpus, on_fit_config_fn=lambda _: job["config"], **hooks
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it has job.json and the examples")
    parser.add_argument("engine", choices=["hansa", "run_simulation", "start_simulation"])
    parser.add_argument("cpus", type=int, help="for each of Flower's clients")
    options = parser.parse_args()
    job = json.loads((options.folder / "job.json").read_text(encoding="utf-8"))
    torch.manual_seed(0)
    first = [
        array.copy()
        for array in flower_client.parameters_of(flower_client.network(tuple(job["sizes"])))
    ]
    result: Table = {"ends": [], "cpu": [], "fits": []}

    def note(parameters: Callable[[], list[Array]], seconds: float) -> None:
        result["ends"].append(time.time())
        result["cpu"].append(cpu_seconds())
        result["fits"].append(seconds)
        if len(result["ends"]) == job["rounds"]:
            result["accuracy"] = flower_client.accuracy(parameters(), options.folder)
            (options.folder / "result.json").write_text(json.dumps(result), encoding="utf-8")

    if options.engine == "hansa":
        in_hansa(job, options.folder, first, note)
    else:
        in_flower(job, options.folder, first, note, options.engine, options.cpus)


if __name__ == "__main__":
    main()
