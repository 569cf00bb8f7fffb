"""What the benchmark hands a program, which is Hansa or a peer."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = dict[str, Any]
Array = NDArray[Any]


def read_examples(arrays: Path, name: str) -> Array:
    """Pixels come as float32, from 0 to 1."""
    stored: Array = np.load(arrays)[name]
    return stored / np.float32(255) if stored.dtype == np.uint8 else stored


@dataclass(frozen=True)
class Job:
    """The tables are the experiment file's."""

    folder: Path
    rounds: int
    layers: list[Table]
    train: Table
    # Whether a round only measures the test examples.
    evaluates: bool
    arrays: Path
    # Which of a program's ways to take.
    form: str
    threads: int
    # That share each cohort. This one has only its share.
    processes: int
    out: Path
    # As Hansa names it, such as "/GPU:0". With one, Hansa takes its XLA engine.
    device: str | None

    @cached_property
    def x(self) -> Array:
        """By client, and then by example, as `y` is."""
        return read_examples(self.arrays, "x")

    @cached_property
    def y(self) -> Array:
        return read_examples(self.arrays, "y")

    @cached_property
    def test(self) -> tuple[Array, Array]:
        return read_examples(self.arrays, "test_x"), read_examples(self.arrays, "test_y")

    @cached_property
    def weights(self) -> list[Array]:
        """Hansa's first ones, layer by layer, in Keras's layouts. Its run leaves them here."""
        return list(np.load(self.folder / "weights.npz").values())

    @property
    def optimizer(self) -> Table:
        table: Table = self.train["client_optimizer"]
        return table

    @property
    def gpu(self) -> int | None:
        """Its number, unless the device is the CPU."""
        kind, _, number = (self.device or "").upper().rpartition(":")
        return int(number) if kind.endswith("GPU") else None

    def cohort(self, number: int) -> Array:
        draw = np.random.default_rng(number).permutation(len(self.y))
        return draw[: self.train["clients_per_round"]].astype(np.int32)

    def batches(self, number: int) -> Array:
        """A round's examples as places among all clients', by client, step and row of a batch."""
        cohort, each = self.cohort(number), self.y.shape[1]
        rows = np.arange(each, dtype=np.int32) + each * cohort[:, None, None]
        epochs = rows.repeat(self.train["local_epochs"], axis=1)
        shuffled: Array = np.random.default_rng(number).permuted(epochs, axis=2)
        return shuffled.reshape(len(cohort), -1, self.train["batch_size"])

    def test_loss(self, mean_loss: Callable[[Array, Array], Any]) -> float:
        (x, y), size = self.test, self.train["batch_size"] if self.evaluates else 50
        batches = [(x[at : at + size], y[at : at + size]) for at in range(0, len(x), size)]
        return sum(float(mean_loss(*batch)) * len(batch[0]) for batch in batches) / len(x)


def read_job(description: str | None) -> Job:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("job", type=Path)
    parser.add_argument("--form", default="")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--device")
    options = parser.parse_args()
    job = json.loads(options.job.read_text(encoding="utf-8"))
    job["train"]["clients_per_round"] //= options.processes
    job |= {"arrays": Path(job["arrays"]), "folder": options.job.parent, "form": options.form}
    job["processes"] = options.processes
    return Job(**job, threads=options.threads, out=options.out, device=options.device)
