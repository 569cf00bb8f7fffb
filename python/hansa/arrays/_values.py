"""The context in which this package's functions take and give NumPy's values."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from hansa import _constants, _containers, _context
from hansa._computation import ConcreteComputation
from hansa.arrays._array import Array
from hansa.arrays._bundles import Bundle, rebundled, unbundled

_P = ParamSpec("_P")
_R = TypeVar("_R")

# For each function, the most settings whose computations are kept.
_KEPT_SETTINGS = 64


def _map_arrays(function: Callable[[Array], Any], value: Any) -> Any:
    """What holds no traced array stays the same object."""
    if isinstance(value, Array):
        return function(value)
    elements = _containers.elements_of(value)
    old = value._held() if isinstance(value, Bundle) else [x for _, x in elements or ()]
    new = [_map_arrays(function, x) for x in old]
    if all(a is b for a, b in zip(new, old, strict=True)):
        return value
    if elements is None:
        return value._as_same(new)
    return _containers.build(type(value), [name for name, _ in elements], new)


def _arrays_in(value: Any) -> list[Array]:
    found: list[Array] = []

    def note(array: Array) -> Array:
        found.append(array)
        return array

    _map_arrays(note, value)
    return found


class ValuesContext(_context.SyncContext):
    """`run` carries out the calls. Only what `grad` differentiates is traced."""

    def __init__(self, run: Callable[[ConcreteComputation, Any], Any]) -> None:
        self._run = run
        # The traced arrays in their attributes become values when a trace ends.
        self.holders: weakref.WeakSet[Any] = weakref.WeakSet()
        # That of the latest `through_trace`.
        self.of_trace: _context.SyncContext | None = None

    def invoke(self, comp: ConcreteComputation, arg: Any) -> Any:
        return self._run(comp, arg)

    def call(self, comp: ConcreteComputation, arg: Any = None) -> Any:
        """Even in a trace it runs at once, unless the argument is traced."""
        is_tracing = _context.stack.installed is not self
        return comp(arg) if is_tracing and _arrays_in(arg) else self._run(comp, arg)

    def through_trace(self, trace: Any, function: Callable[[Any], Any], argument: Any) -> Any:
        """`function(argument)`, which is given traced arrays. `trace` is `local_computation`."""
        made: list[Any] = []
        holders: list[Any] = []

        def body(whole: Any) -> tuple[Array, ...]:
            self.of_trace = _context.stack.installed
            made.append(function(rebundled(argument, whole)))
            holders.extend(self.holders)
            made.extend(map(vars, holders))
            return tuple(_arrays_in(made))

        values = iter(trace(body)(unbundled(argument)))
        result, *attributes = _map_arrays(lambda _: next(values), made)
        for holder, fresh in zip(holders, attributes, strict=True):
            vars(holder).update(fresh)
        return result


def also_on_values(trace: Any, tensors: int) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """For a function whose first parameters are so many tensors, and the rest settings."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        signature = inspect.signature(function)
        computations: dict[str, Any] = {}

        @functools.wraps(function)
        def either(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            if not isinstance(_context.stack.installed, ValuesContext):
                return function(*args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            given, settings = bound.args[:tensors], bound.args[tensors:]
            key = repr(settings)
            if key not in computations:
                if len(computations) >= _KEPT_SETTINGS:
                    computations.clear()
                call: Any = function
                computations[key] = trace(lambda whole: call(*whole, *settings))
            result: _R = computations[key](tuple(map(_constants.to_array, given)))
            return result

        return either

    return decorate
