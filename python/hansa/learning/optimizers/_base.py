"""The interface of an optimizer."""

from __future__ import annotations

import abc
import collections
import functools
import inspect
from typing import Any, Generic, TypeVar

import numpy as np

from hansa.arrays import Array
from hansa.learning import _nest
from hansa.learning._tracing import uses_tensorflow

LEARNING_RATE_KEY = "learning_rate"

State = TypeVar("State")
Weights = TypeVar("Weights")
Hparams = TypeVar("Hparams")


def _deferring(method: Any, names: tuple[str, ...], weights_name: str) -> Any:
    """`method`, unless the weights have a `_through_optimizer`, which gets the other arguments."""

    # It may be any descriptor, such as a `tf.function`.
    @functools.wraps(method, updated=["__dict__"] if inspect.isfunction(method) else [])
    def defer(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        weights = given.pop(weights_name, None)
        if hasattr(weights, "_through_optimizer"):
            return weights._through_optimizer(self, *[given[x] for x in names if x in given])
        return method.__get__(self, type(self))(*args, **kwargs)

    vars(defer)["_defers"] = defer
    return defer


class Optimizer(abc.ABC, Generic[State, Weights, Hparams]):
    """An optimizer as pure functions of an explicit state.

    Write a subclass with TensorFlow's ops, or with Hansa's arrays. A builder traces its methods.
    """

    # Whether a weight's elements may be given to it in any order and shape.
    _is_elementwise = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name, arguments, weights in (
            ("initialize", ("specs",), "specs"),
            ("next", ("state", "weights", "gradients"), "weights"),
        ):
            method = inspect.getattr_static(cls, name)
            is_done = getattr(method, "_defers", None) is method
            is_abstract = getattr(method, "__isabstractmethod__", False)
            if hasattr(method, "__get__") and not is_done and not is_abstract:
                setattr(cls, name, _deferring(method, arguments, weights))

    @abc.abstractmethod
    def initialize(self, specs: Any) -> State:
        """The first state, for these weights, or for any with these shapes and dtypes."""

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


def shape_of(value: Any) -> tuple[int | None, ...]:
    """Likewise, with `None` for a size that a trace does not know."""
    return tuple(value._sizes if isinstance(value, Array) else getattr(value, "shape", ()))


def check_weights_gradients_match(weights: Any, gradients: Any) -> None:
    """Raises a `ValueError` unless each weight has a gradient like it, or `None`."""

    def check(weight: Any, gradient: Any) -> None:
        if gradient is None:
            return
        wanted, given = shape_of(weight), shape_of(gradient)
        fits = len(wanted) == len(given) and all(
            None in (a, b) or a == b for a, b in zip(wanted, given, strict=True)
        )
        if not fits or dtype_of(weight) != dtype_of(gradient):
            raise ValueError(
                f"a weight is {dtype_of(weight)}{list(wanted)}, "
                f"but its gradient is {dtype_of(gradient)}{list(given)}"
            )

    _nest.map_leaves(check, weights, gradients)
