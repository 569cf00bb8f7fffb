"""An algorithm's keyword arguments."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hansa.learning.schedules import Schedule

_FLOATS = (float, np.floating)
_PARTIES = 3


class Arguments:
    """A float is a scalar of the state, and a function in its place is a schedule.

    Anything else, such as a count or a name, reaches the function as it is.
    """

    def __init__(self, function: Callable[..., Any], given: Mapping[str, Any]) -> None:
        name = getattr(function, "__name__", "the algorithm")
        parameters = list(inspect.signature(function).parameters.values())
        if len(parameters) < _PARTIES or any(p.kind is p.VAR_POSITIONAL for p in parameters):
            raise TypeError(f"{name} must take (model, server, cohort), and then keyword arguments")
        own = {p.name: p.default for p in parameters[_PARTIES:] if p.kind is not p.VAR_KEYWORD}
        takes_any = parameters[-1].kind is inspect.Parameter.VAR_KEYWORD
        for unknown in () if takes_any else given.keys() - own.keys():
            raise TypeError(
                f"{name} has no argument {unknown!r}; it has {', '.join(own) or 'none'}"
            )
        self.missing = [
            k for k, x in own.items() if x is inspect.Parameter.empty and k not in given
        ]
        self.scalars: dict[str, np.float32] = {}
        self.schedules: dict[str, Callable[[Any], Any]] = {}
        self.others: dict[str, Any] = {}
        for key, value in {**own, **given}.items():
            is_for_float = isinstance(own.get(key), _FLOATS)
            if isinstance(value, _FLOATS) or (is_for_float and type(value) is int):
                self.scalars[key] = np.float32(value)
            elif isinstance(value, Schedule) or (is_for_float and callable(value)):
                self.schedules[key] = value
            elif is_for_float and value is not None:
                raise TypeError(f"{name}'s {key} takes a number or a schedule, not {value!r}")
            else:
                self.others[key] = value

    def of_round(
        self, scalars: Mapping[str, Any], round_number: Callable[[], Any]
    ) -> dict[str, Any]:
        """`scalars` stand for its own."""
        scheduled = {key: schedule(round_number()) for key, schedule in self.schedules.items()}
        scheduled = {
            key: np.float32(x) if isinstance(x, float) else x for key, x in scheduled.items()
        }
        return {**self.others, **scalars, **scheduled}

    def __str__(self) -> str:
        """The same in every process, so with no object's address."""
        given = sorted({**self.others, **self.scalars, **self.schedules}.items())
        return re.sub(" at 0x[0-9a-f]+", "", ", ".join(f"{key}={value}" for key, value in given))
