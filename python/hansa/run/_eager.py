"""An algorithm with `eager=True`, as a run asks for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hansa import _core, _execution, _ranks, _values
from hansa._types import member_of
from hansa.learning._algorithm import Algorithm
from hansa.learning._algorithm.eager.process import EagerProcess
from hansa.learning._algorithm.eager.session import Engine


class Rounds:
    """What C++'s `EagerProcess` is made of."""

    def __init__(self, algorithm: Algorithm, engine: Engine, given: dict[str, Any]) -> None:
        arguments = algorithm._arguments(given)
        self._process = process = EagerProcess(algorithm._source, arguments, engine)
        self.name = f"{algorithm._source.name}({arguments})"
        first, own = process.initial_client_state, process.get_client_weights
        self.parts = [*process._parts, *([first._native] if first else [])]
        self.own_weights = own and own._native

    def next(self, calls: _core.eager.Calls, state: Any, batches: Any, kept: Any) -> Any:
        """The parts of an `EagerProcess::Round`."""
        process = self._process
        output, server = process._round(
            lambda comp, arg: _execution.run_on(calls, comp, arg), state, batches, kept
        )
        if self.own_weights and server.round() == 0 and not server.has_changed:
            raise ValueError(
                "with eager=True, a run takes its clients to share a model, but the first round "
                "does not assign to server.weights; do so, or leave out eager=True"
            )
        states = output.get("client_state", [])
        return (
            _values.to_native(output["state"], member_of(process.state_type)),
            _values.to_native(output["metrics"]),
            [_values.to_native(own, process._client_state_type()) for own in states],
            [_values.to_native(report) for report in output.get("clients", [])],
            list(server._session.uses),
        )


def give(given: _core.run.Given, algorithm: Algorithm, note: Callable[[Any], Any]) -> None:
    """Makes it the run's algorithm. `train.arguments` passes through `note`."""
    if _ranks.size() > 1:
        raise ValueError("eager=True runs all clients in one process; start it without ranks")
    _core.eager.set_algorithm(
        given,
        lambda steps, population, more: Rounds(algorithm, Engine(steps, population), note(more)),
    )
