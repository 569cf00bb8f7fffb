"""Checks a wheel on a device: the XLA engine's tests, and then its speed beside three peers.

It needs no network and no data. This Python must have NumPy, pytest, safetensors and the device's
plugin, and should have PyTorch and JAX.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import networks
from benchmarks.contest import Contest, Result
from benchmarks.idx import write_idx
from benchmarks.runs import print_header, print_row, usable_cores
from benchmarks.workloads import CNN, MLP, WORKLOADS, Workload, sgd

LOOP = "torch"
PEERS = [LOOP, "torch-vmap", "jax-vmap"]
RESNET = partial(networks.resnet18, groups=True, large_stem=True)
# A target is against the loop. Hansa may not be behind the other peers.
CASES = {
    "cohort": replace(WORKLOADS["cohort"], cohort=100, rounds=20, target=30),
    "mlp": replace(MLP, cohort=100, rounds=4, target=15),
    "cnn": replace(CNN, population=100, cohort=100, steps=60, rounds=3, target=4),
    "resnet18": Workload(RESNET, "colour", 100, 100, 5, 20, sgd(0.0002), target=1.5),
}
TESTS = Path(__file__).parents[1] / "tests" / "python" / "xla"
MOST_SECONDS = 600
MOST_TEST_PROCESSES = 8


def install(wheel: Path, folder: Path) -> Path:
    """Puts it where later processes find it, and gives its program."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    only_it = ["--no-index", "--no-deps", "--upgrade", "--target", str(folder), str(wheel)]
    subprocess.run([*pip, *only_it], check=True)
    # auditwheel moves the programs here, and its launchers find them only in a usual installation.
    programs = folder / "hansa.scripts"
    # The program asks the first `python3` on the path where the plugins are.
    places = [
        ("PYTHONPATH", folder),
        ("PATH", Path(sys.executable).parent),
        ("PATH", programs),
    ]
    for name, first in places:
        os.environ[name] = os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
    return programs / "hansa"


def write_digits(folder: Path) -> None:
    """Images of MNIST's shape: a pattern for each class under noise, with some labels wrong."""
    random = np.random.default_rng(0)
    patterns = (random.random((10, 7, 7)) < 0.3).repeat(4, 1).repeat(4, 2) * np.uint8(160)
    folder.mkdir(parents=True, exist_ok=True)
    for split, count in (("train", 60_000), ("t10k", 1000)):
        classes, others = random.integers(10, size=(2, count), dtype=np.uint8)
        images = patterns[classes] + random.integers(96, size=(count, 28, 28), dtype=np.uint8)
        write_idx(folder / f"{split}-images-idx3-ubyte", images)
        # The loss then stays far from 0, where the programs' losses can be compared.
        labels = np.where(random.random(count) < 0.3, others, classes)
        write_idx(folder / f"{split}-labels-idx1-ubyte", labels)


def describe(hansa: Path, device: str) -> str:
    listed = subprocess.run([hansa, "devices"], capture_output=True, text=True, check=False)
    lines = [
        line for line in listed.stdout.splitlines() if "xla" in line and device.lstrip("/") in line
    ]
    if not lines:
        sys.exit(
            f"The XLA engine has no {device}. `hansa devices` says:\n{listed.stdout}{listed.stderr}"
        )
    return " ".join(lines[0].split())


def tests_pass(device: str) -> bool:
    # The project's own setting would put the sources before the wheel.
    command = [sys.executable, "-m", "pytest", "--quiet", "-rs", "-o", "pythonpath=", str(TESTS)]
    command += ["-p", "no:cacheprovider"]
    # Most of their time is compiling, which takes one core and little of the device.
    count = min(len(usable_cores()), MOST_TEST_PROCESSES)
    settings = {"HANSA_TEST_DEVICE": device, "HANSA_XLA_MEMORY": str(0.75 / count)}
    shares = [os.environ | settings | {"HANSA_TEST_SHARE": f"{at}/{count}"} for at in range(count)]
    processes = [subprocess.Popen(command, env=share) for share in shares]
    return [process.wait() for process in processes] == [0] * count


def compare(name: str, results: dict[str, Result]) -> list[str]:
    """Prints a row for each peer, and gives the targets that are missed."""
    ours, missed = results["Hansa"].seconds, []
    for peer in PEERS:
        target, cells = CASES[name].target if peer == LOOP else 1, ["not measured", ""]
        if peer in results:
            ratio = results[peer].seconds / ours
            cells = [f"{1e3 * results[peer].seconds:,.1f}", f"{ratio:.2f}x"]
            if ratio < target:
                missed.append(f"{name}: {ratio:.2f}x against {peer} misses the target of {target}x")
        print_row(name, f"{1e3 * ours:,.1f}", peer, *cells, f"{target}x")
    return missed


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--device", default="/GPU:0")
    parser.add_argument("--small", action="store_true", help="a trial: tiny rounds, and no targets")
    parser.add_argument("--only", nargs="*", choices=list(CASES), default=list(CASES))
    parser.add_argument("--no-tests", action="store_true")
    for name in ("jax", "torch"):
        parser.add_argument(f"--{name}-python", type=Path, default=Path(sys.executable))
    parser.add_argument(
        "--folder", type=Path, default=Path("build/gpu-check"), help="for its files"
    )
    parser.set_defaults(hansa_python=Path(sys.executable), peers=PEERS, repeats=1)
    options = parser.parse_args()
    if not options.wheel.is_file():
        parser.error(f"there is no wheel {options.wheel}; `make wheel` builds one in dist/")
    options.folder = options.folder.resolve()
    return options


def main() -> int:
    options, start = parse(), time.monotonic()
    hansa = install(options.wheel, options.folder / "wheel")
    print(f"Device: {describe(hansa, options.device)}", flush=True)
    options.data = options.folder / "data"
    write_digits(options.data / "mnist")
    contest = Contest(options, options.device)
    if not options.no_tests and not tests_pass(options.device):
        contest.faults.append("The comparisons with the native engine failed.")

    print()
    print_header("Workload", "Hansa (ms)", "Peer", "Peer (ms)", "Speed-up", "Target")
    for name in options.only:
        work = CASES[name]
        if options.small:
            work = replace(work, population=2, cohort=2, steps=2, rounds=2, repeats_batch=True)
        missed = compare(name, contest.run(name, work, usable_cores()))
        contest.faults += [] if options.small else missed
    seconds = time.monotonic() - start
    print(f"\nIt took {seconds:.0f} s, of the {MOST_SECONDS} s that it should take at most.")
    if options.small:
        print("The targets are for full sizes, so they did not count.")
    elif seconds > MOST_SECONDS:
        contest.faults.append("The check took too long.")
    return contest.verdict()


if __name__ == "__main__":
    sys.exit(main())
