"""The types of the federated language, and questions about them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hansa import _containers, _numpy
from hansa._struct import Struct
from hansa._types import (
    AbstractType,
    ArrayShape,
    FederatedType,
    FunctionType,
    PlacementType,
    SequenceType,
    StructType,
    StructWithPythonType,
    TensorType,
    Type,
    TypeNotAssignableError,
    TypeRelation,
    TypesNotEquivalentError,
    TypesNotIdenticalError,
    UnexpectedTypeError,
    member_of,
    to_type,
    type_at_clients,
    type_at_server,
    type_mismatch_error_message,
)
from hansa.framework._serialization import deserialize_type, serialize_type
from hansa.tensorflow._structures import type_to_tf_tensor_specs

__all__ = [
    "AbstractType",
    "ArrayShape",
    "FederatedType",
    "FunctionType",
    "PlacementType",
    "SequenceType",
    "StructType",
    "StructWithPythonType",
    "TensorType",
    "Type",
    "TypeNotAssignableError",
    "TypeRelation",
    "TypesNotEquivalentError",
    "TypesNotIdenticalError",
    "UnexpectedTypeError",
    "at_clients",
    "at_server",
    "contains",
    "contains_only",
    "count",
    "deserialize_type",
    "is_shape_fully_defined",
    "is_structure_of_floats",
    "is_structure_of_integers",
    "is_structure_of_tensors",
    "is_tensorflow_compatible_type",
    "num_elements_in_shape",
    "serialize_type",
    "structure_from_tensor_type_tree",
    "tensorflow_to_type",
    "to_type",
    "type_mismatch_error_message",
    "type_to_py_container",
    "type_to_tf_tensor_specs",
]

at_clients = type_at_clients
at_server = type_at_server

_Predicate = Callable[[Type], bool]


def tensorflow_to_type(obj: object) -> Type:
    """`to_type`, which takes TensorFlow's dtypes and specs too."""
    return to_type(obj)


def num_elements_in_shape(shape: Sequence[int | None] | None) -> int | None:
    """The product of the sizes, or `None` if any is unknown."""
    if shape is None:
        return None
    known = [size for size in shape if size is not None]
    return math.prod(known) if len(known) == len(shape) else None


def is_shape_fully_defined(shape: Sequence[int | None] | None) -> bool:
    """Whether the rank and every size are known."""
    return num_elements_in_shape(shape) is not None


def _parts(spec: Type) -> Iterator[Type]:
    pending = [to_type(spec)]
    while pending:
        yield (part := pending.pop())
        pending.extend(part.children())


def count(type_signature: Type, predicate: _Predicate) -> int:
    """How many of the type's parts, itself included, meet `predicate`."""
    return sum(1 for part in _parts(type_signature) if predicate(part))


def contains(type_signature: Type, predicate: _Predicate) -> bool:
    """Whether any of the type's parts, itself included, meets `predicate`."""
    return any(map(predicate, _parts(type_signature)))


def contains_only(type_signature: Type, predicate: _Predicate) -> bool:
    """Whether all of the type's parts, itself included, meet `predicate`."""
    return all(map(predicate, _parts(type_signature)))


def _holds_only(spec: Type, kinds: str) -> bool:
    return all(
        _numpy.kind_of(part.dtype) in kinds
        if isinstance(part, TensorType)
        else isinstance(part, (StructType, FederatedType))
        for part in _parts(spec)
    )


def is_structure_of_floats(type_spec: Type) -> bool:
    """Whether it holds only floating-point tensors, in structs and placed or not."""
    return _holds_only(type_spec, "f")


def is_structure_of_integers(type_spec: Type) -> bool:
    """Whether it holds only integer tensors, in structs and placed or not."""
    return _holds_only(type_spec, "iu")


def is_structure_of_tensors(type_spec: Type) -> bool:
    """Whether it is made of tensors and structs alone."""
    return to_type(type_spec)._native.is_tensors


def is_tensorflow_compatible_type(type_spec: Type | None) -> bool:
    """Whether it is made of tensors, structs and sequences alone, as a graph's values are."""
    return type_spec is None or to_type(type_spec)._native.is_local


def structure_from_tensor_type_tree(fn: Callable[[TensorType], object], type_spec: Type) -> Any:
    """`fn` of each tensor type, in the containers of the structs around them."""
    if isinstance(type_spec, TensorType):
        return fn(type_spec)
    if not isinstance(type_spec, StructType):
        raise ValueError(f"expected only tensors and structs, got {type_spec}")
    parts = [structure_from_tensor_type_tree(fn, field) for field in type_spec]
    return _containers.build(type_spec.python_container, type_spec._names, parts)


def type_to_py_container(value: Any, type_spec: Type) -> Any:
    """`value` with each `Struct` in it replaced by the container that `type_spec` has there."""
    spec = member_of(type_spec)
    per_client = isinstance(type_spec, FederatedType) and not type_spec.all_equal
    if isinstance(value, list) and (per_client or isinstance(spec, SequenceType)):
        inner = spec.element if isinstance(spec, SequenceType) and not per_client else spec
        return [type_to_py_container(element, inner) for element in value]
    if not isinstance(spec, StructType) or not isinstance(value, Struct):
        return value
    if len(value) != len(spec):
        raise ValueError(f"expected a value of type {spec}, got {value}")
    parts = list(map(type_to_py_container, value, spec))
    return _containers.build(spec.python_container, spec._names, parts)
