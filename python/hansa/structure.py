"""`Struct`, a tuple with optional names, and functions on nested ones."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from hansa import _containers
from hansa._struct import Struct

__all__ = [
    "Struct",
    "flatten",
    "from_container",
    "has_field",
    "is_same_structure",
    "iter_elements",
    "map_structure",
    "name_list",
    "name_list_with_nones",
    "name_to_index_map",
    "pack_sequence_as",
    "to_elements",
    "to_odict",
    "to_odict_or_tuple",
    "update_struct",
]

_T = TypeVar("_T")


def _checked(struct: Struct[_T]) -> Struct[_T]:
    if not isinstance(struct, Struct):
        raise TypeError(f"expected a Struct, got {type(struct).__name__}")
    return struct


def name_list(struct: Struct[Any]) -> list[str]:
    """The names, in order, of the elements that have one."""
    return list(_checked(struct)._indices)


def name_list_with_nones(struct: Struct[Any]) -> list[str | None]:
    """Each element's name, or `None`."""
    return list(_checked(struct)._names)


def name_to_index_map(structure: Struct[Any]) -> dict[str, int]:
    """The position of each named element."""
    return dict(_checked(structure)._indices)


def has_field(structure: Struct[Any], field: str) -> bool:
    """Whether an element has that name."""
    return field in _checked(structure)._indices


def to_elements(struct: Struct[_T]) -> list[tuple[str | None, _T]]:
    """The (name, value) pairs, with `None` for no name."""
    return _checked(struct)._elements()


def iter_elements(struct: Struct[_T]) -> Iterator[tuple[str | None, _T]]:
    """Iterates over `to_elements(struct)`."""
    return iter(to_elements(struct))


def to_odict(struct: Struct[Any], recursive: bool = False) -> collections.OrderedDict[str, Any]:
    """An `OrderedDict` of the elements. Raises a `ValueError` if one has no name."""
    return _checked(struct)._asdict(recursive)


def to_odict_or_tuple(struct: Struct[Any], recursive: bool = True) -> Any:
    """An `OrderedDict` if all elements have names, a tuple if none has, and else a `ValueError`."""
    names = name_list_with_nones(struct)
    if any(names) and None in names:
        raise ValueError(f"expected names for all elements or for none, got {struct}")
    values = [to_odict_or_tuple(x) if recursive and isinstance(x, Struct) else x for x in struct]
    return _containers.build(None, names, values)


def from_container(value: object, recursive: bool = False) -> Struct[Any]:
    """A struct of the elements of a list, tuple, mapping, dataclass or attrs object."""

    def convert(item: object, depth: int) -> Any:
        elements = _containers.elements_of(item)
        if elements is None or (depth > 0 and not recursive):
            return item
        return Struct((name, convert(x, _containers.deeper(depth))) for name, x in elements)

    result = convert(value, 0)
    if not isinstance(result, Struct):
        raise TypeError(f"expected a container, got {type(value).__name__}")
    return result


def _parts(value: object) -> _containers.Elements | None:
    """As in `tf.nest`, a mapping's leaves come in the order of its sorted keys."""
    elements = _containers.elements_of(value)
    if elements is not None and isinstance(value, Mapping):
        elements.sort(key=lambda element: element[0] or "")
    return elements


def flatten(struct: object) -> list[Any]:
    """The leaves of nested containers, from left to right."""

    def leaves(value: object, depth: int) -> Iterator[object]:
        elements = _parts(value)
        if elements is None:
            yield value
        for _, element in elements or ():
            yield from leaves(element, _containers.deeper(depth))

    return list(leaves(struct, 0))


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """The inverse of `flatten`: containers like those of `structure` around other leaves."""
    needed = len(flatten(structure))
    if len(flat_sequence) < needed:
        raise ValueError(f"the structure has {needed} leaves, got {len(flat_sequence)}")
    leaves = iter(flat_sequence)

    def pack(value: object) -> Any:
        elements = _parts(value)
        if elements is None:
            return next(leaves)
        packed = [(name, pack(element)) for name, element in elements]
        if isinstance(value, Struct):
            return Struct(packed)
        if isinstance(value, Mapping):
            packed = _containers.in_order(packed, list(value))
        return _containers.build(type(value), [n for n, _ in packed], [x for _, x in packed])

    return pack(structure)


def _same(a: object, b: object, depth: int = 0) -> bool:
    mine, theirs = _parts(a), _parts(b)
    if mine is None or theirs is None:
        return mine is None and theirs is None
    return len(mine) == len(theirs) and all(
        name == other and _same(x, y, _containers.deeper(depth))
        for (name, x), (other, y) in zip(mine, theirs, strict=True)
    )


def is_same_structure(a: Struct[Any], b: Struct[Any]) -> bool:
    """Whether two structs have the same nesting and the same names."""
    return _same(_checked(a), _checked(b))


def map_structure(fn: Callable[..., object], *structures: Any) -> Any:
    """Calls `fn` on the leaves that stand at the same place in each of `structures`."""
    if not structures:
        raise ValueError("expected at least one structure")
    for other in structures[1:]:
        if not _same(structures[0], other):
            raise TypeError(f"expected one structure, got {structures[0]} and {other}")
    columns = zip(*map(flatten, structures), strict=True)
    return pack_sequence_as(structures[0], [fn(*leaves) for leaves in columns])


def update_struct(structure: Any, /, **kwargs: object) -> Any:
    """A copy of a container with names, in which the given fields have new values."""
    elements = _containers.elements_of(structure)
    if elements is None or type(structure) in (list, tuple):
        raise TypeError(f"expected a container with names, got {type(structure).__name__}")
    names = [name for name, _ in elements]
    for name in kwargs:
        if name not in names:
            raise KeyError(f"there is no field '{name}' among {names}")
    values = [kwargs.get(name or "", value) for name, value in elements]
    return _containers.build(_containers.container_of(structure) or Struct, names, values)
