"""The two kinds of aggregation factory, and how any of them crosses to C++ and back."""

from __future__ import annotations

import abc
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from hansa import _computation, _core, _native_types, _types
from hansa._errors import shows_users_line
from hansa._types import Type
from hansa.templates import AggregationProcess, EstimationProcess

NativeFactory = _core.aggregators.Factory
NativeEstimate = tuple[_core.Expr, _core.Expr, _core.Expr]


class UnweightedAggregationFactory(abc.ABC):
    """A recipe for aggregating values of any type. Subclass it to write your own."""

    @abc.abstractmethod
    def create(self, value_type: Any) -> AggregationProcess:
        """The process whose `next` takes a state and `{value_type}@CLIENTS`."""


class WeightedAggregationFactory(abc.ABC):
    """A recipe for aggregating weighted values of any type. Subclass it to write your own."""

    @abc.abstractmethod
    def create(self, value_type: Any, weight_type: Any) -> AggregationProcess:
        """The process whose `next` also takes `{weight_type}@CLIENTS`."""


AggregationFactory = UnweightedAggregationFactory | WeightedAggregationFactory
SameKind = TypeVar(
    "SameKind", UnweightedAggregationFactory, WeightedAggregationFactory, AggregationFactory
)


@_native_types.made_by_cpp
class _GlobalState(NamedTuple):
    """The first part of the state of a quantile's estimation, under the name that it has in TFF."""

    current_estimate: Any
    target_quantile: Any
    learning_rate: Any
    below_estimate_state: Any


class Lowering:
    """Hands a recipe's arguments to C++: factories of any kind, and bounds."""

    def factory(self, factory: object, what: str = "the aggregator") -> NativeFactory:
        """Any factory as C++'s. C++ calls the `create` of one that is written in Python."""
        given = checked(factory, what)
        if isinstance(given, Builtin) and type(given).create in _BUILTIN_CREATES:
            return given._lower(self)

        def make(value: _core.Type, weight: _core.Type | None) -> tuple[_core.Expr, _core.Expr]:
            types = [_native_types.from_native(value)]
            if weight is not None:
                types.append(_native_types.from_native(weight))
            process = given.create(*types)
            name = f"{type(given).__name__}.create"
            if not isinstance(process, AggregationProcess):
                kind = type(process).__name__
                raise TypeError(f"{name} must give an AggregationProcess, got {kind}")
            if process.is_weighted != (weight is not None):
                wanted = "no weight" if weight is None else "a weight"
                raise TypeError(f"the process from {name} must take {wanted}: {process.next}")
            return process._native

        return NativeFactory(make, isinstance(given, WeightedAggregationFactory))

    def sum(self, factory: object, what: str) -> NativeFactory:
        """An unweighted factory, which by default is the sum."""
        if factory is None:
            return _core.aggregators.sum()
        if not isinstance(factory, UnweightedAggregationFactory):
            kind = type(factory).__name__
            raise TypeError(f"{what} must be an UnweightedAggregationFactory, got {kind}")
        return self.factory(factory)

    def count(self, factory: object, what: str) -> NativeFactory:
        """`sum`, for flags of 0 or 1."""
        return _core.aggregators.flag_sum() if factory is None else self.sum(factory, what)

    def bound(self, bound: object, what: str) -> float | NativeEstimate:
        """A number, or the process that estimates one."""
        if not isinstance(bound, EstimationProcess):
            return real(bound, what)
        return bound._native_with_report


Recipe = Callable[[Lowering], NativeFactory]
"""Builds a factory in C++, and passes whatever that wraps through the `Lowering`."""


class Builtin:
    """A factory that C++ implements."""

    @shows_users_line
    def __init__(self, recipe: Recipe) -> None:
        # Bad arguments are refused where they are given.
        recipe(Lowering())
        self._lower = recipe

    def _create(self, value_type: Any, weight_type: Type | None) -> AggregationProcess:
        value = _types.to_type(value_type)._native
        weight = None if weight_type is None else weight_type._native
        initialize, step = self._lower(Lowering()).create(value, weight)
        return AggregationProcess(
            _computation.wrap_built(initialize), _computation.wrap_built(step)
        )


class Unweighted(Builtin, UnweightedAggregationFactory):
    """The base of the unweighted factories that C++ implements."""

    @shows_users_line
    def create(self, value_type: Any) -> AggregationProcess:
        return self._create(value_type, None)


class Weighted(Builtin, WeightedAggregationFactory):
    """The base of the weighted factories that C++ implements."""

    @shows_users_line
    def create(self, value_type: Any, weight_type: Any) -> AggregationProcess:
        return self._create(value_type, _types.to_type(weight_type))


_BUILTIN_CREATES = (Unweighted.create, Weighted.create)


def from_recipe(recipe: Recipe) -> AggregationFactory:
    """The Python factory for one of C++. `lambda _: native` is a recipe too."""
    return Weighted(recipe) if recipe(Lowering()).weighted else Unweighted(recipe)


def around(inner: SameKind, recipe: Callable[[Lowering, NativeFactory], NativeFactory]) -> SameKind:
    """A factory that is weighted if `inner` is. The recipe is also given `inner`, lowered."""
    whole: Any = from_recipe(lambda to: recipe(to, to.factory(inner, "the inner factory")))
    return cast(SameKind, whole)


def checked(factory: object, what: str) -> AggregationFactory:
    """`factory`, or a `TypeError` that names `what`."""
    if not isinstance(factory, AggregationFactory):
        raise TypeError(f"{what} must be an aggregation factory, got {type(factory).__name__}")
    return factory


def real(number: object, what: str) -> float:
    """A number of Python's or NumPy's, as a float."""
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        raise TypeError(f"{what} must be a number, got {type(number).__name__}")
    return float(number)


def integer(number: object, what: str, bits: int = 64) -> int:
    """An integer of Python's or NumPy's, which C++ takes in that many bits."""
    if isinstance(number, bool) or not isinstance(number, numbers.Integral):
        raise TypeError(f"{what} must be an integer, got {type(number).__name__}")
    if int(number).bit_length() >= bits:
        raise ValueError(f"{what} is out of range: {number}")
    return int(number)
