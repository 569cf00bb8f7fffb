"""`hansa.train(clients=...)`: its arguments, and what C++ asks of them."""

from __future__ import annotations

import json
import pathlib
from collections.abc import Callable, Mapping
from typing import Any

from hansa import _core, _ranks
from hansa._errors import ExecutionError, add_context
from hansa._settings import plain_settings
from hansa._types import StructWithPythonType, TensorType
from hansa.run._plain import _answers
from hansa.run._plain._answers import Answer
from hansa.run._plain._memory import Array
from hansa.run._plain._worker import Call
from hansa.run._plain._workers import Workers
from hansa.run._results import WeightsLayout

_Parts = tuple[list[Array], int, list[tuple[str, float]]]

OWN_ARGUMENTS = ("population", "initial_parameters", "config_fn", "evaluate_fn", "start_method")


def layout_of(parameters: list[Array]) -> WeightsLayout:
    types = [TensorType(array.dtype, array.shape) for array in parameters]
    return WeightsLayout(StructWithPythonType(types, list), _core.plain.parameter_names(len(types)))


def _take_settings(
    arguments: Mapping[str, Any], settings: _core.program.Settings
) -> list[Array] | None:
    """Gives the initial parameters, if there are any."""
    for name in ("model", "data", "test", "algorithm", "save_data"):
        if arguments.get(name) is not None:
            raise TypeError(f"{name}= does not go with clients that have a loop of their own")
    if not settings.has("train", "algorithm"):
        settings.override("train.algorithm", "plain")
    if (given := arguments.get("initial_parameters")) is None:
        return None
    return _answers.arrays_of(given, "initial_parameters")


def prepare_for_sites(
    arguments: Mapping[str, Any], settings: _core.program.Settings, scratch: pathlib.Path
) -> WeightsLayout:
    """Has the coordinator start from `initial_parameters`, which it reads in `scratch`."""
    parameters = _take_settings(arguments, settings) or []
    file = scratch / "initial.safetensors"
    _core.plain.write_parameters(file, parameters)
    settings.override("model.initial_weights", str(file))
    return layout_of(parameters)


class Clients:
    """As `PlainClients` in C++. A call that was interrupted gives None."""

    def __init__(
        self,
        arguments: Mapping[str, Any],
        settings: _core.program.Settings,
        warn: Callable[[str], None],
    ) -> None:
        for name in ("clients", "config_fn", "evaluate_fn"):
            if arguments.get(name) is not None and not callable(arguments[name]):
                raise TypeError(f"{name} must be a function, got {type(arguments[name]).__name__}")
        if (population := arguments.get("population")) is not None:
            settings.override("train.population", plain_settings(population, "population"))
        elif not settings.has("train", "population"):
            raise TypeError("clients= needs population=, the number of clients")
        self._given = _take_settings(arguments, settings)
        if self._given is not None and settings.has("model", "initial_weights"):
            raise TypeError("give either initial_parameters= or model.initial_weights")
        self._config_fn = arguments.get("config_fn")
        self._evaluate_fn = arguments.get("evaluate_fn")
        # With more threads, a client's sums would depend on how many cores it was given.
        self._workers = Workers(arguments["clients"], 1, arguments.get("start_method", "auto"))
        self._warn = warn
        self._warned: set[str] = set()
        self._table: dict[str, Any] = {}
        self._config: dict[str, Any] = {}
        self._parameters: list[Array] = []
        self.layout: WeightsLayout | None = None

    def close(self) -> None:
        self._workers.close()

    def begin(self, seed: int, config: str) -> tuple[list[Array], bool]:
        # No run of a sweep meets what another has left in a worker.
        self.close()
        self._table = json.loads(config)
        self._parameters = []
        parameters = _ranks.on_first(lambda: self._given or self._ask_for_parameters(seed))
        self.layout = layout_of(parameters)
        return parameters, self._given is not None

    def _ask_for_parameters(self, seed: int) -> list[Array]:
        call = Call("get_parameters", 0, seed, self._table)
        try:
            answer = self._workers.ask(call, [], _core.plain.is_interrupted)
        except ExecutionError as error:
            raise add_context(error, "client '0': ") from None
        if (answer is None or not answer.arrays) and not _core.plain.is_interrupted():
            raise ValueError(
                "client '0' gives no parameters to start from; give it a method `get_parameters`, "
                "or give initial_parameters="
            )
        return answer.arrays if answer else []

    def hand_out(self, number: int, parameters: list[Array]) -> None:
        own = self._config_fn(number) if self._config_fn is not None else {}
        if not isinstance(own, Mapping):
            raise TypeError(f"config_fn must return a dict, but returned {type(own).__name__}")
        self._config = {**self._table, "server_round": number, **own}
        self._parameters = parameters

    def fit(self, client: int, seed: int, is_together: bool) -> _Parts | None:
        return self._ask(Call("fit", client, seed, self._config), is_together)

    def evaluate(self, client: int, seed: int, is_together: bool) -> _Parts | None:
        return self._ask(Call("evaluate", client, seed, self._config), is_together)

    def evaluate_centrally(self, number: int) -> _Parts | None:
        if (evaluate := self._evaluate_fn) is None:
            return None

        def answer() -> Answer:
            copies = [array.copy() for array in self._parameters]
            if (returned := evaluate(number, copies, dict(self._table))) is None:
                return Answer()
            loss, metrics = _answers.parts_of(returned, "evaluate_fn", ["loss", "metrics"])
            return _answers.answer_of("evaluate_fn", 0, metrics, [loss])

        return self._parts_of(_ranks.on_first(answer))

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(f"warning: {text}\n")

    def _ask(self, call: Call, is_together: bool) -> _Parts | None:
        def ask() -> Answer | None:
            return self._workers.ask(call, self._parameters, _core.plain.is_interrupted)

        answer = _ranks.on_first(ask) if is_together else ask()
        return None if answer is None else self._parts_of(answer)

    def _parts_of(self, answer: Answer) -> _Parts:
        for name in answer.others:
            self.warn(f"the metric {name!r} is not recorded, since it is no number")
        return answer.arrays, answer.examples, list(answer.metrics.items())
