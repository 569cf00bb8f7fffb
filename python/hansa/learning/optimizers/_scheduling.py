"""Optimizers whose learning rate changes."""

from __future__ import annotations

import collections
import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hansa._errors import shows_users_line
from hansa.learning.optimizers._base import LEARNING_RATE_KEY, Optimizer
from hansa.learning.optimizers._torch import TorchOptimizer, checked
from hansa.learning.schedules import Schedule

_AnyOptimizer = Optimizer[Any, Any, Any]

_ROUNDS_DONE: contextvars.ContextVar[Callable[[], Any]] = contextvars.ContextVar("rounds_done")


@contextlib.contextmanager
def in_round(rounds_done: Callable[[], Any]) -> Iterator[None]:
    """Inside it, each `ScheduledByRound` takes its rate from that number."""
    token = _ROUNDS_DONE.set(rounds_done)
    try:
        yield
    finally:
        _ROUNDS_DONE.reset(token)


class _Scheduled(_AnyOptimizer):
    def __init__(self, inner: _AnyOptimizer, schedule: Callable[[Any], Any]) -> None:
        self.inner = inner
        self.schedule = schedule
        self._is_elementwise = inner._is_elementwise

    def _state(self, step: Any, inner: Any) -> Any:
        if LEARNING_RATE_KEY not in inner:
            raise KeyError(f"the optimizer's state has no '{LEARNING_RATE_KEY}' to schedule")
        rate = self.schedule(step)
        # NumPy divides the first step to a float64, and a trace divides the others to a float32.
        rate = float(rate) if isinstance(rate, np.float64) else rate
        rated = type(inner)({**inner, LEARNING_RATE_KEY: rate})
        return collections.OrderedDict(round_num=step, optimizer=rated)

    def initialize(self, specs: Any) -> Any:
        return self._state(np.int32(0), self.inner.initialize(specs))

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        inner, weights = self.inner.next(state["optimizer"], weights, gradients)
        return self._state(state["round_num"] + 1, inner), weights


class ScheduledByRound(_Scheduled):
    """In a builder or a round's function it has the round's rate. Elsewhere it counts its steps."""

    schedule: Schedule

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        rounds_done = _ROUNDS_DONE.get(None)
        if rounds_done is None:
            return super().next(state, weights, gradients)
        now = self._state(rounds_done(), state["optimizer"])
        now["optimizer"], weights = self.inner.next(now["optimizer"], weights, gradients)
        return now, weights


@shows_users_line
def from_torch_optimizer(make: Callable[[Any], Any], learning_rate: Any = None) -> _AnyOptimizer:
    """An optimizer with the formulas and options of one of `torch.optim`.

    Args:
        make: Such as `lambda parameters: torch.optim.AdamW(parameters, lr=1e-3)`.
        learning_rate: Takes the place of its `lr`. It may be traced, or a schedule.
    """
    made = checked(make)
    if isinstance(make, Optimizer) or not isinstance(made, TorchOptimizer):
        raise TypeError(f"expected a function that makes one of torch.optim, got {make!r}")
    if isinstance(learning_rate, Schedule):
        return ScheduledByRound(made, learning_rate)
    if learning_rate is not None:
        made.set_rate(learning_rate)
    return made


def schedule_learning_rate(
    optimizer: _AnyOptimizer | Callable[[Any], Any], schedule_fn: Callable[[Any], Any]
) -> _AnyOptimizer:
    """Sets the learning rate from the number of steps taken. On the server, a step is a round."""
    return _Scheduled(checked(optimizer), schedule_fn)


class OptimizerOfRate(_AnyOptimizer):
    """Whatever optimizer a function makes of a rate, which is the only hyperparameter.

    Setting the rate starts the optimizer afresh, as each client does.
    """

    def __init__(self, make: Callable[[Any], _AnyOptimizer], rate: float) -> None:
        self._make = make
        self._rate = rate
        self._specs = None
        self._is_elementwise = make(rate)._is_elementwise

    def initialize(self, specs: Any) -> Any:
        self._specs = specs
        return self.set_hparams(None, {LEARNING_RATE_KEY: self._rate})

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        rate, inner = state
        inner, weights = self._make(rate).next(inner, weights, gradients)
        return (rate, inner), weights

    def get_hparams(self, state: Any) -> Any:
        return {LEARNING_RATE_KEY: state[0]}

    def set_hparams(self, state: Any, hparams: Any) -> Any:
        rate = hparams[LEARNING_RATE_KEY]
        return rate, self._make(rate).initialize(self._specs)
