"""Takes Python's containers apart, and builds them again."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from hansa import _foreign
from hansa._errors import LimitError
from hansa._struct import Struct

Names = Sequence[str | None]
Elements = list[tuple[str | None, Any]]

MAX_NESTING = 100


def deeper(depth: int) -> int:
    """Counts one level of a walk over containers, which may be cyclic."""
    if depth >= MAX_NESTING:
        raise LimitError(f"containers are nested more than {MAX_NESTING} deep, or hold themselves")
    return depth + 1


def field_names(kind: Any) -> tuple[str, ...] | None:
    """The fields of a named tuple, a dataclass or an attrs class."""
    if issubclass(kind, tuple):
        return getattr(kind, "_fields", None)
    if hasattr(kind, "__attrs_attrs__"):
        return tuple(field.name for field in kind.__attrs_attrs__)
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        return tuple(field.name for field in dataclasses.fields(kind))
    return None


def elements_of(value: object) -> Elements | None:
    """The (name, element) pairs of a container, in its own order; `None` for anything else."""
    if isinstance(value, Struct):
        return value._elements()
    names = field_names(type(value))
    if names is not None:
        return [(name, getattr(value, name)) for name in names]
    if isinstance(value, (list, tuple)):
        return [(None, element) for element in value]
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"the keys of a mapping must be strings, got {key!r}")
        return list(value.items())
    return None


def container_of(value: object) -> type | None:
    """The class that a container's type remembers."""
    return None if isinstance(value, Struct) else type(value)


def build(container: Any, names: Names, values: Sequence[Any]) -> Any:
    """A container of that class. The default is a tuple or, with names, an `OrderedDict`."""
    if container is tuple or container is list:
        return container(values)
    pairs: list[Any] = list(zip(names, values, strict=True))
    if container is None or issubclass(container, Struct):
        if container is None and not any(names):
            return tuple(values)
        return Struct(pairs) if container or None in names else collections.OrderedDict(pairs)
    if issubclass(container, collections.defaultdict):
        return container(None, pairs)
    if issubclass(container, Mapping):
        return container(dict(pairs))
    if field_names(container) is None:
        adapter = _foreign.adapter_for_class(container)
        composite = None if adapter is None else adapter.compose(container, values)
        return container(values) if composite is None else composite
    if None in names:
        return container(*values)
    # An attrs class takes its private field `_x` as `x`.
    private = hasattr(container, "__attrs_attrs__")
    return container(**{name.lstrip("_") if private else name: value for name, value in pairs})


def in_order(elements: Elements, names: Names) -> Elements:
    """`elements` in the order of `names`, if they have just those names."""
    if len(elements) != len(names) or None in names:
        return elements
    by_name = dict(elements)
    if all(name in by_name for name in names):
        return [(name, by_name[name]) for name in names]
    return elements


def path_step(name: str | None, index: int) -> str:
    return f".{name}" if name else f"[{index}]"
