"""Limits on a client's norm, and the estimation of such limits."""

from __future__ import annotations

import math
from typing import Any

from hansa import _computation, _core
from hansa._errors import shows_users_line
from hansa.aggregators import _factory
from hansa.aggregators._factory import SameKind, UnweightedAggregationFactory, real
from hansa.aggregators._secure import SecureSumFactory
from hansa.templates import EstimationProcess

_native = _core.aggregators
_NORMS = {1.0: _native.Norm.L1, 2.0: _native.Norm.L2, math.inf: _native.Norm.MAXIMUM}


class PrivateQuantileEstimationProcess(EstimationProcess):
    """Tracks a quantile of one float32 per client. `no_noise` makes the usual kind.

    Args:
        quantile_estimator_query: A `QuantileEstimatorQuery` of TensorFlow Privacy, which is traced.
        record_aggregation_factory: Adds up the query's records. By default the plain sum.
    """

    @shows_users_line
    def __init__(
        self,
        quantile_estimator_query: Any,
        record_aggregation_factory: UnweightedAggregationFactory | None = None,
    ) -> None:
        from hansa.aggregators import _traced_objects

        super().__init__(
            *_traced_objects.quantile_process(quantile_estimator_query, record_aggregation_factory)
        )

    @classmethod
    @shows_users_line
    def no_noise(
        cls,
        initial_estimate: float,
        target_quantile: float,
        learning_rate: float,
        multiplier: float = 1.0,
        increment: float = 0.0,
        secure_estimation: bool = False,
    ) -> PrivateQuantileEstimationProcess:
        """An estimate that moves geometrically, with no privacy.

        Args:
            initial_estimate: It is positive.
            target_quantile: From 0 to 1.
            learning_rate: In one round the estimate changes by a factor of at most its exponential.
            multiplier: The process reports `multiplier * estimate + increment`.
            increment: See `multiplier`.
            secure_estimation: Whether the clients at or below the estimate are counted securely.
        """
        lowering = _factory.Lowering()
        parts = _native.quantile_estimation(
            real(initial_estimate, "initial_estimate"),
            real(target_quantile, "target_quantile"),
            real(learning_rate, "learning_rate"),
            real(multiplier, "multiplier"),
            real(increment, "increment"),
            lowering.sum(SecureSumFactory(1.0) if secure_estimation else None, "the count"),
        )
        initialize, step, report = map(_computation.wrap_built, parts)
        process = cls.__new__(cls)
        EstimationProcess.__init__(process, initialize, step, report)
        return process


@shows_users_line
def clipping_factory(
    clipping_norm: float | EstimationProcess,
    inner_agg_factory: SameKind,
    clipped_count_sum_factory: UnweightedAggregationFactory | None = None,
) -> SameKind:
    """Scales each client's value down to an L2 norm, and then aggregates it.

    A value whose norm is not finite becomes zeros, and counts as clipped. Around a private
    aggregator, the norm must be a number, and the count is not measured.

    Args:
        clipping_norm: A number, or a process that reports one and is given the clients' norms.
        inner_agg_factory: Takes the clipped values. The new factory is weighted if this one is.
        clipped_count_sum_factory: Counts the clipped clients. By default the plain sum.
    """
    return _factory.around(
        inner_agg_factory,
        lambda to, inner: _native.clipping(
            to.bound(clipping_norm, "clipping_norm"),
            inner,
            to.count(clipped_count_sum_factory, "clipped_count_sum_factory"),
        ),
    )


@shows_users_line
def zeroing_factory(
    zeroing_norm: float | EstimationProcess,
    inner_agg_factory: SameKind,
    norm_order: float = math.inf,
    zeroed_count_sum_factory: UnweightedAggregationFactory | None = None,
) -> SameKind:
    """Replaces a value with zeros if its norm is too large or not finite, and then aggregates it.

    Around a private aggregator, the norm must be a number, and the count is not measured.

    Args:
        zeroing_norm: A number, or a process that reports one and is given the clients' norms.
        inner_agg_factory: Takes the values. The new factory is weighted if this one is.
        norm_order: 1, 2 or infinity.
        zeroed_count_sum_factory: Counts the zeroed clients. By default the plain sum.
    """
    norm = _NORMS.get(real(norm_order, "norm_order"))
    if norm is None:
        raise ValueError(f"norm_order must be 1, 2 or infinity, got {norm_order}")
    return _factory.around(
        inner_agg_factory,
        lambda to, inner: _native.zeroing(
            to.bound(zeroing_norm, "zeroing_norm"),
            inner,
            norm,
            to.count(zeroed_count_sum_factory, "zeroed_count_sum_factory"),
        ),
    )
