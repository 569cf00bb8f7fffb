"""Sums, means, and the robust rules that take a mean's place."""

from __future__ import annotations

from hansa import _core
from hansa.aggregators._factory import (
    Unweighted,
    UnweightedAggregationFactory,
    Weighted,
    WeightedAggregationFactory,
    integer,
    real,
)

_native = _core.aggregators


class SumFactory(Unweighted):
    """The sum, with no state and no measurements. An integer total that would wrap is an error."""

    def __init__(self) -> None:
        super().__init__(lambda _: _native.sum())


class MeanFactory(Weighted):
    """The weighted mean of floating-point values.

    Args:
        value_sum_factory: Adds up the values, each times its weight. By default the plain sum.
        weight_sum_factory: Adds up the weights.
        no_nan_division: Makes the mean zero, and not NaN, if the weights add up to zero.
    """

    def __init__(
        self,
        value_sum_factory: UnweightedAggregationFactory | None = None,
        weight_sum_factory: UnweightedAggregationFactory | None = None,
        no_nan_division: bool = False,
    ) -> None:
        super().__init__(
            lambda to: _native.mean(
                to.sum(value_sum_factory, "value_sum_factory"),
                to.sum(weight_sum_factory, "weight_sum_factory"),
                bool(no_nan_division),
            )
        )


class UnweightedMeanFactory(Unweighted):
    """The mean of floating-point values. With no clients it is NaN.

    Args:
        value_sum_factory: Adds up the values. By default the plain sum.
        count_sum_factory: Adds up an int32 one from each client.
    """

    def __init__(
        self,
        value_sum_factory: UnweightedAggregationFactory | None = None,
        count_sum_factory: UnweightedAggregationFactory | None = None,
    ) -> None:
        super().__init__(
            lambda to: _native.unweighted_mean(
                to.sum(value_sum_factory, "value_sum_factory"),
                to.count(count_sum_factory, "count_sum_factory"),
            )
        )


def as_weighted_aggregator(
    unweighted_aggregator: UnweightedAggregationFactory,
) -> WeightedAggregationFactory:
    """The same aggregator, which takes a weight and ignores it."""
    return Weighted(lambda to: _native.as_weighted(to.factory(unweighted_aggregator)))


def as_unweighted_aggregator(
    weighted_aggregator: WeightedAggregationFactory,
) -> UnweightedAggregationFactory:
    """The same aggregator, with the weight one for every client."""
    return Unweighted(lambda to: _native.without_weights(to.factory(weighted_aggregator)))


class MedianFactory(Weighted):
    """The median of each element. The server holds the whole cohort's values.

    As in the other robust rules, a client is left out if its weight is zero or its value is not
    finite, and weights are otherwise ignored. With too few clients the result is NaN.
    """

    def __init__(self) -> None:
        super().__init__(lambda _: _native.declared("median", {}))


class TrimmedMeanFactory(Weighted):
    """The mean of each element, without the lowest and the highest `fraction` of the clients.

    It is a robust rule, like `MedianFactory`.
    """

    def __init__(self, fraction: float = 0.2) -> None:
        super().__init__(
            lambda _: _native.declared("trimmed_mean", {"fraction": real(fraction, "fraction")})
        )


class KrumFactory(Weighted):
    """The mean of the `selected` values that lie closest to their neighbours.

    It withstands `byzantine` faulty clients among at least `2 * byzantine + 3`, and is a robust
    rule, like `MedianFactory`.
    """

    def __init__(self, byzantine: int, selected: int = 1) -> None:
        super().__init__(
            lambda _: _native.declared(
                "krum",
                {
                    "byzantine": integer(byzantine, "byzantine"),
                    "selected": integer(selected, "selected"),
                },
                checks_bounds=False,
            )
        )
