"""Between Python's values and the runtime's, by way of their types."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hansa import _constants, _containers, _core, _errors, _foreign, _types
from hansa._types import FederatedType, SequenceType, StructType, TensorType, Type


@dataclasses.dataclass(frozen=True)
class LazyClients(Sequence[Any]):
    """A value of type `{T}@CLIENTS` whose members are loaded when their turn comes.

    `load` is given a position in `ids`, on a worker thread. An id names its client in errors, and
    keys its random numbers.
    """

    ids: Sequence[str]
    load: Callable[[int], Any]
    # The same clients for the runtime, which then needs neither `load` nor the GIL.
    native: _core.Value | None = dataclasses.field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, key: Any) -> Any:
        found = range(len(self.ids))[key]
        return self.load(found) if isinstance(found, int) else [self.load(i) for i in found]


class SequenceValue(_types.TypedObject):
    """A sequence that the runtime holds. It is lazy, and can be iterated over many times."""

    def __init__(self, native: _core.Value, type_signature: SequenceType) -> None:
        self._native = native
        self._type = type_signature

    @property
    def type_signature(self) -> SequenceType:
        return self._type

    @property
    def element_spec(self) -> Type:
        """The type of each element."""
        return self._type.element

    def __iter__(self) -> Iterator[Any]:
        return (from_unpacked(element, self._type.element) for element in self._native.read())

    def __repr__(self) -> str:
        return f"<sequence of {self._type.element}>"


def _describe(value: object) -> str:
    if isinstance(value, _types.TypedObject) and not isinstance(value, SequenceValue):
        return f"a traced {value.type_signature}, which has a meaning only inside its computation"
    try:
        return str(_constants.infer_type(value))
    except (TypeError, ValueError):
        return type(value).__name__


def _mismatch(value: object, spec: Type, path: str, got: str | None = None) -> TypeError:
    where = f"at {path}: " if path else ""
    return TypeError(f"{where}expected {spec}, got {got or _describe(value)}")


class Converter:
    """Turns Python's values into the runtime's.

    Args:
        lend: Lets the runtime read large arrays in place. The converter keeps them alive, so it
            must outlive whatever is made from its values.
    """

    def __init__(self, lend: bool = False) -> None:
        self._lent: list[object] | None = [] if lend else None
        self._ids: list[str] | None = None
        self.has_clients = False

    def convert(self, value: Any, spec: Type, path: str = "") -> _core.Value:
        """Raises a `TypeError` that gives the path to a part of the wrong type."""
        if type(value) is np.ndarray and isinstance(spec, TensorType):
            return self._tensor(value, spec, path)
        if isinstance(spec, FederatedType):
            if spec.all_equal or spec.placement.is_server():
                return self.convert(value, spec.member, path)
            return self._clients(value, spec, path)
        if isinstance(value, _core.Value):
            return value
        adapter = _foreign.adapter_for(value)
        if adapter is not None:
            try:
                value = adapter.to_plain(value, spec)
            except (TypeError, ValueError) as error:
                _errors.add_context(error, f"at {path}: " if path else "")
                raise
            if isinstance(value, _core.Value):
                return value
        if isinstance(spec, TensorType):
            return self._tensor(value, spec, path)
        if isinstance(spec, StructType):
            return self._struct(value, spec, path)
        if isinstance(spec, SequenceType):
            return self._sequence(value, spec, path)
        raise TypeError(f"a value of type {spec} can be passed only inside a federated computation")

    def _tensor(self, value: Any, spec: TensorType, path: str) -> _core.Value:
        if isinstance(value, _types.TypedObject):
            raise _mismatch(value, spec, path)
        try:
            array = _constants.to_array(value, spec.dtype)
            lend = self._lent is not None and array is value
            native = _core.Value.tensor(array, lend)
        except _errors.LimitError:
            raise
        except (TypeError, ValueError) as error:
            raise _mismatch(value, spec, path, f"{_describe(value)} ({error})") from None
        fits = array.dtype == spec.dtype and array.shape == spec.shape
        if not (fits or spec._native.is_assignable_from(native.type)):
            raise _mismatch(value, spec, path, str(native.type))
        if lend and self._lent is not None:
            # A view, since NumPy refuses to resize an array that has one.
            self._lent.append(array[...])
        return native

    def _struct(self, value: Any, spec: StructType, path: str) -> _core.Value:
        regrouped = getattr(spec.python_container, "regrouped", None)
        if regrouped and isinstance(value, Mapping):
            value = regrouped(value, spec._native)
        elements = _containers.elements_of(value)
        if elements is None or len(elements) != len(spec):
            raise _mismatch(value, spec, path)
        elements = _containers.in_order(elements, spec._names)
        if self._ids is None and not spec._native.is_local:
            self._ids = _find_ids(value, spec)
        parts = []
        for index, (name, element) in enumerate(elements):
            wanted = spec._names[index]
            if name and wanted and name != wanted:
                raise _mismatch(value, spec, path)
            step = _containers.path_step(wanted, index)
            parts.append(self.convert(element, spec._values[index], path + step))
        return _core.Value.tuple(parts)

    def _sequence(self, value: Any, spec: SequenceType, path: str) -> _core.Value:
        if isinstance(value, SequenceValue) and spec.is_assignable_from(value.type_signature):
            return value._native
        value = _foreign.read_dataset(value, spec.element)
        if isinstance(value, (str, bytes, Mapping, _types.TypedObject)) or not np.iterable(value):
            raise _mismatch(value, spec, path)
        if isinstance(value, (list, tuple)):
            elements = [self.convert(x, spec.element, f"{path}[{i}]") for i, x in enumerate(value)]
            return _core.Value.sequence(elements, spec.element._native)
        source = _Once(value) if isinstance(value, Iterator) else value

        def read() -> Iterator[_core.Value]:
            for index, element in enumerate(source):
                yield Converter().convert(element, spec.element, f"{path}[{index}]")

        return _core.Value.lazy_sequence(read, spec.element._native)

    def _clients(self, value: Any, spec: FederatedType, path: str) -> _core.Value:
        self.has_clients = True
        if isinstance(value, _core.Value):
            return value
        if isinstance(value, LazyClients):
            if value.native is not None:
                return value.native
            ids, load = list(value.ids), value.load
            return _core.Value.clients(ids, lambda at: Converter().convert(load(at), spec.member))
        is_rows = isinstance(value, np.ndarray) and value.ndim > 0
        if not (is_rows or isinstance(value, (Sequence, Iterator))) or isinstance(
            value, (str, bytes)
        ):
            raise _mismatch(value, spec, path, f"{_describe(value)}; give a list, one per client")
        members = list(value)
        known = self._ids is not None and len(self._ids) == len(members)
        ids = self._ids if known and self._ids else list(map(str, range(len(members))))
        return _core.Value.clients(ids, lambda at: self.convert(members[at], spec.member))


class _Once:
    """An iterator as an iterable, which fails on a second pass where it would just be empty."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self._unused = [iterator]

    def __iter__(self) -> Iterator[Any]:
        try:
            return self._unused.pop()
        except IndexError:
            raise ValueError(
                "the computation reads a sequence twice, but it is an iterator; give a list, or an"
                " object whose __iter__ starts anew"
            ) from None


