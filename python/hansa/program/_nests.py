"""Walks over the containers that programs save and release, whose keys may be of any kind."""

from __future__ import annotations

import numbers
import os
import pathlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hansa import _containers

Path = tuple[Any, ...]


def children(value: object) -> list[tuple[Any, Any]] | None:
    """A container's elements, each with its key, name or position; `None` for a leaf."""
    if isinstance(value, Mapping):
        return list(value.items())
    elements = _containers.elements_of(value)
    if elements is None:
        return None
    return [(name or index, element) for index, (name, element) in enumerate(elements)]


def rebuild(like: object, elements: list[tuple[Any, Any]]) -> Any:
    """A container of the class of `like`, from pairs as `children` gives them."""
    keyed = isinstance(like, Mapping)
    names = [step if keyed or isinstance(step, str) else None for step, _ in elements]
    return _containers.build(type(like), names, [element for _, element in elements])


def leaves(value: object, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf with its path. A mapping's come in the order of its keys' text."""
    elements = children(value)
    if elements is None:
        yield path, value
        return
    _containers.deeper(len(path))
    if isinstance(value, Mapping):
        elements.sort(key=lambda element: str(element[0]))
    for step, element in elements:
        yield from leaves(element, (*path, step))


def map_leaves(fn: Callable[[Path, Any], Any], value: object, path: Path = ()) -> Any:
    """`value` with `fn(path, leaf)` for each leaf."""
    elements = children(value)
    if elements is None:
        return fn(path, value)
    _containers.deeper(len(path))
    return rebuild(value, [(step, map_leaves(fn, item, (*path, step))) for step, item in elements])


def name_of(path: Path) -> str:
    """Such as "client_work/train/loss"."""
    return "/".join(map(str, path))


def checked_int(value: object, what: str) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{what} must be an integer, got {type(value).__name__}")
    return int(value)


def checked_path(value: str | bytes | os.PathLike[Any], what: str) -> pathlib.Path:
    text = os.fsdecode(value)
    if not text or "://" in text:
        raise ValueError(f"{what} must be a local path, got {text!r}")
    return pathlib.Path(text).absolute()
