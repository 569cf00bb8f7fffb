"""The aggregators of experiment files, by their names there."""

from __future__ import annotations

from typing import Any

from hansa import _core
from hansa._errors import shows_users_line
from hansa.aggregators import _factory
from hansa.aggregators._factory import AggregationFactory


@shows_users_line
def build_aggregator(
    kind: str, *, inner: AggregationFactory | None = None, **parameters: Any
) -> AggregationFactory:
    """The aggregator that `train.aggregator` calls `kind`, with the same parameters and defaults.

    A kind that wraps another takes any factory as `inner`. The result is weighted, unless `inner`
    is not.
    """

    def recipe(to: _factory.Lowering) -> _factory.NativeFactory:
        lowered = None if inner is None else to.factory(inner, "inner")
        return _core.aggregators.declared(kind, parameters, lowered)

    return _factory.from_recipe(recipe)
