"""What runs and sweeps give."""

from __future__ import annotations

import csv
import dataclasses
import os
import pathlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from hansa import _core, _ranks
from hansa._torch import adapters
from hansa._types import Type
from hansa.learning import _nest
from hansa.learning.models import ModelWeights

Arrays = dict[str, npt.NDArray[Any]]


@dataclasses.dataclass(frozen=True)
class WeightsLayout:
    """The containers of a model's weights, and the name of each tensor in them."""

    type: Type
    names: list[str]


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """What a finished run left in its folder.

    Attributes:
        folder: It has the files that `hansa train` writes.
        metrics: Each column of metrics.csv, with NaN where a round has no value.
        weights: The tensors of model.safetensors by name, as a module's `state_dict` has them.
    """

    folder: pathlib.Path
    metrics: Arrays = dataclasses.field(repr=False)
    weights: Arrays = dataclasses.field(repr=False)
    _layout: WeightsLayout | None = dataclasses.field(default=None, repr=False, compare=False)
    _record: bytes = dataclasses.field(default=b"", repr=False, compare=False)

    @property
    def model_weights(self) -> Any:
        """The same tensors as a process's `get_model_weights` gives them."""
        weights = self._packed(self.weights)
        _ranks.on_first(lambda: _core.run.check_model_is_shared(self.folder))
        return weights

    def _packed(self, weights: Arrays) -> Any:
        if self._layout is None:
            raise ValueError("the run's model did not come from Python; read `weights` by name")
        return _nest.pack(self._layout.type, (weights[name] for name in self._layout.names))

    def weights_of(self, client: Any) -> Arrays:
        """The whole model of the client with that id, as `weights` has the server's.

        It is read from the run's checkpoint. Raises a `ValueError` unless that client has trained a
        model of its own.
        """

        def read() -> Arrays:
            if _read_record(self.folder) != self._record:
                raise ValueError(f"{self.folder}: another run has taken this folder since")
            name = str(client).encode(errors="surrogateescape")
            weights, notices = _core.run.read_own_model(self.folder, name)
            print(notices, end="", file=sys.stderr)
            return weights

        return _ranks.on_first(read)

    def _whole_model(self, client: Any) -> Any:
        if client is not None:
            return self._packed(self.weights_of(client))
        weights = self.model_weights
        if _ranks.rank() == 0 and _has_local_tensors(self.folder):
            print(
                "warning: this is the server's model, whose tensors of train.local are untrained; "
                "client=ID gives a client's own",
                file=sys.stderr,
            )
        return weights

    def assign_weights_to(self, model: Any, client: Any = None) -> None:
        """Sets the weights of the `torch.nn.Module` or the Keras model that was trained.

        With the id of a `client`, they are those of its own model.
        """
        weights = self._whole_model(client)
        if not isinstance(weights, ModelWeights):
            raise TypeError(
                f"the process's weights are no ModelWeights, but {type(weights).__name__}; set "
                "the model's from `model_weights` with your own code"
            )
        weights.assign_weights_to(model)

    def save_adapters(
        self, module: Any, folder: str | os.PathLike[str], client: Any = None
    ) -> None:
        """Writes the trained weights as peft does, for `PeftModel.from_pretrained`.

        `module` is the `PeftModel` that was converted, and is not changed. With the id of a
        `client`, the adapters are those of its own model.
        """
        weights = self._whole_model(client)
        trained = {name: array for part in weights for name, array in dict(part).items()}
        _ranks.on_first(lambda: adapters.save(module, trained, folder))


@dataclasses.dataclass(frozen=True)
class SweepResult:
    """What a finished sweep left in its folder.

    Attributes:
        folder: It has a folder for each run.
        report: The page that compares them.
        runs: For each point of the grid, such as "train.batch_size=10", the folder of each seed.
    """

    folder: pathlib.Path
    report: pathlib.Path
    runs: dict[str, list[pathlib.Path]]
    _layout: WeightsLayout | None = dataclasses.field(default=None, repr=False, compare=False)

    def results(self, point: str = "") -> list[TrainResult]:
        """Reads the runs of one point."""
        return [read_result(folder, self._layout) for folder in self.runs[point]]


@dataclasses.dataclass(frozen=True)
class Round:
    """What `on_round` sees.

    Attributes:
        number: From 1.
        metrics: The round's row of metrics.csv, with NaN where it has no value.
    """

    number: int
    metrics: dict[str, float]
    _weights: Callable[[], Arrays] = dataclasses.field(repr=False)

    @property
    def weights(self) -> Arrays:
        """A copy of the server's tensors after the round, by name."""
        return self._weights()


def _read_metrics(file: pathlib.Path) -> Arrays:
    with file.open(newline="", encoding="utf-8") as lines:
        columns = zip(*csv.reader(lines), strict=True)
        return {
            name: np.array(
                [cell or "nan" for cell in cells], np.int64 if name == "round" else float
            )
            for name, *cells in columns
        }


def _has_local_tensors(folder: pathlib.Path) -> bool:
    return _core.program.Settings.from_file(folder / "resolved.toml").has("train", "local")


def _read_record(folder: pathlib.Path) -> bytes:
    """It differs between runs with different results."""
    return (folder / "run.json").read_bytes()


def read_result(folder: pathlib.Path, layout: WeightsLayout | None) -> TrainResult:
    """Of a finished run. All ranks get rank 0's."""
    metrics, weights, record = _ranks.on_first(
        lambda: (
            _read_metrics(folder / "metrics.csv"),
            _core.run.read_model(folder),
            _read_record(folder),
        )
    )
    return TrainResult(folder, metrics, weights, layout, record)