def _find_ids(value: object, spec: Type) -> list[str] | None:
    """The ids of a part of the argument that has its own, which plain lists then share."""
    if isinstance(spec, FederatedType):
        if isinstance(value, _core.Value):
            return value.client_ids
        return list(value.ids) if isinstance(value, LazyClients) else None
    if isinstance(spec, StructType) and not spec._native.is_local:
        elements = _containers.in_order(_containers.elements_of(value) or [], spec._names)
        for (_, element), field in zip(elements, spec, strict=False):
            if ids := _find_ids(element, field):
                return ids
    return None


def to_native(value: object, spec: Type | None = None) -> _core.Value:
    """`value` for C++, with its own copy of each array. Its structs have the names of `spec`."""
    spec = _constants.infer_type(value) if spec is None else spec
    return Converter().convert(value, spec).named(spec._native)


def from_unpacked(value: Any, spec: Type) -> Any:
    """What `_core.Value.unpack` or `_core.Runtime.run` gave, in the containers of `spec`."""
    if isinstance(spec, TensorType):
        return value[()] if value.ndim == 0 else value
    if isinstance(spec, StructType):
        parts: Iterable[Any] = map(from_unpacked, value, spec._values)
        return _containers.build(spec.python_container, spec._names, list(parts))
    if isinstance(spec, FederatedType):
        if spec.all_equal or spec.placement.is_server():
            return from_unpacked(value, spec.member)
        return [from_unpacked(member, spec.member) for member in value]
    assert isinstance(spec, SequenceType)
    sequence = SequenceValue(value, spec)
    adapter = _foreign.adapter_in_use()
    return sequence if adapter is None else adapter.from_sequence(sequence)


def from_native(value: _core.Value, spec: Type) -> Any:
    """A value from C++, as NumPy's arrays and scalars in the containers of `spec`."""
    return from_unpacked(value.unpack(), spec)
