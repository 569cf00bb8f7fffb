"""Sums of the clients' metrics, and samples of them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from hansa import _core, _traced, aggregators
from hansa._errors import shows_users_line
from hansa._intrinsics import (
    federated_eval,
    federated_map,
    federated_sum,
    federated_value,
    federated_zip,
)
from hansa._placements import SERVER
from hansa._traced import federated_computation, to_value
from hansa._types import Type, to_type, type_at_clients, type_at_server
from hansa.aggregators import UnweightedAggregationFactory
from hansa.learning import _nest
from hansa.learning._tracing import trace
from hansa.learning.metrics._finalizers import Finalizers, check_finalizers, finalizer_computation
from hansa.templates import AggregationProcess, MeasuredProcessOutput

# A rejected client's totals are zeros, which are nothing only to a sum. Any other aggregator has
# under this name a function that also takes the clients' `rejected`.
OF_ACCEPTED = "_of_accepted"


def sum_then_finalize(
    metric_finalizers: Finalizers, local_unfinalized_metrics_type: Type | None = None
) -> Any:
    """The computation that sums the clients' unfinalized metrics, and finalizes the sums.

    It is polymorphic, so the type is not needed.
    """
    check_finalizers(metric_finalizers)

    def aggregate(unfinalized: Any) -> Any:
        finalize = finalizer_computation(metric_finalizers, unfinalized.type_signature.member)
        return federated_map(finalize, federated_sum(unfinalized))

    return federated_computation(aggregate)


def finalize_then_sample(
    metric_finalizers: Finalizers,
    local_unfinalized_metrics_type: Type | None = None,
    sample_size: int = 100,
) -> Any:
    """The computation that gives the metrics of each of at most `sample_size` random clients.

    A training builder leaves out the clients that it has rejected.
    """
    check_finalizers(metric_finalizers)
    _check_size(sample_size)

    def of_accepted(unfinalized: Any, rejected: Any) -> Any:
        finalize = finalizer_computation(metric_finalizers, unfinalized.type_signature.member)
        own = federated_map(finalize, unfinalized)
        left_out = None if rejected is None else rejected._native
        sample = _core.aggregators.federated_sample(own._native, sample_size, left_out)
        return _traced.wrap(sample, own.type_signature)

    computation = federated_computation(lambda unfinalized: of_accepted(unfinalized, None))
    vars(computation)[OF_ACCEPTED] = of_accepted
    return computation


def _check_size(sample_size: int) -> None:
    if operator.index(sample_size) <= 0:
        raise ValueError(f"sample_size must be at least 1, got {sample_size}")


def _at_server(value: Any, spec: Type) -> Any:
    return federated_value(to_value(value, spec), SERVER)


class SumThenFinalizeFactory(UnweightedAggregationFactory):
    """Its process's result is a pair: the metrics of this round, and those of all rounds so far.

    Args:
        metric_finalizers: A function for each metric, or one for all.
        initial_unfinalized_metrics: Where the sums over all rounds start. By default, at zero.
        inner_summation_factory: Sums over the clients. Its measurements are passed on.
    """

    def __init__(
        self,
        metric_finalizers: Finalizers,
        initial_unfinalized_metrics: Any = None,
        inner_summation_factory: UnweightedAggregationFactory | None = None,
    ) -> None:
        check_finalizers(metric_finalizers)
        self._finalizers = metric_finalizers
        self._first = initial_unfinalized_metrics
        self._inner = inner_summation_factory or aggregators.SumFactory()
        if not isinstance(self._inner, UnweightedAggregationFactory):
            raise TypeError("inner_summation_factory must be an UnweightedAggregationFactory")

    @shows_users_line
    def create(self, local_unfinalized_metrics_type: Any) -> AggregationProcess:
        spec = to_type(local_unfinalized_metrics_type)
        finalize = finalizer_computation(self._finalizers, spec)
        inner = self._inner.create(spec)
        first = self._first
        if first is None:
            first = _nest.map_leaves(lambda leaf: np.zeros(leaf.shape, leaf.dtype), spec)
        initialize = federated_computation(
            lambda: federated_zip((inner.initialize(), _at_server(first, spec)))
        )

        def step(state: Any, unfinalized_metrics: Any) -> MeasuredProcessOutput:
            summed = inner.next(state[0], unfinalized_metrics)
            overall = state[1] + summed.result
            both = tuple(federated_map(finalize, sums) for sums in (summed.result, overall))
            return MeasuredProcessOutput(
                federated_zip((summed.state, overall)),
                federated_zip(both),
                summed.measurements,
            )

        types = initialize.type_signature.result, type_at_clients(spec)
        return AggregationProcess(initialize, federated_computation(step, *types))


class FinalizeThenSampleFactory(UnweightedAggregationFactory):
    """Its process's result is a pair of samples of clients' own metrics: this round's, and all's.

    A client that takes part in several rounds may be in the second more than once.
    """

    def __init__(self, sample_size: int = 100) -> None:
        _check_size(sample_size)
        self._size = sample_size

    @shows_users_line
    def create(  # type: ignore[override]
        self, metric_finalizers: Finalizers, local_unfinalized_metrics_type: Any
    ) -> AggregationProcess:
        """Takes the finalizers too, unlike other factories."""
        import tensorflow as tf

        check_finalizers(metric_finalizers)
        spec = to_type(local_unfinalized_metrics_type)
        finalize = finalizer_computation(metric_finalizers, spec)
        factory = aggregators.UnweightedReservoirSamplingFactory(self._size, True)
        sampling = factory.create(finalize.type_signature.result)
        output_type: Any = sampling.next.type_signature.result
        reservoir = output_type.result.member

        def empty(leaf: Any) -> Any:
            zeros = tf.zeros([size or 0 for size in leaf.shape], leaf.dtype)
            return tf.compat.v1.placeholder_with_default(zeros, leaf.shape)

        def merge(old: Any, new: Any) -> Any:
            draws = tf.concat([old["random_values"], new["random_values"]], 0)
            best = tf.math.top_k(draws, tf.minimum(self._size, tf.size(draws)))
            samples = _nest.map_leaves(
                lambda *parts: tf.gather(tf.concat(parts, 0), best.indices),
                old["samples"],
                new["samples"],
            )
            return type(new)({**new, "random_values": best.values, "samples": samples})

        first = trace(lambda: _nest.map_leaves(empty, reservoir))
        merged = trace(merge, reservoir, reservoir)

        def step(state: Any, unfinalized_metrics: Any) -> MeasuredProcessOutput:
            own = federated_map(finalize, unfinalized_metrics)
            now = sampling.next(sampling.initialize(), own)
            overall = federated_map(merged, (state, now.result))
            both = federated_zip((now.result["samples"], overall["samples"]))
            return MeasuredProcessOutput(overall, both, now.measurements)

        types = type_at_server(reservoir), type_at_clients(spec)
        return AggregationProcess(
            federated_computation(lambda: federated_eval(first, SERVER)),
            federated_computation(step, *types),
        )
