"""Measures what a frozen base adds to the peak memory, and how often sites are sent it.

Each figure is the difference from the same run on a base of one layer, over the difference of the
two bases' sizes. The files take five times the base, in the folder for temporary files.
"""

import argparse
import contextlib
import json
import multiprocessing
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.runs import print_header, print_row

WIDTH = 2048
LAYER_BYTES = 4 * WIDTH * WIDTH
THREADS = (1, 8)
CLIENTS = "abcdefgh"
SITES = "abc"
TARGET = 1.3
EXPERIMENT = """
rounds = 1
data = { format = "npz", path = "../all.npz", test_fraction = 0 }
model = { path = "net.hansa" }
train = { batch_size = 2 }
sites = { names = ["a", "b", "c"] }
"""
SITE = """
certs = "../certs/sites/{name}"
folder = "{name}"
data = {{ format = "npz", path = "../{name}.npz" }}
policy = {{ programs = "any", megabytes = {megabytes} }}
"""


def examples(client: str) -> tuple[Any, Any]:
    return np.random.default_rng(ord(client)).normal(size=(2, WIDTH)).astype("f"), np.arange(2)


def peak_bytes(process: int | str = "self") -> int:
    status = Path(f"/proc/{process}/status").read_text("ascii")
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def in_python(layers: int, folder: Path) -> dict[int, int]:
    """By threads, the peak beyond that of the module alone. It also saves the model."""
    import torch

    import hansa

    torch.manual_seed(0)
    torch.set_num_threads(1)
    # The adapter comes first, so that its gradient passes through the whole base.
    adapter = [torch.nn.Linear(WIDTH, 4), torch.nn.Linear(4, WIDTH)]
    base = [torch.nn.Linear(WIDTH, WIDTH).requires_grad_(False) for _ in range(layers)]
    module = torch.nn.Sequential(*adapter, *base, torch.nn.Linear(WIDTH, 2))
    before, peaks = peak_bytes(), {}
    models = hansa.learning.models
    model = models.from_torch_module(module, examples("a"), torch.nn.CrossEntropyLoss())
    models.save_model_file(model, folder / "net.hansa")
    for threads in THREADS:
        hansa.train(
            {"rounds": 1, "train": {"batch_size": 2}},
            model=model,
            data={client: examples(client) for client in CLIENTS},
            out=folder / f"python-{threads}",
            threads=threads,
            verbose=False,
        )
        peaks[threads] = peak_bytes() - before
    return peaks


def peak_of(*command: object) -> int:
    done = subprocess.run(
        ["time", "--format=%M", *map(str, command)], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return 1024 * int(done.stderr.split()[-1])


def at_sites(hansa: str, folder: Path, run: int) -> tuple[int, int]:
    """The peaks of the coordinator, and of the largest of the sites' runners."""
    serve = [hansa, "serve", str(folder / "net.toml"), "--listen=127.0.0.1:0", "--threads=1"]
    serve += [f"--certs={folder}/../certs/coordinator", f"--out={folder}/served-{run}"]
    peaks: dict[int, int] = {}
    with contextlib.ExitStack() as stack:

        def start(command: list[str], output: int) -> subprocess.Popen[str]:
            process = stack.enter_context(subprocess.Popen(command, stdout=output, text=True))
            stack.callback(process.kill)
            return process

        coordinator = start([*serve, "--set=sites.patience=60"], subprocess.PIPE)
        assert coordinator.stdout is not None
        address = re.findall(r"127\.0\.0\.1:\d+", coordinator.stdout.readline())[0]
        join = [hansa, "join", "--threads=1", address]
        sites = [start([*join, f"{folder}/{name}.toml"], subprocess.DEVNULL) for name in SITES]
        while coordinator.poll() is None:
            # A process may end at any time.
            with contextlib.suppress(OSError, IndexError):
                lists = (Path(f"/proc/{site.pid}/task/{site.pid}/children") for site in sites)
                runners = [int(pid) for file in lists for pid in file.read_text("ascii").split()]
                peaks |= {pid: peak_bytes(pid) for pid in [coordinator.pid, *runners]}
            time.sleep(0.02)
        if coordinator.returncode != 0 or any(site.wait(60) for site in sites):
            raise RuntimeError(coordinator.stdout.read())
    return peaks.pop(coordinator.pid), max(peaks.values())


def fetched_bytes(site: Path) -> int:
    events = map(json.loads, (site / "audit.jsonl").read_text("utf-8").splitlines())
    return sum(event["bytes"] for event in events if event["event"] == "fetched")


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    """A process of its own has a peak of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(hansa: str, layers: int, folder: Path) -> tuple[dict[str, int], list[int]]:
    """The peaks by what was run, and the most that a site has fetched after each run."""
    folder.mkdir()
    (folder / "net.toml").write_text(EXPERIMENT, "utf-8")
    for name in SITES:
        settings = SITE.format(name=name, megabytes=1000 + (layers * LAYER_BYTES >> 20))
        (folder / f"{name}.toml").write_text(settings, "utf-8")
    peaks = {
        f"Python beside the module, threads = {threads}": peak
        for threads, peak in apart(in_python, layers, folder).items()
    }
    for threads in THREADS:
        options = f"--threads={threads}", f"--out={folder}/command-{threads}"
        peak = peak_of(hansa, "train", folder / "net.toml", *options)
        peaks[f"hansa train, threads = {threads}"] = peak
    fetched = []
    for run in (1, 2):
        peaks[f"The coordinator, run {run}"], peaks[f"A site, run {run}"] = at_sites(
            hansa, folder, run
        )
        fetched.append(max(fetched_bytes(folder / name) for name in SITES))
    return peaks, fetched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=4000, help="the size of the base")
    parser.add_argument("--hansa", default="build/bin/hansa", help="the program to measure")
    options = parser.parse_args()
    layers = max(2, -(-options.megabytes * 10**6 // LAYER_BYTES))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        x, y = map(np.concatenate, zip(*map(examples, CLIENTS), strict=True))
        np.savez(folder / "all.npz", x=x, y=y, client=np.repeat(list(CLIENTS), 2))
        for name in SITES:
            np.savez(folder / f"{name}.npz", x=examples(name)[0], y=examples(name)[1])
        certs = [options.hansa, "certs", "new", folder / "certs", "--host=127.0.0.1"]
        subprocess.run([*certs, *(f"--site={x}" for x in SITES)], check=True, capture_output=True)
        small, _ = measure(options.hansa, 1, folder / "small")
        large, fetched = measure(options.hansa, layers, folder / "large")

    size = layers * LAYER_BYTES
    print(f"A frozen base of {size / 1e6:,.0f} MB, in {layers} layers.\n")
    print_header("Peak memory of", "One layer (MB)", "The base (MB)", "Added, of the base's size")
    ratios = {name: (large[name] - small[name]) / (size - LAYER_BYTES) for name in large}
    for name, ratio in ratios.items():
        print_row(name, f"{small[name] / 1e6:,.0f}", f"{large[name] / 1e6:,.0f}", f"{ratio:.2f}")
    first, second = fetched[0], fetched[1] - fetched[0]
    print(
        f"\nA site fetched {first / 1e6:,.0f} MB in the first run, and {second} bytes in the next."
    )
    if max(ratios.values()) > TARGET or second > 0 or not size <= first < 1.01 * size:
        raise SystemExit(f"The target is at most {TARGET} times the base, and to fetch it once.")


if __name__ == "__main__":
    main()
