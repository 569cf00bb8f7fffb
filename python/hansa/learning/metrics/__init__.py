"""Metrics of a whole set, and how the clients' metrics reach the server."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from hansa.learning.metrics._aggregation import (
    FinalizeThenSampleFactory,
    SumThenFinalizeFactory,
    finalize_then_sample,
    sum_then_finalize,
)
from hansa.learning.metrics._finalizers import (
    FunctionalMetricFinalizersType,
    MetricFinalizersType,
    MetricsAggregatorType,
)
from hansa.learning.metrics._keras import (
    create_functional_metric_fns,
    create_keras_metric_finalizer,
)
from hansa.learning.metrics._pooled import BUILT_IN as _BUILT_IN
from hansa.learning.metrics._pooled import Pooled
from hansa.learning.metrics._secure import (
    SecureSumFactory,
    create_default_secure_sum_quantization_ranges,
    secure_sum_then_finalize,
)

if TYPE_CHECKING:
    from hansa.learning.metrics._counters import NumBatchesCounter, NumExamplesCounter

__all__ = [
    "FinalizeThenSampleFactory",
    "FunctionalMetricFinalizersType",
    "MetricFinalizersType",
    "MetricsAggregatorType",
    "NumBatchesCounter",
    "NumExamplesCounter",
    "Pooled",
    "SecureSumFactory",
    "SumThenFinalizeFactory",
    "create_default_secure_sum_quantization_ranges",
    "create_functional_metric_fns",
    "create_keras_metric_finalizer",
    "finalize_then_sample",
    "secure_sum_then_finalize",
    "sum_then_finalize",
]
__all__ += list(_BUILT_IN)


def __getattr__(name: str) -> Any:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    # These derive from Keras's classes, so they wait until they are asked for.
    if name in ("NumBatchesCounter", "NumExamplesCounter"):
        return getattr(importlib.import_module("hansa.learning.metrics._counters"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
