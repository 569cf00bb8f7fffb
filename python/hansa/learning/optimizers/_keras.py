"""A Keras optimizer as pure functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from hansa.learning import _nest
from hansa.learning._keras_objects import tf_variables
from hansa.learning._replay import Recording
from hansa.learning.optimizers._base import LEARNING_RATE_KEY, Optimizer


class KerasOptimizer(Optimizer[Any, Any, Any]):
    """Its state is the values of its variables. If `rated`, the first is a hyperparameter."""

    def __init__(self, make: Callable[[], Any], specs: Any, rated: bool) -> None:
        self._rated = rated
        optimizer = make()
        zeros = [tf.zeros(spec.shape, spec.dtype) for spec in _nest.flatten(specs)]
        weights = [tf.Variable(zero) for zero in zeros]

        def step(gradients: Any) -> tuple[()]:
            optimizer.apply_gradients(list(zip(gradients, weights, strict=True)))
            # Keras 2's legacy optimizers use bare handles, which a trace does not count as a use.
            own = optimizer.variables() if callable(optimizer.variables) else optimizer.variables
            for variable in (*weights, *tf_variables(own)):
                variable.read_value()
            return ()

        self._recording = Recording(step, _nest.flatten(specs))
        rate = tf_variables([optimizer.learning_rate]) if rated else []
        self._state = [*rate, *self._recording.other_variables([*weights, *rate])]
        self._first = [variable.numpy() for variable in self._state]
        self._weights = weights
        # The recording holds its variables weakly.
        self._optimizer = optimizer

    def initialize(self, specs: Any) -> Any:
        return tuple(map(tf.constant, self._first))

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        _, last = self._recording.replay(
            [*self._state, *self._weights],
            [*state, *_nest.flatten(weights)],
            _nest.flatten(gradients),
        )
        return tuple(last[: len(state)]), _nest.pack(weights, last[len(state) :])

    def get_hparams(self, state: Any) -> Any:
        return {LEARNING_RATE_KEY: state[0]} if self._rated else super().get_hparams(state)

    def set_hparams(self, state: Any, hparams: Any) -> Any:
        return (hparams[LEARNING_RATE_KEY], *state[1:]) if self._rated else state
