"""Experiments, as `hansa train` runs them."""

from __future__ import annotations

import csv
import dataclasses
import os
import pathlib
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from hansa import _core, _ranks
from hansa._settings import plain_settings


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """What a finished run left in its folder.

    Attributes:
        folder: It has the files that `hansa train` writes.
        metrics: Each column of metrics.csv, with NaN where a round has no value.
        weights: The final model's tensors, by name.
    """

    folder: pathlib.Path
    metrics: dict[str, npt.NDArray[Any]] = dataclasses.field(repr=False)
    weights: dict[str, npt.NDArray[Any]] = dataclasses.field(repr=False)


def _read_metrics(file: pathlib.Path) -> dict[str, npt.NDArray[Any]]:
    with file.open(newline="", encoding="utf-8") as lines:
        columns = zip(*csv.reader(lines), strict=True)
        return {
            name: np.array(
                [cell or "nan" for cell in cells], np.int64 if name == "round" else float
            )
            for name, *cells in columns
        }


def train(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, Any] | Iterable[str] = (),
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    threads: int = 0,
    verbose: bool = True,
) -> TrainResult:
    """Runs an experiment as the command `hansa train` does. It needs no TensorFlow.

    Ctrl-C saves a checkpoint, and then raises `KeyboardInterrupt`.

    Args:
        experiment: A TOML file, or its content as a dictionary.
        overrides: Such as `{"train.batch_size": 10}` or `["train.batch_size=10"]`.
        out: The run's folder. By default `out/FILE`, or `out/experiment` for a dictionary.
        resume: Whether to go on from the folder's newest checkpoint, if it has one.
        threads: Zero means the cores that the process may use. Results do not depend on it.
        verbose: Whether to print progress. Warnings always go to standard error.
    """
    if isinstance(experiment, Mapping):
        name = "experiment"
        settings = _core.program.Settings.from_dict(plain_settings(experiment, ""), "experiment")
    else:
        name = pathlib.Path(experiment).stem
        settings = _core.program.Settings.from_file(pathlib.Path(experiment))
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            settings.override(key, plain_settings(value, key))
    else:
        for assignment in [overrides] if isinstance(overrides, str) else overrides:
            settings.parse_override(assignment)
    folder = pathlib.Path("out", name) if out is None else pathlib.Path(out)

    def show(text: str) -> None:
        if verbose:
            print(text, end="", flush=True)

    def warn(text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)

    _core.program.train(settings, folder, resume, threads, show, warn)
    results = _ranks.on_first(
        lambda: (_read_metrics(folder / "metrics.csv"), _core.program.read_model(folder))
    )
    return TrainResult(folder, *results)
