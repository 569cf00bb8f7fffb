"""Measures two ranks beside two threads, and projects a round's time to 1,000 ranks."""

import csv
import math
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.runs import argument_parser, print_header, print_row, train, usable_cores

CASES = {"cnn": "rounds=3", "mlp": "rounds=30", "cohort": "rounds=40"}
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]

PROJECTED_COHORT = 10_000
# Of one rank's link: bytes a second, by name.
LINKS = {"1 Gbit/s": 1e9 / 8, "10 Gbit/s": 1e10 / 8}
# Assumed, and mostly the time until a rank looks for mail.
SECONDS_PER_HOP = 1e-3
# Assumed, for rank 0 to take one small message.
SECONDS_PER_MESSAGE = 2e-5


@dataclass(frozen=True)
class Costs:
    client_seconds: float
    server_seconds: float
    bytes_down: float
    bytes_up: float

    def round_seconds(self, ranks: int, bytes_per_second: float) -> float:
        """The model goes down a tree twice, and the sums come up one as deep as the cohort's."""
        hops_down = 2 * math.ceil(math.log2(ranks))
        hops_up = math.ceil(math.log2(PROJECTED_COHORT))
        return (
            math.ceil(PROJECTED_COHORT / ranks) * self.client_seconds
            + self.server_seconds
            + (hops_down * self.bytes_down + hops_up * self.bytes_up) / bytes_per_second
            + (2 * hops_down + hops_up) * SECONDS_PER_HOP
            + 2 * ranks * SECONDS_PER_MESSAGE
        )


def measure_costs(command: list[str], round_seconds: float) -> Costs:
    """Splits the time of a round on one thread by its profile."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--profile", "--threads", "1", "--out", folder]
        report = subprocess.check_output([*command, *options], text=True)
        with Path(folder, "metrics.csv").open(newline="", encoding="utf-8") as file:
            row = next(csv.DictReader(file))
    serial = float(re.findall(r"Serial work is ([\d.]+)%", report)[0]) / 100
    clients = float(row["clients"])
    return Costs(
        client_seconds=round_seconds * (1 - serial) / clients,
        server_seconds=round_seconds * serial,
        bytes_down=float(row["bytes_down"]) / clients,
        bytes_up=float(row["bytes_up"]) / clients,
    )


def print_projection(name: str, costs: Costs) -> None:
    print(
        f"\nProjected, not measured: {name} with {PROJECTED_COHORT:,} clients a round, from "
        f"{1e3 * costs.client_seconds:.1f} ms a client, {1e3 * costs.server_seconds:.1f} ms at the "
        f"server and {costs.bytes_up / 1e6:.2f} MB a model\n"
    )
    alone = PROJECTED_COHORT * costs.client_seconds + costs.server_seconds
    print_header("Ranks", *(f"{what} at {link}" for link in LINKS for what in ("Seconds", "Gain")))
    for ranks in (10, 100, 1000):
        times = [costs.round_seconds(ranks, speed) for speed in LINKS.values()]
        print_row(f"{ranks:,}", *(c for t in times for c in (f"{t:.1f}", f"{alone / t:.0f}x")))


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    cores = usable_cores()[-2:]
    if len(cores) < 2:
        parser.error("this needs two cores")

    def seconds(command: list[str], threads: int) -> float:
        return statistics.median(train(command, cores, threads).round_seconds[1:])

    costs = {}
    print_header(
        "Experiment", "One thread (ms)", "Two threads (ms)", "Two ranks (ms)", "Ranks' speed"
    )
    for name in options.cases:
        command = [options.hansa, "train", str(options.experiments / f"{name}.toml")]
        command += ["--set=evaluate.every=0", f"--set={CASES[name]}"]
        alone = seconds(command, 1)
        trials = []
        for _ in range(options.repeats):
            threads, ranks = seconds(command, 2), seconds([*MPIRUN, *command], 1)
            trials.append((threads, ranks, threads / ranks))
        threads, ranks, ratio = map(statistics.median, zip(*trials, strict=True))
        print_row(name, *(f"{1e3 * t:,.1f}" for t in (alone, threads, ranks)), f"{ratio:.0%}")
        if name == "cnn":
            costs[name] = measure_costs(command, alone)
    for name, measured in costs.items():
        print_projection(name, measured)


if __name__ == "__main__":
    main()
