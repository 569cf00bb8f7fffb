"""A user's algorithms among the values of a sweep's axis `train.algorithm`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from hansa._settings import plain_settings
from hansa.learning._algorithm import Algorithm as RoundAlgorithm
from hansa.learning.templates import LearningProcess


def function_and_bound(algorithm: Any) -> tuple[Any, Mapping[str, Any]]:
    """Its function, and the arguments that it has been given."""
    if isinstance(algorithm, RoundAlgorithm):
        return inspect.unwrap(algorithm), algorithm._given
    if isinstance(algorithm, functools.partial):
        return algorithm.func, algorithm.keywords
    return algorithm, {}


def _text_of(value: Any) -> str:
    """It has no address in it, so that another process resumes the same folder."""
    try:
        return repr(plain_settings(value, ""))
    except (TypeError, ValueError):
        return "None" if value is None else getattr(value, "__name__", type(value).__name__)


def named(values: Iterable[Any]) -> tuple[list[str], dict[str, Any]]:
    """A name for each value, such as "fed_avg" or "mine(lr=0.1)", and the user's own by name."""
    names: list[str] = []
    own: dict[str, Any] = {}
    for value in values:
        if isinstance(value, str):
            names.append(value)
            continue
        function, bound = function_and_bound(value)
        arguments = ", ".join(f"{key}={_text_of(bound[key])}" for key in sorted(bound))
        name = f"{getattr(value, '__name__', _text_of(function))}({arguments})"
        if own.setdefault(name, value) is not value:
            raise ValueError(
                f"train.algorithm: two algorithms are called {name}; give one a __name__ of its own"
            )
        names.append(name)
    return names, own


def takes_argument(algorithm: Any, name: str) -> bool:
    """Whether that key of `train.arguments` goes to it."""
    if isinstance(algorithm, LearningProcess):
        return False
    function, bound = function_and_bound(algorithm)
    if name in bound:
        raise ValueError(
            f"train.arguments.{name} would take the place of the {name} that the name "
            f"{named([algorithm])[0][0]} shows in the sweep's results; give it in one place only"
        )
    parameters = inspect.signature(function).parameters.values()
    return any(p.name == name or p.kind is p.VAR_KEYWORD for p in parameters)
