"""Measures what the Python package costs: its import, a trivial call, and memory over rounds."""

import argparse
import os
import statistics
import subprocess
import sys
import timeit
from pathlib import Path
from typing import Any

import numpy as np

import hansa
from benchmarks.runs import print_header, print_row

IMPORTS = """
import time
start = time.perf_counter()
import numpy
middle = time.perf_counter()
import hansa
print(middle - start, time.perf_counter() - middle)
"""
FEATURES, CLASSES, MOST_CLIENTS = 784, 10, 500


def report_import() -> None:
    runs = [subprocess.check_output([sys.executable, "-c", IMPORTS]).split() for _ in range(9)]
    numpy, ours = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print_row("`import hansa` after NumPy", f"{ours:.3f} s", f"{ours / numpy:.2f} of NumPy's own")


def microseconds(function: Any, argument: object) -> float:
    return min(timeit.repeat(lambda: function(argument), number=2000, repeat=9)) / 2000 * 1e6


def report_calls() -> None:
    numpy = microseconds(np.mean, [1.0, 2.0, 3.0])
    increment = hansa.local_computation(lambda x: x + 1, np.int32)
    mean = hansa.federated_computation(
        lambda x: hansa.federated_mean(x), hansa.type_at_clients(np.float32)
    )
    for name, function, argument in (
        ("A call of `x + 1`", increment, 1),
        ("A call of `federated_mean` on three clients", mean, [1.0, 2.0, 3.0]),
    ):
        ours = microseconds(function, argument)
        print_row(name, f"{ours:.1f} µs", f"{ours / numpy:.1f} calls of `np.mean`")


def training_round() -> Any:
    weights_type = hansa.TensorType(np.float32, [FEATURES, CLASSES])
    data_type = hansa.SequenceType(((np.float32, [None, FEATURES]), (np.int32, [None])))

    def loss(weights: Any, x: Any, y: Any) -> Any:
        return hansa.arrays.softmax_cross_entropy(x @ weights, y).mean()

    def step(weights: Any, batch: Any) -> Any:
        return weights - 0.1 * hansa.grad(loss)(weights, *batch)

    train = hansa.local_computation(lambda weights, data: hansa.arrays.reduce(step, data, weights))
    return hansa.federated_computation(
        lambda weights, data: hansa.federated_mean(
            hansa.federated_map(train, (hansa.federated_broadcast(weights), data))
        ),
        hansa.type_at_server(weights_type),
        hansa.type_at_clients(data_type),
    )


def resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text(encoding="ascii").split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def report_memory() -> None:
    random = np.random.default_rng(0)
    batch = random.random((20, FEATURES), np.float32), random.integers(CLASSES, size=20, dtype="i4")
    run = training_round()
    weights = np.zeros((FEATURES, CLASSES), np.float32)
    resident = []
    for clients in random.permutation(MOST_CLIENTS) + 1:
        weights = run(weights, [[batch, batch]] * clients)
        resident.append(resident_megabytes())
    print_row(
        f"Memory after {len(resident)} rounds, each of another size from 1 to {MOST_CLIENTS}",
        f"{resident[-1]:.1f} MB",
        f"{resident[-1] / resident[19]:.3f} of that after 20 rounds",
    )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_header("What", "Measured", "Relative")
    report_import()
    report_calls()
    report_memory()
    print()


if __name__ == "__main__":
    main()
