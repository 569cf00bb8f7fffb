"""Gives Python's containers back to the types that come from C++."""

from __future__ import annotations

from collections.abc import Iterable

from hansa import _containers, _core, _placements, _types
from hansa._types import FederatedType, FunctionType, SequenceType, StructType, Type

Hint = Type | type | None

_Kind = _core.TypeKind


class _Hints:
    def __init__(self, hints: Iterable[Hint]) -> None:
        self._by_text: dict[str, StructType] = {}
        self._by_names: dict[tuple[str | None, ...], StructType] = {}
        self.classes: dict[tuple[str | None, ...], type] = {}
        for hint in hints:
            if isinstance(hint, type):
                self.classes.setdefault(_containers.field_names(hint) or (), hint)
            elif hint is not None:
                self._add(hint)

    def _add(self, hint: Type) -> None:
        if isinstance(hint, StructType) and hint.python_container is not None and len(hint) > 0:
            self._by_text.setdefault(str(hint), hint)
            if any(hint._names):
                self._by_names.setdefault(hint._names, hint)
        for child in hint.children():
            self._add(child)

    def find(self, native: _core.Type, names: tuple[str | None, ...]) -> StructType | None:
        if not self._by_text:
            return None
        return self._by_text.get(str(native)) or self._by_names.get(names)


def _inside(like: Type | None) -> Type | None:
    like = None if like is None else _types.member_of(like)
    return like.element if isinstance(like, SequenceType) else like


def _struct(native: _core.Type, like: Type | None, hints: _Hints) -> StructType:
    fields = native.fields
    names = tuple(name or None for name, _ in fields)
    like = _inside(like)
    if not isinstance(like, StructType) or len(like) != len(names):
        like = hints.find(native, names)
    container = None
    if like is not None and like._names == names:
        container = like.python_container
    if container is None and names:
        found = hints.find(native, names)
        container = hints.classes.get(names) if found is None else found.python_container
    parts = (
        (name or None, _convert(field, None if like is None else like[index], hints))
        for index, (name, field) in enumerate(fields)
    )
    return _types.struct_type(parts, container)


def _convert(native: _core.Type, like: Type | None, hints: _Hints) -> Type:
    kind = native.kind
    if kind == _Kind.TENSOR:
        if like is not None and like._native.equals(native):
            return like
        return _types.TensorType(native.dtype, native.shape)
    if kind == _Kind.STRUCT:
        return _struct(native, like, hints)
    if kind == _Kind.SEQUENCE:
        return SequenceType(_convert(native.element, _inside(like), hints))
    if kind == _Kind.FEDERATED:
        member = _convert(native.member, None if like is None else _types.member_of(like), hints)
        return FederatedType(member, _placements.from_native(native.placement), native.all_equal)
    if kind == _Kind.FUNCTION:
        given = (like.parameter, like.result) if isinstance(like, FunctionType) else (None, None)
        parameter = native.parameter
        return FunctionType(
            None if parameter is None else _convert(parameter, given[0], hints),
            _convert(native.result, given[1], hints),
        )
    return _types.AbstractType(native.label) if kind == _Kind.ABSTRACT else _types.PlacementType()


def from_native(native: _core.Type, like: Type | None = None, hints: Iterable[Hint] = ()) -> Type:
    """`native` as a Python type, with containers wherever they can be found.

    Args:
        native: The type.
        like: A type of the same layout, whose containers are taken place by place. Its dtypes,
            shapes and placements do not matter.
        hints: For the structs that `like` leaves open, at any depth. A type lends the containers
            of each struct inside it to a struct that is equal or has the same names. A named
            tuple's class, a dataclass or an attrs class stands for any struct with its fields.
    """
    hints = tuple(hints)
    if like is not None and not hints and like._native.equals(native):
        return like
    return _convert(native, like, _Hints(hints))
