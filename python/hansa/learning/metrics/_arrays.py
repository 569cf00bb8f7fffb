"""Pooled metrics on a model of Hansa's own layers."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import _core, _native_types
from hansa._types import TensorType
from hansa.arrays._array import traced
from hansa.learning import _nest
from hansa.learning._tracing import trace
from hansa.learning.metrics._pooled import (
    REMEDY,
    ClassificationMetric,
    Metric,
    Pooled,
    sharing_totals,
)


def _check_sums(name: str, metric: Pooled, outputs: TensorType, labels: TensorType) -> None:
    """Compares the totals of a made-up batch with those of its parts."""
    x_shape, y_shape = (
        [12, *(size or 0 for size in (spec.shape or ())[1:])] for spec in (outputs, labels)
    )
    random = np.random.default_rng(0)
    x = random.normal(size=x_shape).astype(outputs.dtype)
    y = random.integers(2, size=y_shape).astype(labels.dtype)
    parts = (slice(None), slice(5), slice(5, None))
    with np.errstate(all="ignore"):
        totals = [_nest.flatten(metric.totals(x[part], y[part])) for part in parts]
    for index, (whole, *each) in enumerate(zip(*totals, strict=True)):
        if np.shape(each[0]) != np.shape(whole) or not np.allclose(
            whole, sum(each), 1e-4, 1e-6, True
        ):
            raise ValueError(
                f"total number {index + 1} of the metric '{name}' is not a sum over the batch's "
                "examples, so it cannot be added up; give sums and counts, and divide in the final "
                "step"
            )


def _own(
    name: str, metric: Pooled, outputs: TensorType, labels: TensorType
) -> _core.metrics.PooledMetrics:
    def totals(*batch: Any) -> Any:
        return _nest.map_leaves(lambda x: traced(x).astype(np.float64), metric.totals(*batch))

    _check_sums(name, metric, outputs, labels)
    count = trace(totals, outputs, labels, on_arrays=True)
    final = trace(
        lambda sums: collections.OrderedDict([(name, metric.final(sums))]),
        count.type_signature.result,
        on_arrays=True,
    )
    return _core.metrics.traced_metrics(count._native, final._native)


def with_metrics(
    model: _core.learning.Model, metrics: Mapping[str, Metric], classifies: bool
) -> _core.learning.Model:
    """`model`, which also reports `metrics`."""
    if not metrics:
        return model
    outputs, labels = map(_native_types.from_native, _core.metrics.outputs_and_labels(model))
    assert isinstance(outputs, TensorType) and isinstance(labels, TensorType)
    groups = sharing_totals(metrics)
    for name, metric in metrics.items():
        if isinstance(metric, Pooled):
            model = _core.metrics.with_metrics(model, _own(name, metric, outputs, labels))
        elif not isinstance(metric, ClassificationMetric):
            raise TypeError(f"sequential_model takes no plain function such as '{name}'; {REMEDY}")
        elif not classifies:
            raise ValueError(f"'{name}' is for a classifier, but the loss makes this a regression")
        elif metric.reading.inputs:
            raise ValueError(f"'{name}' has inputs, which only from_torch_module takes")
        elif name in groups:
            native = metric.reading.native(list(groups[name].values()), outputs, labels)
            renamed = _core.metrics.renamed(native, list(groups[name]))
            model = _core.metrics.with_metrics(model, renamed)
    return model
