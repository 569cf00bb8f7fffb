"""Sizes that may depend on those of the arguments, as JAX's symbolic dimensions do."""

from __future__ import annotations

import ast
import contextlib
import contextvars
import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from hansa.arrays._array import Array, apply, indices

# An `int`, or one of JAX's expressions.
Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]
Sources: TypeAlias = Mapping[str, tuple[Array, int]]
"""For each symbol, an array and its axis of that size."""

_OPERATORS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.USub: operator.neg,
    ast.Pow: lambda base, power: functools.reduce(operator.mul, [base] * power),
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": np.maximum,
    "min": np.minimum,
}

_scope: contextvars.ContextVar[tuple[Sources, Callable[[str], Array]]]
_scope = contextvars.ContextVar("scope")


class UnsupportedError(Exception):
    """Something has no exact translation. The message says what, and the remedy if there is one."""


def is_symbolic(size: Size) -> bool:
    return not isinstance(size, (int, np.integer))


def evaluate(size: Size, symbol: Callable[[str], Any]) -> Any:
    """Its value, given that of each symbol. The printed form is all that JAX makes public of it."""

    def value(node: Any) -> Any:
        match node:
            case ast.Name():
                return symbol(node.id)
            case ast.BinOp():
                return _OPERATORS[type(node.op)](value(node.left), value(node.right))
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](value(node.operand))
            case ast.Call(func=ast.Name(id=name)):
                return _OPERATORS[name](*map(value, node.args))
        return ast.literal_eval(node)

    if not is_symbolic(size):
        return int(size)
    return value(ast.parse(str(size).replace("^", "**"), mode="eval").body)


@contextlib.contextmanager
def scope(given: Sources) -> Iterator[None]:
    """A loop has its own, since an engine follows a size only from a shape in the same function."""

    @functools.cache
    def symbol(name: str) -> Array:
        array, axis = given[name]
        return apply("Shape", array)[axis]

    token = _scope.set((given, symbol))
    try:
        yield
    finally:
        _scope.reset(token)


def sources() -> Sources:
    return _scope.get()[0]


def traced(size: Size) -> Any:
    """A number, or a traced int32."""
    return evaluate(size, _scope.get()[1])


def vector(sizes: Sequence[Size]) -> Array:
    return indices([traced(size) for size in sizes])


def known(sizes: Sequence[Size]) -> list[int | None]:
    return [None if is_symbolic(size) else int(size) for size in sizes]


def fixed(size: Size, what: str) -> int:
    if is_symbolic(size):
        raise UnsupportedError(f"{what} depends on a size that varies, such as the batch's")
    return int(size)
