"""Traces what a user writes, with TensorFlow or with Hansa's arrays."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from hansa import _computation, _context, _execution, _foreign, tensorflow
from hansa._computation import ConcreteComputation
from hansa._types import StructType, TensorType, Type, with_containers
from hansa.arrays import local_computation
from hansa.learning import _nest

_Function = TypeVar("_Function", bound=Callable[..., Any])


def uses_tensorflow() -> bool:
    """Whether the program has imported it."""
    return sys.modules.get("tensorflow") is not None


def keeps_python(function: _Function) -> _Function:
    """Stops AutoGraph from rewriting it, as `do_not_convert` does, without importing TensorFlow."""
    vars(function)["autograph_info__"] = None
    return function


def trace(fn: Callable[..., Any], *types: Type, on_arrays: bool = False) -> ConcreteComputation:
    """The local computation that `fn` stands for. It is given one argument for each type.

    Those are Hansa's arrays if `on_arrays` is set, or if the program does not use TensorFlow.
    """
    on_arrays = on_arrays or not uses_tensorflow()
    decorator = local_computation if on_arrays else tensorflow.computation
    if not types:
        traced = decorator(lambda: fn())
    elif len(types) == 1:
        traced = decorator(lambda value: fn(value), with_containers(types[0]))
    else:
        traced = decorator(lambda values: fn(*values), with_containers(StructType(types)))
    return _computation.checked(traced)


def call(function: ConcreteComputation, argument: Any) -> Any:
    """Calls a local computation, in any `tf.function` too. TensorFlow's values give its tensors."""
    runs_now = isinstance(_context.stack.current, _execution.ExecutionContext)
    if not runs_now or not any(map(_foreign.adapter_for, _nest.flatten(argument))):
        return function(argument)
    import tensorflow as tf

    from hansa.tensorflow import _graphs, _structures

    if tf.executing_eagerly():
        return _nest.map_leaves(tf.constant, function(argument))
    return _graphs.call(function, argument, _structures.as_container)[1]


@functools.cache
def _side_context() -> _execution.ExecutionContext:
    return _execution.ExecutionContext(threads=1, seed=0, engine="native")


def run_now(function: ConcreteComputation, argument: Any = None) -> Any:
    """The result of a small computation, even while another is traced.

    It is no call of the user's context, whose random numbers depend on how many those were.
    """
    return _side_context().invoke(function, argument)


def tensor_specs(spec: Any) -> Any:
    """`tf.TensorSpec`s in place of Hansa's types, which may be the whole or the leaves."""
    import tensorflow as tf

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, TensorType):
            return tf.TensorSpec(leaf.shape, tf.string if leaf.dtype.kind == "U" else leaf.dtype)
        if not isinstance(leaf, tf.TypeSpec):
            raise TypeError(f"expected a structure of tensors' specs or types, but it has {leaf!r}")
        return leaf

    return _nest.map_leaves(convert, spec)
