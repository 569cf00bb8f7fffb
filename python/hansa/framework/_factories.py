"""Ready-made local computations. Each factory gives the serialized computation and its type."""

from __future__ import annotations

import operator as _operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hansa import _containers, _core, _native_types, _types, _values, structure
from hansa._blocks import serialized
from hansa._blocks.serialized import SerializedComputation
from hansa._types import FunctionType, StructType, TensorType, Type
from hansa.tensorflow import _structures, _tracing
from hansa.tensorflow._module import tf

ProtoAndType = tuple[SerializedComputation, FunctionType]


def _made(native: _core.Expr, parameter: Type | None = None, result: Any = ()) -> ProtoAndType:
    signature = _native_types.from_native(native.type, FunctionType(parameter, result))
    assert isinstance(signature, FunctionType)
    return serialized.to_proto(native), signature


def _tensors(type_spec: object, what: str) -> Type:
    spec = _types.to_type(type_spec)
    if not spec._native.is_tensors:
        raise TypeError(f"{what} must be made of tensors and structs only, got {spec}")
    return spec


def _function(fn: object) -> Callable[..., Any]:
    if not callable(fn):
        raise TypeError(f"expected a function, got {type(fn).__name__}")
    return fn


def _is_static(spec: Type) -> bool:
    if isinstance(spec, TensorType):
        return spec.shape is not None and None not in spec.shape
    return all(map(_is_static, spec.children()))


def create_constant(value: object, type_spec: object) -> ProtoAndType:
    """`( -> T)`. `value` is of type `T`, or a scalar that fills each of its tensors."""
    spec = _tensors(type_spec, "a constant's type")
    if not _is_static(spec):
        raise ValueError(f"a constant's type must have every dimension known, got {spec}")
    if type(value) in (int, float):
        # At its full width, so that it is rounded only once.
        native = _values.to_native(np.asarray(value))
    else:
        native = _values.to_native(value, None if _containers.elements_of(value) is None else spec)
    return _made(_core.framework.create_constant(native, spec._native), None, spec)


def create_empty_tuple() -> ProtoAndType:
    """`( -> <>)`."""
    return _made(_core.framework.create_empty_tuple(), None, StructType([]))


def create_identity(type_signature: object) -> ProtoAndType:
    """`(T -> T)`."""
    spec = _types.to_type(type_signature)
    return _made(_core.framework.create_identity(spec._native), spec, spec)


def create_replicate_input(type_signature: object, count: int) -> ProtoAndType:
    """`(T -> <T,...,T>)`, with `count` copies."""
    spec = _types.to_type(type_signature)
    if not 0 <= _operator.index(count) < 2**63:
        raise ValueError(f"count cannot be {count}")
    native = _core.framework.create_replicate_input(spec._native, count)
    return _made(native, spec, StructType([spec] * count))


def create_indexing_operator(operand_type: object, index_type: object) -> ProtoAndType:
    """`(<T,I> -> U)`, which gives one slice of a tensor's first dimension."""
    operand, index = _types.to_type(operand_type), _types.to_type(index_type)
    return _made(_core.framework.create_indexing_operator(operand._native, index._native))


def create_computation_for_py_fn(fn: Callable[..., object], parameter_type: object) -> ProtoAndType:
    """Traces `fn`, which uses TensorFlow. It gets its parameter whole, a struct as a `Struct`."""
    function = _function(fn)
    spec = None if parameter_type is None else _types.to_type(parameter_type)
    traced = _tracing.trace(
        lambda whole: function() if spec is None else function(whole),
        spec,
        getattr(fn, "__name__", "fn"),
        _structures.as_struct,
    )
    return serialized.to_proto(traced._native), traced.type_signature


def create_unary_operator(operator: Callable[..., object], operand_type: object) -> ProtoAndType:
    """`(T -> U)`, for a function that uses TensorFlow."""
    return create_computation_for_py_fn(operator, _tensors(operand_type, "an operand"))


def create_binary_operator(
    operator: Callable[..., object], operand_type: object, second_operand_type: object = None
) -> ProtoAndType:
    """`(<T,S> -> U)`, for a function that uses TensorFlow. `S` is `T` unless it is given."""
    function = _function(operator)
    first = _types.to_type(operand_type)
    second = first if second_operand_type is None else _types.to_type(second_operand_type)
    return create_unary_operator(lambda pair: function(*pair), StructType([first, second]))


def create_binary_operator_with_upcast(
    operator: Callable[[Any, Any], object], type_signature: StructType
) -> ProtoAndType:
    """`(<T,S> -> U)`, which applies `operator` tensor by tensor.

    `S` has the structure of `T`, or is one tensor, which is broadcast and cast to each of `T`'s.
    """
    function = _function(operator)
    pair = _tensors(type_signature, "an operand")
    if not isinstance(pair, StructType) or len(pair) != 2:
        raise TypeError(f"a binary operator takes a pair, got {pair}")

    def upcast(first: Any, second: Any) -> object:
        if not second.shape.is_compatible_with(first.shape):
            second = tf.broadcast_to(second, tf.shape(first))
            second.set_shape(first.shape)
        return function(first, tf.cast(second, first.dtype))

    def apply(operands: Any) -> object:
        first, second = operands
        results: Iterator[object]
        if isinstance(pair[1], StructType):
            firsts = [leaf for leaf, _, _ in _structures.leaves(first, pair[1], "[0]")]
            results = map(function, firsts, structure.flatten(second))
        else:
            results = (upcast(leaf, second) for leaf in structure.flatten(first))
        return _structures.pack(pair[0], results, _structures.as_struct)

    return create_computation_for_py_fn(apply, pair)
