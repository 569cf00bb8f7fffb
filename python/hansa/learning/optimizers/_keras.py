"""A Keras optimizer as pure functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from hansa.learning import _nest
from hansa.learning._keras_objects import is_keras_2, library_of, tf_variables, variable_name
from hansa.learning._replay import Recording
from hansa.learning.optimizers._base import LEARNING_RATE_KEY, Optimizer
from hansa.learning.optimizers._target import Target, Weight

_VARIABLES = "keras_variables"


def _own_variables(optimizer: Any) -> list[Any]:
    return tf_variables(
        optimizer.variables() if callable(optimizer.variables) else optimizer.variables
    )


def _with_inner(optimizer: Any) -> Iterator[Any]:
    """The optimizer, and those that it wraps."""
    yield optimizer
    wrapped = [getattr(optimizer, "inner_optimizer", None), *getattr(optimizer, "optimizers", ())]
    for inner in wrapped:
        if inner is not None:
            yield from _with_inner(inner)


def _check_settings(optimizer: Any, target: Target) -> None:
    if getattr(optimizer, "use_ema", False):
        raise ValueError(
            "use_ema ends training by putting averages in place of the weights, which no round "
            "does; leave it out, and average the weights of the last rounds instead"
        )
    if getattr(optimizer, "gradient_accumulation_steps", None) and not target.lasts:
        raise ValueError(
            "a client's optimizer starts afresh in each round, so gradient_accumulation_steps "
            "would lose the last batches' gradients; use larger batches instead"
        )
    excluded = getattr(optimizer, "_exclude_from_weight_decay", None)
    if excluded and target.keys().isdisjoint(excluded):
        raise ValueError(
            "exclude_from_weight_decay has no variable that the builder's model trains; name "
            "them with var_names instead"
        )


def _reads_names(optimizer: Any) -> bool:
    patterns = "_exclude_from_weight_decay_pattern", "_exclude_from_weight_decay_names"
    by_path = {"Muon", "MultiOptimizer"} & {kind.__name__ for kind in type(optimizer).__mro__}
    return bool(by_path) or any(getattr(optimizer, name, None) for name in patterns)


def _stand_in(optimizer: Any, spec: Any, weight: Weight) -> Any:
    """A variable that the optimizer takes for the model's own, but that has no constraint.

    Its value is NaN, which shows in any state that starts from the weights.
    """
    path = weight.name if weight.variable is None else variable_name(weight.variable)
    value = tf.fill(spec.shape, tf.constant(np.nan, spec.dtype))
    library = library_of(optimizer)
    if library is None or is_keras_2(optimizer):
        variable = tf.Variable(value, name=path)
    else:
        variable = library.Variable(value, dtype=spec.dtype.name, name=path.rpartition("/")[2])
        variable._path = path
    if weight.key is not None:
        tf_variables([variable])[0]._unique_id = weight.key
    return variable


class KerasOptimizer(Optimizer[Any, Any, Any]):
    """Its state has the values of its variables. If `rated`, the first is a hyperparameter.

    They are in the optimizer's own order, before any that it does not list.
    """

    def __init__(self, make: Callable[[], Any], specs: Any, target: Target, rated: bool) -> None:
        self._rated = rated
        optimizer = make()
        leaves, known = _nest.flatten(specs), target.weights()
        for part in _with_inner(optimizer):
            _check_settings(part, target)
            if known is None and _reads_names(part):
                raise ValueError(
                    f"this {type(part).__name__} picks weights by their names, but these have "
                    "none; give it to one of the builders of algorithms, with a Keras model"
                )
        known = known or [Weight(f"weight_{index}") for index in range(len(leaves))]
        variables = [_stand_in(optimizer, *pair) for pair in zip(leaves, known, strict=True)]
        weights = tf_variables(variables)
        if hasattr(optimizer, "build") and not is_keras_2(optimizer):
            # Inside a trace, whatever Keras 3 assigns to the new variables would be lost.
            optimizer.build(variables)

        def step(gradients: Any) -> tuple[()]:
            # Keras 3's optimizers divide by the factor by which its own step scales the loss.
            if hasattr(optimizer, "scale_loss"):
                gradients = [optimizer.scale_loss(gradient) for gradient in gradients]
            optimizer.apply_gradients(list(zip(gradients, variables, strict=True)))
            # Keras 2's legacy optimizers use bare handles, which a trace does not count as a use.
            for variable in (*weights, *_own_variables(optimizer)):
                variable.read_value()
            return ()

        self._recording = Recording(step, leaves)
        rate = tf_variables([optimizer.learning_rate]) if rated else []
        order = {id(v.handle): at for at, v in enumerate(_own_variables(optimizer))}
        others = self._recording.other_variables([*weights, *rate])
        self._state = [*rate, *sorted(others, key=lambda v: order.get(id(v.handle), len(order)))]
        self._first = [variable.numpy() for variable in self._state]
        if any(np.isnan(value).any() for value in self._first):
            raise ValueError(
                f"{type(optimizer).__name__} starts its state from the weights, but here an "
                "optimizer starts from their shapes alone; use another one"
            )
        self._weights = weights
        # The recording holds its variables weakly.
        self._optimizer = optimizer

    def initialize(self, specs: Any) -> Any:
        return {_VARIABLES: tuple(map(tf.constant, self._first))}

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        _, last = self._recording.replay(
            [*self._state, *self._weights],
            [*state[_VARIABLES], *_nest.flatten(weights)],
            _nest.flatten(gradients),
        )
        count = len(self._state)
        return {_VARIABLES: tuple(last[:count])}, _nest.pack(weights, last[count:])

    def get_hparams(self, state: Any) -> Any:
        if not self._rated:
            return super().get_hparams(state)
        return {LEARNING_RATE_KEY: state[_VARIABLES][0]}

    def set_hparams(self, state: Any, hparams: Any) -> Any:
        if not self._rated:
            return state
        return {_VARIABLES: (hparams[LEARNING_RATE_KEY], *state[_VARIABLES][1:])}
