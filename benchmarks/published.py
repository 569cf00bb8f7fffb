"""Reruns NIID-Bench's and PFLlib's comparisons of the baselines, and checks them against theirs.

The runs stay in a folder, and go on from there if they were stopped.
"""

import argparse
import csv
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from benchmarks.idx import read_idx
from benchmarks.peers.job import Array
from benchmarks.runs import print_header, print_row

EXPERIMENTS = Path(__file__).with_name("experiments")
FASHION = Path("/usr/share/datasets/fashion-mnist")

NIID_ALGORITHMS = {
    "FedAvg": ["train.algorithm=fed_avg"],
    "SCAFFOLD": ["train.algorithm=scaffold", "train.weighting=uniform"],
    "FedProx": ["train.algorithm=fed_prox"],
    "FedNova": ["train.algorithm=fed_nova"],
}
# Flower's reproduction, in the order above.
NIID_PUBLISHED = {
    "MNIST": [98.89, 99.07, 99.02, 98.03],
    "Fashion-MNIST": [88.09, 88.44, 88.15, 88.22],
}
NIID_TOLERANCE = 0.5
# The seed of Flower's documented run. Another split moves Fashion-MNIST's figures by a point.
NIID_SEED = 42
NIID_CLIENTS = 10
LENET = {
    "conv2d": (5, 5, 1, 6),
    "conv2d_1": (5, 5, 6, 16),
    "dense": (256, 120),
    "dense_1": (120, 84),
    "dense_2": (84, 10),
}

# The leaderboard's tiers. It has the methods of the last within a third of a point. pFedMe's
# strength is PFLlib's default.
PFLLIB_TIERS = [
    {"FedAvg": (85.85, ["train.algorithm=fed_avg"])},
    {"Per-FedAvg": (95.10, ["train.algorithm=per_fed_avg", "train.first_order=true"])},
    {
        "pFedMe": (97.25, ["train.algorithm=pfed_me", "train.proximal_strength=1"]),
        "FedProto": (97.40, ["train.algorithm=fed_proto"]),
        "FedPer": (97.44, ["train.algorithm=fed_avg", "train.local=['dense_1']"]),
        "Ditto": (97.47, ["train.algorithm=ditto"]),
        "FedRep": (97.56, ["train.algorithm=fed_rep"]),
    },
]


@dataclass(frozen=True)
class Outcome:
    # The best round's test accuracy, in percent.
    accuracy: float
    minutes: float


def run(options: argparse.Namespace, experiment: str, name: str, keys: Sequence[str]) -> Outcome:
    folder = options.out / experiment / name
    command = [options.hansa, "train", EXPERIMENTS / f"{experiment}.toml", "--resume"]
    command += ["--out", folder, "--threads", str(options.threads)]
    command += [part for key in keys for part in ("--set", key)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    with (folder / "metrics.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    best = max(float(row["test_accuracy"]) for row in rows if row["test_accuracy"])
    return Outcome(100 * best, sum(float(row["seconds"]) for row in rows) / 60)


def owners_of(labels: Array) -> Array:
    """Dirichlet(0.5) with capped sizes, from NumPy's draws, so that the clients are Flower's."""
    rng = np.random.default_rng(NIID_SEED)
    owners = np.full(len(labels), -1)
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        sizes = np.bincount(owners[owners >= 0], minlength=NIID_CLIENTS)
        shares = rng.dirichlet([0.5] * NIID_CLIENTS) * (sizes < len(labels) / NIID_CLIENTS)
        ends = (np.cumsum(shares / shares.sum()) * len(rows)).astype(int)[:-1]
        owners[rows] = np.searchsorted(ends, np.arange(len(rows)), side="right")
    return owners


def niid_inputs(folder: Path, images: Path) -> list[str]:
    """Writes the clients' examples, and first weights drawn as PyTorch's layers draw theirs."""
    folder.mkdir(parents=True, exist_ok=True)
    arrays: dict[str, Any] = {}
    for split, prefix in (("train", "train"), ("test", "t10k")):
        arrays[f"x_{split}"] = read_idx(images, f"{prefix}-images")[..., None]
        arrays[f"y_{split}"] = read_idx(images, f"{prefix}-labels")
    np.savez(folder / "data.npz", client_train=owners_of(arrays["y_train"]), **arrays)
    rng, weights = np.random.default_rng(NIID_SEED), {}
    for layer, shape in LENET.items():
        bound = np.prod(shape[:-1]) ** -0.5
        for name, own in (("kernel", shape), ("bias", shape[-1:])):
            weights[f"{layer}.{name}"] = rng.uniform(-bound, bound, own).astype(np.float32)
    safetensors.numpy.save_file(weights, folder / "first.safetensors")
    files = {"data.path": "data.npz", "model.initial_weights": "first.safetensors"}
    return [f"{key}={(folder / name).resolve()}" for key, name in files.items()]


def niid_bench(options: argparse.Namespace) -> bool:
    print_header("Data", "Algorithm", "Measured", "Published", "Minutes", "Holds")
    all_hold = True
    for data, path in (("Fashion-MNIST", FASHION), ("MNIST", options.mnist.resolve())):
        inputs = niid_inputs(options.out / data, path)
        for (name, keys), theirs in zip(NIID_ALGORITHMS.items(), NIID_PUBLISHED[data], strict=True):
            ours = run(options, "niid_bench", f"{data}-{name}", [*inputs, *keys])
            gap = ours.accuracy - theirs
            holds = abs(gap) <= NIID_TOLERANCE or (name == "FedNova" and gap > 0)
            cells = f"{ours.accuracy:.2f}", f"{theirs:.2f}", f"{ours.minutes:.1f}"
            print_row(data, name, *cells, "yes" if holds else "NO")
            all_hold &= holds
    return all_hold


def pfllib(options: argparse.Namespace) -> bool:
    print_header("Algorithm", "Measured", "Published", "Minutes", "Above the tier before")
    all_hold, bar = True, 0.0
    for tier in PFLLIB_TIERS:
        outcomes = {name: run(options, "pfllib", name, keys) for name, (_, keys) in tier.items()}
        for name, ours in outcomes.items():
            cells = f"{ours.accuracy:.2f}", f"{tier[name][0]:.2f}", f"{ours.minutes:.1f}"
            print_row(name, *cells, "yes" if ours.accuracy > bar else "NO")
            all_hold &= ours.accuracy > bar
        bar = max(ours.accuracy for ours in outcomes.values())
    return all_hold


def main() -> int:
    tables = {"pfllib": pfllib, "niid_bench": niid_bench}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", type=Path, required=True, help="the folder of its IDX files")
    parser.add_argument("--hansa", default="build/bin/hansa", help="the program to measure")
    parser.add_argument("--out", type=Path, default=Path("build/published"))
    parser.add_argument("--threads", type=int, default=0, help="by default, all cores")
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    held = [table(options) for name, table in tables.items() if options.only in (None, name)]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
