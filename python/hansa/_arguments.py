"""Checks of the kinds of argument that several functions take."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def names(given: object, what: str) -> list[str]:
    """The strings of any iterable but a string itself."""
    if isinstance(given, (str, bytes)) or not isinstance(given, Iterable):
        raise TypeError(f"{what} must be an iterable of strings, got {type(given).__name__}")
    return [instance(name, str, f"each of {what}") for name in given]


def instance(given: Any, kind: type, what: str) -> Any:
    if not isinstance(given, kind):
        raise TypeError(f"{what} must be a {kind.__name__}, got {type(given).__name__}")
    return given
