"""From the sums that clients report to metrics."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

from hansa import _computation
from hansa._computation import ConcreteComputation
from hansa._types import StructType, Type
from hansa.learning._tracing import trace

MetricFinalizersType: TypeAlias = Mapping[str, Callable[[Any], Any]]
FunctionalMetricFinalizersType: TypeAlias = Callable[[Any], Any]
Finalizers: TypeAlias = MetricFinalizersType | FunctionalMetricFinalizersType


class MetricsAggregatorType(Protocol):
    """Makes the computation from the clients' unfinalized metrics to the server's metrics."""

    def __call__(
        self, metric_finalizers: Finalizers, local_unfinalized_metrics_type: Type | None = None
    ) -> Any: ...


def check_finalizers(finalizers: object) -> None:
    """Raises a `TypeError` unless it is one function, or a function for each name."""
    if callable(finalizers):
        return
    if not isinstance(finalizers, Mapping) or not all(
        isinstance(name, str) and callable(fn) for name, fn in finalizers.items()
    ):
        raise TypeError(
            f"metric_finalizers must be a function, or map names to functions; got {finalizers!r}"
        )


def check_metrics_type(unfinalized: object) -> StructType:
    """Raises a `TypeError` unless it is a struct type with a name for each field."""
    if not isinstance(unfinalized, StructType) or not all(unfinalized._names):
        raise TypeError(f"unfinalized metrics must be a struct with names, got {unfinalized}")
    return unfinalized


def finalize(finalizers: Finalizers, unfinalized: Any) -> Any:
    """Applies the finalizers, inside a local computation."""
    if callable(finalizers):
        return finalizers(unfinalized)
    if set(finalizers) != set(unfinalized):
        raise ValueError(
            f"there are finalizers for {list(finalizers)}, but the metrics are {list(unfinalized)}"
        )
    return collections.OrderedDict((name, fn(unfinalized[name])) for name, fn in finalizers.items())


def finalizer_computation(finalizers: Finalizers, unfinalized: Type) -> ConcreteComputation:
    """`finalize` for metrics of that type."""
    check_metrics_type(unfinalized)
    if isinstance(finalizers, _computation.ConcreteComputation):
        return finalizers
    return trace(lambda values: finalize(finalizers, values), unfinalized)
