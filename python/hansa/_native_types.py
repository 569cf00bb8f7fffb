"""From the types of C++ to Python's, whose containers the structs' tags tell."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from hansa import _containers, _core, _placements, _tags, _types
from hansa._types import FederatedType, FunctionType, SequenceType, StructType, Type

_Class = TypeVar("_Class", bound=type)
_Kind = _core.TypeKind
_Declared = Mapping[_containers.Names, StructType]

_declared: dict[_containers.Names, StructType] = {}


def declare_struct(like: StructType) -> None:
    """Gives the containers of `like` to the struct with its names that C++'s builders make.

    No struct that came from Python is affected, whatever its names.
    """
    if _declared.setdefault(like._names, like) != like:
        raise ValueError(f"C++'s struct with the fields {like._names} is declared twice")


def made_by_cpp(container: _Class) -> _Class:
    """Decorates the named tuple or dataclass of a struct that C++'s builders make."""
    fields = [(name, StructType([])) for name in _containers.field_names(container) or ()]
    declare_struct(_types.struct_type(fields, container))
    return container


def _inside(like: Type | None) -> Type | None:
    like = None if like is None else _types.member_of(like)
    return like.element if isinstance(like, SequenceType) else like


def _struct(native: _core.Type, like: Type | None, declared: _Declared) -> StructType:
    fields = native.fields
    names = tuple(name or None for name, _ in fields)
    like = _inside(like)
    if not isinstance(like, StructType) or len(like) != len(names):
        like = declared.get(names) if native.tag == _tags.MADE_BY_CPP else None
    container = like.python_container if like is not None and like._names == names else None
    parts = (
        (name or None, _convert(field, None if like is None else like[index], declared))
        for index, (name, field) in enumerate(fields)
    )
    return _types.struct_type(parts, container or _tags.container_of(native.tag))


def _convert(native: _core.Type, like: Type | None, declared: _Declared) -> Type:
    kind = native.kind
    if kind == _Kind.TENSOR:
        if like is not None and like._native.equals(native):
            return like
        return _types.TensorType(native.dtype, native.shape)
    if kind == _Kind.STRUCT:
        return _struct(native, like, declared)
    if kind == _Kind.SEQUENCE:
        return SequenceType(_convert(native.element, _inside(like), declared))
    if kind == _Kind.FEDERATED:
        member = _convert(native.member, None if like is None else _types.member_of(like), declared)
        return FederatedType(member, _placements.from_native(native.placement), native.all_equal)
    if kind == _Kind.FUNCTION:
        given = (like.parameter, like.result) if isinstance(like, FunctionType) else (None, None)
        parameter = native.parameter
        return FunctionType(
            None if parameter is None else _convert(parameter, given[0], declared),
            _convert(native.result, given[1], declared),
        )
    return _types.AbstractType(native.label) if kind == _Kind.ABSTRACT else _types.PlacementType()


def from_native(native: _core.Type, like: Type | None = None) -> Type:
    """`native` as a Python type, with the containers of its tags.

    Args:
        native: The type.
        like: A type of the same layout, whose containers come first, place by place. Its dtypes,
            shapes and placements do not matter.
    """
    if like is not None and like._native.equals(native):
        return like
    return _convert(native, like, {})


def from_builder(native: _core.Type, like: Type | None = None) -> Type:
    """`from_native` for what a builder of C++ gives, whose own structs are as declared."""
    return _convert(native, like, _declared)
