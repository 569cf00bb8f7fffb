"""Sizes that may depend on the size of the batch, and on its other axes that vary."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from hansa.arrays._array import Array, indices

# An `int`, or one of SymPy's expressions, whose symbols are the lengths of axes.
Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]

_symbols: contextvars.ContextVar[dict[Any, Array]] = contextvars.ContextVar("symbols")


@contextlib.contextmanager
def bound(symbols: dict[Any, Array]) -> Iterator[None]:
    """Meanwhile symbols have those values in the graph that is being built. More may be added."""
    token = _symbols.set(symbols)
    try:
        yield
    finally:
        _symbols.reset(token)


class UnsupportedError(Exception):
    """Something has no exact translation. The message says what, and the remedy if there is one."""


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: functools.reduce(operator.add, terms),
    "Mul": lambda *factors: functools.reduce(operator.mul, factors),
    "Max": lambda *terms: functools.reduce(np.maximum, terms),
    "Min": lambda *terms: functools.reduce(np.minimum, terms),
    "CleanDiv": operator.floordiv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Pow": operator.pow,
    "PowByNatural": operator.pow,
    "FloatPow": operator.pow,
    "FloatTrueDiv": operator.truediv,
    "IntTrueDiv": operator.truediv,
    "ToFloat": lambda x: x.astype(np.float64),
    "TruncToInt": lambda x: x.astype(np.int32),
    "FloorToInt": lambda x: np.floor(x).astype(np.int32),
    "CeilToInt": lambda x: np.ceil(x).astype(np.int32),
    "OpaqueUnaryFn_sqrt": np.sqrt,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "And": lambda *terms: functools.reduce(operator.and_, terms),
    "Or": lambda *terms: functools.reduce(operator.or_, terms),
    "Not": operator.invert,
}


def symbols_in(size: Size) -> set[Any]:
    return set(getattr(size, "free_symbols", ()))


def is_symbolic(size: Size) -> bool:
    return bool(getattr(size, "free_symbols", None))


def plain(size: Size) -> Size:
    """Python's own number for a constant, and the expression of any other `torch.SymInt`."""
    size = size.node.expr if hasattr(size, "node") else size
    if isinstance(size, (int, float)) or is_symbolic(size):
        return size
    return int(size) if size.is_Integer else float(size)


def depends_on_data(size: Size) -> bool:
    """PyTorch starts the names of such symbols with a "u", for "unbacked"."""
    return any(symbol.name.startswith("u") for symbol in symbols_in(size))


def is_bound(size: Size) -> bool:
    return all(symbol in _symbols.get({}) for symbol in symbols_in(size))


def bind(symbol: Size, value: Array) -> None:
    """Unless it has a value already."""
    _symbols.get().setdefault(symbol, value)


@functools.lru_cache(maxsize=1024, typed=True)
def _product(*sizes: Size) -> Size:
    return plain(math.prod(sizes))


def product(sizes: Iterable[Size]) -> Size:
    return _product(*map(plain, sizes))


@functools.lru_cache(maxsize=1024, typed=True)
def quotient(whole: Size, part: Size) -> Size | None:
    """`None` unless it is a whole number for every batch."""
    if part == 0:
        return None
    if isinstance(whole, int) and isinstance(part, int):
        return None if whole % part else whole // part
    return plain(whole / part) if (whole / part).is_integer else None


def fixed(size: Size, what: str) -> int:
    if is_symbolic(size):
        raise UnsupportedError(f"{what} must be fixed, but varies with the batch")
    return int(size)


def traced(size: Size) -> Any:
    """A number, or a traced scalar."""
    if not is_symbolic(size):
        return plain(size)
    if size in _symbols.get():
        return _symbols.get()[size]
    function = _FUNCTIONS.get(type(size).__name__)
    if function is None:
        raise UnsupportedError(f"it computes {size} from the sizes of the batch")
    return function(*map(traced, size.args))


def vector(sizes: Sequence[Size]) -> Array:
    return indices([traced(size) for size in sizes])


def known(sizes: Sequence[Size]) -> list[int | None]:
    return [None if is_symbolic(size) else size for size in sizes]
