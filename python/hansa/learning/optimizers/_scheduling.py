"""Optimizers whose learning rate changes."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from hansa.learning.optimizers._base import LEARNING_RATE_KEY, Optimizer
from hansa.learning.optimizers._torch import from_torch

_AnyOptimizer = Optimizer[Any, Any, Any]


class _Scheduled(_AnyOptimizer):
    def __init__(self, inner: _AnyOptimizer, schedule: Callable[[Any], Any]) -> None:
        self._inner = inner
        self._schedule = schedule

    def _state(self, step: Any, inner: Any) -> Any:
        if LEARNING_RATE_KEY not in inner:
            raise KeyError(f"the optimizer's state has no '{LEARNING_RATE_KEY}' to schedule")
        rate = self._schedule(step)
        # NumPy divides the first step to a float64, and a trace divides the others to a float32.
        rate = float(rate) if isinstance(rate, np.float64) else rate
        rated = type(inner)({**inner, LEARNING_RATE_KEY: rate})
        return collections.OrderedDict(round_num=step, optimizer=rated)

    def initialize(self, specs: Any) -> Any:
        return self._state(np.int32(0), self._inner.initialize(specs))

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        inner, weights = self._inner.next(state["optimizer"], weights, gradients)
        return self._state(state["round_num"] + 1, inner), weights


def schedule_learning_rate(
    optimizer: _AnyOptimizer | Callable[[Any], Any], schedule_fn: Callable[[Any], Any]
) -> _AnyOptimizer:
    """Sets the learning rate from the number of steps taken. On the server, a step is a round."""
    optimizer = from_torch(optimizer)
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"expected an Optimizer, got {type(optimizer).__name__}")
    return _Scheduled(optimizer, schedule_fn)


class OptimizerOfRate(_AnyOptimizer):
    """Whatever optimizer a function makes of a rate, which is the only hyperparameter.

    Setting the rate starts the optimizer afresh, as each client does.
    """

    def __init__(self, make: Callable[[Any], _AnyOptimizer], rate: float) -> None:
        self._make = make
        self._rate = rate
        self._specs = None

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
