"""A user's algorithm, as a run asks for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from hansa import _core, _native_types
from hansa.aggregators import _of_run
from hansa.learning.models import SequentialModel
from hansa.learning.templates import LearningProcess

Algorithm = LearningProcess | Callable[..., LearningProcess]

_TAKE_IT = "make the algorithm a function `algorithm(model, aggregator)`, and aggregate with that"


class Tracer:
    """Makes the process once the run knows its aggregator and its clients."""

    def __init__(self, algorithm: Algorithm, model: Any, note: Callable[[Any], Any]) -> None:
        """`train.arguments` passes through `note`."""
        if not isinstance(algorithm, LearningProcess) and not callable(algorithm):
            raise TypeError(
                "algorithm must be a LearningProcess, or a function from the model to one; got "
                f"{type(algorithm).__name__}. A built-in one is named by train.algorithm"
            )
        if callable(algorithm) and {"server", "cohort"} <= set(
            inspect.signature(algorithm).parameters
        ):
            raise TypeError("a function for one round needs the decorator @hansa.algorithm")
        self._algorithm = algorithm
        self._model = model
        self._note = note
        self.process = algorithm if isinstance(algorithm, LearningProcess) else None

    def __call__(
        self,
        of_experiment: _core.learning.Model | None,
        factory: _core.aggregators.Factory,
        is_asked_for: bool,
        is_private: bool,
        population: int,
        arguments: dict[str, Any],
    ) -> tuple[list[_core.Expr], bool, list[_core.Expr]]:
        aggregator = _of_run.RunAggregator(factory)
        offered: dict[str, Any] = {}
        if isinstance(self._algorithm, LearningProcess):
            if arguments:
                raise ValueError("train.arguments: the algorithm is a process, not a function")
            process = self._algorithm
        else:
            wanted = inspect.signature(self._algorithm).parameters
            offers = {"aggregator": aggregator, "population": population}
            offered = {name: value for name, value in offers.items() if name in wanted}
            with _of_run.as_default(aggregator if is_asked_for else None):
                process = self._algorithm(
                    self._model_for(of_experiment), **offered, **self._note(arguments)
                )
        if not isinstance(process, LearningProcess):
            raise TypeError(
                f"the algorithm must give a LearningProcess, but gives {type(process).__name__}; a "
                "run needs its get_model_weights and set_model_weights"
            )
        # In a private run, the check of the stages says more.
        if is_asked_for and not aggregator.is_used and not is_private:
            raise ValueError(f"the algorithm does not use the run's aggregator; {_TAKE_IT}")
        self.process = process
        first = process.initial_client_state
        parts = [*process._parts[:6], *([first._native] if first else [])]
        own = process.get_client_weights
        return parts, "population" in offered, [own._native] if own else []

    def _model_for(self, of_experiment: _core.learning.Model | None) -> Any:
        if self._model is not None:
            return self._model
        if of_experiment is None:
            raise ValueError(
                "the algorithm is a function of the model, and there is none; give model=, or a "
                "table [model], or the LearningProcess itself"
            )
        return SequentialModel(of_experiment, _native_types.from_native(of_experiment.batch))
