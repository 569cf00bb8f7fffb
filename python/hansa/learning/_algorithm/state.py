"""The further state of the server or of a client, as attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from hansa._errors import shows_users_line
from hansa.learning._algorithm.values import Form, conformed, from_part, leaves_of, rebuilt
from hansa.learning._algorithm.weights import Weights

_KINDS = ("zeros", "weights")
# The back ends keep these beside the user's.
_TAKEN = ("arguments", "first_weights", "rates", "round", "trained", "weights")


def check_declared(fields: Any, owner: type, what: str) -> dict[str, Any]:
    """The argument `server=` or `client=`."""
    if not isinstance(fields, Mapping):
        raise TypeError(f'{what}= maps names to first values, as in {{"c": "zeros"}}')
    for name, first in fields.items():
        if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
            raise ValueError(f"{what}=: {name!r} is no name for an attribute")
        if name in _TAKEN or hasattr(owner, name):
            raise ValueError(f"{what}=: the name {name!r} is taken; choose another")
        if isinstance(first, str) and first not in _KINDS:
            raise ValueError(
                f'{what}=: {name} starts as "zeros", "weights" or a value, not {first!r}'
            )
    return dict(fields)


def first_value(declared: Any, weights: Weights, first_weights: Callable[[], Weights]) -> Any:
    """What a declaration stands for. A function is given the first weights."""
    if isinstance(declared, str):
        return weights._zeros() if declared == "zeros" else first_weights()
    return declared(first_weights()) if callable(declared) else declared


def _part_names(name: str, value: Any) -> list[str]:
    count = len(leaves_of(value))
    return [name] if count == 1 else [f"{name}.{index}" for index in range(count)]


class Stateful:
    """`_firsts` has the containers of each field, and the back end its present value."""

    _what: str
    _native: Any
    _form: Form
    _firsts: dict[str, Any]

    def _keep(self, name: str, first: Any) -> None:
        first = self._form.whole(first)
        for part_name, leaf in zip(_part_names(name, first), leaves_of(first), strict=True):
            self._native.keep(part_name, self._form.part(leaf))
        self._firsts[name] = first

    def _check_may_write(self, name: str) -> None:
        raise NotImplementedError

    def _undeclared(self, name: str) -> str:
        return (
            f"{self._what} has no state {name!r}; declare it, as in "
            f'@hansa.algorithm({self._what}={{"{name}": "zeros"}})'
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._firsts:
            raise AttributeError(self._undeclared(name))
        first = self._firsts[name]
        return rebuilt(first, (from_part(self._native.get(x)) for x in _part_names(name, first)))

    @shows_users_line
    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            return object.__setattr__(self, name, value)
        self._check_may_write(name)
        if isinstance(getattr(type(self), name, None), property):
            return object.__setattr__(self, name, value)
        if name not in self._firsts:
            raise TypeError(self._undeclared(name))
        leaves = conformed(value, getattr(self, name), f"{self._what}.{name}", self._form)
        for part_name, leaf in zip(_part_names(name, self._firsts[name]), leaves, strict=True):
            self._native.set(part_name, self._form.part(leaf))
        return None
