"""The aggregator of the run for which an algorithm is being traced."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

from hansa import _core
from hansa.aggregators._factory import (
    NativeFactory,
    Unweighted,
    UnweightedAggregationFactory,
    Weighted,
    WeightedAggregationFactory,
)
from hansa.templates import AggregationProcess


class RunAggregator(WeightedAggregationFactory, UnweightedAggregationFactory):
    """The mean that a run asks for, with or without weights. A private one ignores them."""

    def __init__(self, native: NativeFactory) -> None:
        self._native = native
        self.is_used = False

    def create(self, value_type: Any, weight_type: Any = None) -> AggregationProcess:
        self.is_used = True
        native, convert = self._native, _core.aggregators
        if weight_type is None:
            plain = convert.without_weights(native) if native.weighted else native
            return Unweighted(lambda _: plain).create(value_type)
        weighted = native if native.weighted else convert.as_weighted(native)
        return Weighted(lambda _: weighted).create(value_type, weight_type)


_default: contextvars.ContextVar[RunAggregator | None] = contextvars.ContextVar(
    "aggregator", default=None
)


def default() -> RunAggregator | None:
    """What a builder takes in place of its usual mean."""
    return _default.get()


@contextlib.contextmanager
def as_default(aggregator: RunAggregator | None) -> Iterator[None]:
    """Makes it the builders' default."""
    token = _default.set(aggregator)
    try:
        yield
    finally:
        _default.reset(token)
