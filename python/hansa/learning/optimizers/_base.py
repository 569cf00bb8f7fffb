"""The interface of an optimizer."""

from __future__ import annotations

import abc
import collections
from typing import Any, Generic, TypeVar

import numpy as np

from hansa.learning import _nest
from hansa.learning._tracing import uses_tensorflow

LEARNING_RATE_KEY = "learning_rate"

State = TypeVar("State")
Weights = TypeVar("Weights")
Hparams = TypeVar("Hparams")


class Optimizer(abc.ABC, Generic[State, Weights, Hparams]):
    """An optimizer as pure functions of an explicit state.

    Write a subclass with TensorFlow's ops, or with Hansa's arrays. A builder traces its methods.
    """

    @abc.abstractmethod
    def initialize(self, specs: Any) -> State:
        """The first state, for weights with these shapes and dtypes."""

    @abc.abstractmethod
    def next(self, state: State, weights: Weights, gradients: Any) -> tuple[State, Weights]:
        """The state and the weights after one step."""

    def get_hparams(self, state: State) -> Any:
        """The hyperparameters in a state. By default there are none."""
        return collections.OrderedDict()

    def set_hparams(self, state: State, hparams: Hparams) -> State:
        """A state with other hyperparameters."""
        return state


def handle_indexed_slices_gradients(gradients: Any) -> Any:
    """Makes each `tf.IndexedSlices` dense."""
    if not uses_tensorflow():
        return gradients
    import tensorflow as tf

    return _nest.map_leaves(
        lambda g: tf.convert_to_tensor(g) if isinstance(g, tf.IndexedSlices) else g, gradients
    )


def dtype_of(value: Any) -> np.dtype[Any]:
    """That of an array, a tensor, a variable or a spec. Python's numbers are float32."""
    dtype = getattr(value, "dtype", np.float32)
    return np.dtype(getattr(dtype, "as_numpy_dtype", dtype))


def check_weights_gradients_match(weights: Any, gradients: Any) -> None:
    """Raises a `ValueError` unless each weight has a gradient like it, or `None`."""

    def check(weight: Any, gradient: Any) -> None:
        if gradient is None:
            return
        wanted, given = (tuple(getattr(x, "shape", ())) for x in (weight, gradient))
        fits = len(wanted) == len(given) and all(
            None in (a, b) or a == b for a, b in zip(wanted, given, strict=True)
        )
        if not fits or dtype_of(weight) != dtype_of(gradient):
            raise ValueError(
                f"a weight is {dtype_of(weight)}{list(wanted)}, "
                f"but its gradient is {dtype_of(gradient)}{list(given)}"
            )

    _nest.map_leaves(check, weights, gradients)
