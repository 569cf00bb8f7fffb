"""Local computations that are written in TensorFlow, and run without it."""

from __future__ import annotations

from typing import Any

from hansa import _containers, _foreign, _wrapper
from hansa._transformations import replace_intrinsics_with_bodies
from hansa.tensorflow import _tracing
from hansa.tensorflow._module import tf

__all__ = ["computation", "replace_intrinsics_with_bodies", "transform_args", "transform_result"]


def computation(*args: Any) -> Any:
    """Traces a function that uses TensorFlow into a local computation.

    Use it as `@computation(*types)` or `computation(fn, *types)`. The function is called once, in a
    new `tf.Graph`, on tensors, datasets and containers of these. Without types, a function that has
    parameters is traced for each type that it meets.

    The function may make variables and lookup tables, which start afresh on each call, and may call
    `tf.function`s and other local computations. It cannot use variables or datasets from outside.
    """
    return _wrapper.decorate(_tracing.trace, args)


def _to_numpy(value: Any, depth: int = 0) -> Any:
    elements = _containers.elements_of(value)
    if elements is not None:
        parts = [_to_numpy(part, _containers.deeper(depth)) for _, part in elements]
        return _containers.build(type(value), [name for name, _ in elements], parts)
    if _foreign.adapter_for(value) is None or not hasattr(value, "numpy"):
        return value
    is_dense = tf.is_tensor(value) and not isinstance(value, tf.RaggedTensor)
    return value.numpy() if is_dense else value


def transform_args(args: object) -> Any:
    """`args` with NumPy's arrays in place of eager tensors and variables, at any depth."""
    return _to_numpy(args)


def transform_result(result: object) -> Any:
    """`result` with NumPy's arrays in place of eager tensors and variables, at any depth."""
    return _to_numpy(result)
