"""What the benchmark hands a peer, and how the peer reports back, as `hansa train` does."""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = dict[str, Any]
Array = NDArray[Any]


@dataclass(frozen=True)
class Job:
    """The tables are the experiment file's. All data is in memory, as float32 or int32."""

    rounds: int
    layers: list[Table]
    train: Table
    # By client, and then by example.
    x: Array
    y: Array
    test_x: Array
    test_y: Array
    # Hansa's first weights, layer by layer, in Keras's layouts.
    weights: list[Array]
    threads: int
    out: Path

    @property
    def optimizer(self) -> Table:
        table: Table = self.train["client_optimizer"]
        return table

    def cohort(self, number: int) -> list[int]:
        draw = np.random.default_rng(number).permutation(len(self.x))
        return [int(client) for client in draw[: self.train["clients_per_round"]]]

    def test_loss(self, mean_loss: Callable[[Array, Array], float]) -> float:
        size = 50
        starts = range(0, len(self.test_x), size)
        losses = [mean_loss(self.test_x[i : i + size], self.test_y[i : i + size]) for i in starts]
        return float(np.mean(losses))


def read_job(description: str | None) -> Job:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("job", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    job = json.loads(options.job.read_text(encoding="utf-8"))
    data, weights = dict(np.load(job.pop("data"))), np.load(job.pop("weights"))
    clients = job.pop("clients")
    data |= {name: data[name].reshape(clients, -1, *data[name].shape[2:]) for name in "xy"}
    return Job(
        **job,
        **data,
        weights=[weights[name] for name in weights.files],
        threads=options.threads,
        out=options.out,
    )


class Clock:
    """Times the rounds, each from the end of the one before."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._seconds: list[float] = []
        self._last = time.perf_counter()

    def round_done(self) -> None:
        self._seconds.append(time.perf_counter() - self._last)
        print(f"round {len(self._seconds)}/{self._job.rounds}", flush=True)
        self._last = time.perf_counter()

    def finish(self, test_loss: float, other_processes_bytes: int = 0) -> None:
        rows = ["round,seconds,test_loss,other_processes_bytes"]
        rows += [f"{number},{seconds},," for number, seconds in enumerate(self._seconds, start=1)]
        rows[-1] = f"{rows[-1][:-1]}{test_loss},{other_processes_bytes}"
        (self._job.out / "metrics.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
