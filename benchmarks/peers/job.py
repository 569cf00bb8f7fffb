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
    # As Hansa names it, such as "/GPU:0".
    device: str

    @property
    def optimizer(self) -> Table:
        table: Table = self.train["client_optimizer"]
        return table

    @property
    def gpu(self) -> int | None:
        """Its number, unless the device is the CPU."""
        kind, _, number = self.device.upper().rpartition(":")
        return int(number) if kind.endswith("GPU") else None

    @property
    def plain_rate(self) -> float:
        """That of SGD without momentum, which is all that the stacked peers have."""
        if self.optimizer.keys() != {"kind", "learning_rate"} or self.optimizer["kind"] != "sgd":
            raise ValueError(f"this peer has only plain SGD, not {self.optimizer}")
        return float(self.optimizer["learning_rate"])

    def batches(self, number: int) -> Array:
        """A round's examples as places among all clients', by step, client and row of a batch."""
        cohort, each, size = (
            np.array(self.cohort(number)),
            self.x.shape[1],
            self.train["batch_size"],
        )
        if each % size:
            raise ValueError(f"this peer needs whole batches, but {size} does not divide {each}")
        rows = np.arange(each, dtype=np.int32) + each * cohort[:, None].astype(np.int32)
        shuffled = np.random.default_rng(number).permuted(rows, axis=1)
        return np.ascontiguousarray(shuffled.reshape(len(cohort), -1, size).swapaxes(0, 1))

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
    parser.add_argument("--device", default="/CPU:0")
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
        device=options.device,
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
