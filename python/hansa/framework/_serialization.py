"""Computations, types and values in TFF's file formats."""

from __future__ import annotations

from typing import Any

from hansa import _computation, _constants, _core, _native_types, _types, _values
from hansa._blocks.serialized import SerializedComputation, SerializedType, SerializedValue
from hansa._computation import Computation, ConcreteComputation
from hansa._types import Type


def serialize_computation(computation: Computation) -> SerializedComputation:
    """The computation as TFF 0.87 writes it. Python's containers are not kept."""
    return ConcreteComputation.get_proto(computation)


def deserialize_computation(computation_proto: object) -> ConcreteComputation:
    """The computation that Hansa, or any release of TFF from 0.19 on, has serialized."""
    serialized = SerializedComputation._bytes_of(computation_proto)
    return _computation.wrap(_core.framework.deserialize_computation(serialized))


def serialize_type(type_spec: object) -> SerializedType:
    """The type as TFF 0.87 writes it. Python's containers are not kept."""
    return SerializedType(_core.framework.serialize_type(_types.to_type(type_spec)._native))


def deserialize_type(type_proto: object) -> Type:
    """The inverse of `serialize_type`."""
    serialized = SerializedType._bytes_of(type_proto)
    return _native_types.from_native(_core.framework.deserialize_type(serialized))


def serialize_value(value: object, type_spec: object = None) -> tuple[SerializedValue, Type]:
    """The value as TFF 0.87 writes it, and its type. Sequences are read to their end."""
    spec = _constants.infer_type(value) if type_spec is None else _types.to_type(type_spec)
    native = _values.to_native(value, spec)
    return SerializedValue(_core.framework.serialize_value(native, spec._native)), spec


def deserialize_value(value_proto: object, type_hint: object = None) -> tuple[Any, Type]:
    """The value and its type, which is `type_hint` or else the one that the message declares."""
    serialized = SerializedValue._bytes_of(value_proto)
    if type_hint is None:
        spec = _native_types.from_native(_core.framework.deserialize_value_type(serialized))
    else:
        spec = _types.to_type(type_hint)
    native = _core.framework.deserialize_value(serialized, spec._native)
    return _values.from_native(native, spec), spec
