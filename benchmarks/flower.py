"""One `NumPyClient` on the mlp experiment, in Hansa and in each of Flower's simulations.

Each runs on all the usable cores, in a network namespace that has only loopback. Memory is the most
that the proportional set sizes of all its processes add up to.
"""

import collections
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.idx import read_idx
from benchmarks.peers.clock import proportional_bytes
from benchmarks.runs import ISOLATED, QUIET, argument_parser, print_header, print_row, usable_cores

WARM_UP_ROUNDS = 2


@dataclass(frozen=True)
class Figures:
    round_seconds: float
    # A round's CPU time, in all processes and in the calls of `fit`.
    cpu_seconds: float
    fit_seconds: float
    first_round_seconds: float
    peak_bytes: int
    accuracy: float


def write_job(experiment: Path, rounds: int, folder: Path) -> int:
    """Gives the size of a cohort."""
    settings = tomllib.loads(experiment.read_text(encoding="utf-8"))
    source, train = experiment.parent / settings["data"]["path"], settings["train"]
    population = settings["data"]["partition"]["clients"]
    x, y = read_idx(source, "train-images"), read_idx(source, "train-labels")
    rows = np.random.default_rng(0).permutation(len(x)).reshape(population, -1)
    test_x = read_idx(source, "t10k-images")[:1000]
    np.save(folder / "x.npy", x.reshape(len(x), -1)[rows])
    np.save(folder / "y.npy", y[rows])
    np.save(folder / "test_x.npy", test_x.reshape(len(test_x), -1))
    np.save(folder / "test_y.npy", read_idx(source, "t10k-labels")[: len(test_x)])
    units = [layer["units"] for layer in settings["model"]["layers"] if "units" in layer]
    rate = train["client_optimizer"]["learning_rate"]
    job = {
        "rounds": rounds,
        "population": population,
        "cohort": train["clients_per_round"],
        "sizes": [x[0].size, *units],
        "config": {"learning_rate": rate, "batch_size": train["batch_size"]},
    }
    (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
    return int(train["clients_per_round"])


def family_of(pid: int) -> list[Path]:
    """The folders in /proc of the process and of all its descendants."""
    children = collections.defaultdict(list)
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            children[(process / "stat").read_text().rpartition(")")[2].split()[1]].append(process)
    family = [Path(f"/proc/{pid}")]
    for process in family:
        family += children[process.name]
    return family


def measure(folder: Path, engine: str, cpus: int, cohort: int) -> Figures:
    (folder / "result.json").unlink(missing_ok=True)
    command = [sys.executable, "-m", "benchmarks.peers.flower_rounds", folder, engine, str(cpus)]
    scratch = {"FLWR_HOME": str(folder / "flwr"), "RAY_TMPDIR": str(folder)}
    start, peak = time.time(), 0
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [*ISOLATED, *map(str, command)],
            stdout=log,
            stderr=log,
            env=os.environ | QUIET | scratch,
        ) as child,
    ):
        try:
            while child.poll() is None:
                peak = max(peak, sum(map(proportional_bytes, family_of(child.pid))))
                time.sleep(0.5)
        finally:
            child.kill()
    if child.returncode != 0 or not (folder / "result.json").exists():
        raise RuntimeError(f"{engine} failed:\n{(folder / 'log').read_text()}")
    result = json.loads((folder / "result.json").read_text(encoding="utf-8"))
    ends, cpu = (result[name][WARM_UP_ROUNDS - 1 :] for name in ("ends", "cpu"))
    own, machines = np.subtract(cpu[-1], cpu[0])
    if machines > 1.1 * own:
        print(
            f"noisy: other programs took {1 - own / machines:.0%} of the CPU time", file=sys.stderr
        )
    return Figures(
        statistics.median(end - begin for begin, end in itertools.pairwise(ends)),
        own / (len(cpu) - 1),
        statistics.mean(result["fits"][WARM_UP_ROUNDS:]) * cohort,
        result["ends"][0] - start,
        peak,
        result["accuracy"],
    )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument(
        "--client-cores", type=int, nargs="+", default=sorted({1, len(usable_cores())})
    )
    options = parser.parse_args()
    engines = ["run_simulation", "start_simulation"]
    contestants = [("hansa", 1), *itertools.product(engines, options.client_cores)]
    columns = ["A round", "Its CPU time", "In `fit`", "First round", "Memory", "Accuracy"]
    print_header("Simulation", "Cores a client", *columns, "A round, over Hansa's")
    with tempfile.TemporaryDirectory() as scratch:
        cohort = write_job(options.experiments / "mlp.toml", options.rounds, Path(scratch))
        hansas = None
        for engine, cpus in contestants:
            figures = measure(Path(scratch), engine, cpus, cohort)
            hansas = hansas or figures
            print_row(
                "Hansa" if engine == "hansa" else f"Flower's `{engine}`",
                cpus,
                f"{1000 * figures.round_seconds:.0f} ms",
                f"{1000 * figures.cpu_seconds:.0f} ms",
                f"{1000 * figures.fit_seconds:.0f} ms",
                f"{figures.first_round_seconds:.1f} s",
                f"{figures.peak_bytes / 1e6:.0f} MB",
                f"{figures.accuracy:.1%}",
                f"{figures.round_seconds / hansas.round_seconds:.2f}",
            )


if __name__ == "__main__":
    main()
