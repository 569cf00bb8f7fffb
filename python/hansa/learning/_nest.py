"""Nested containers, walked in the order of their types; `tf.nest` would sort a mapping's keys."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from hansa import _containers
from hansa._types import StructType


def map_leaves(fn: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Applies `fn` to matching leaves. The result has the containers of `first`, even of a type."""
    elements = _containers.elements_of(first)
    if elements is None:
        return fn(first, *others)
    names = [name for name, _ in elements]
    columns = [[value for _, value in elements]]
    for other in others:
        found = _containers.in_order(_containers.elements_of(other) or [], names)
        if len(found) != len(names) or any(
            name and given and name != given for name, (given, _) in zip(names, found, strict=True)
        ):
            raise ValueError(f"the structures differ: {_outline(first)} and {_outline(other)}")
        columns.append([value for _, value in found])
    if isinstance(first, StructType):
        container = first.python_container
    else:
        # Keras wraps the lists that it tracks.
        container = list if isinstance(first, list) else _containers.container_of(first)
    values = [map_leaves(fn, *row) for row in zip(*columns, strict=True)]
    return _containers.build(container, names, values)


def _outline(value: Any) -> Any:
    return map_leaves(lambda _: ".", value)


def flatten(value: Any, like: Any = None) -> list[Any]:
    """The leaves of `value`, in the order of `like` if that is given."""
    leaves: list[Any] = []
    if like is None:
        map_leaves(leaves.append, value)
    else:
        map_leaves(lambda _, leaf: leaves.append(leaf), like, value)
    return leaves


def pack(like: Any, leaves: Iterable[Any]) -> Any:
    """Puts `leaves` in the containers of `like`."""
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), like)
