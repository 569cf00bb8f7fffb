"""Runs a training program on chosen cores, and reads what it measured."""

import argparse
import csv
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    round_seconds: list[float]
    # Test accuracy, by the rounds that measured it.
    accuracies: dict[int, float]
    peak_bytes: int

    @property
    def accuracy(self) -> float:
        return self.accuracies[max(self.accuracies)]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--experiments", type=Path, required=True, help="the folder of NAME.toml")
    parser.add_argument("--hansa", default="build/bin/hansa", help="the program to measure")
    return parser


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def train(command: Sequence[str | Path], cores: Sequence[int], threads: int) -> Run:
    """Runs a command that takes `--threads` and `--out`, and writes metrics.csv."""
    with tempfile.TemporaryDirectory() as folder:
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
        pinned += ["--threads", str(threads), "--out", folder]
        with subprocess.Popen(pinned, stdout=subprocess.DEVNULL) as process:
            # Unlike getrusage, wait4 gives the peak of this one child.
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, pinned)
        with Path(folder, "metrics.csv").open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
    return Run(
        round_seconds=[float(row["seconds"]) for row in rows],
        accuracies={
            int(row["round"]): float(row["test_accuracy"]) for row in rows if row["test_accuracy"]
        },
        peak_bytes=usage.ru_maxrss * 1024,
    )


def print_row(*cells: object) -> None:
    """Prints one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
