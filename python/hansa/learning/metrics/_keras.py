"""Keras's metrics as pure functions."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hansa.learning._keras_objects import is_keras, stateless, update_metric


def make_metric(metric: Any) -> Any:
    """A Keras metric, from one or from a function that makes one."""
    made = metric() if callable(metric) and not is_keras(metric, "metrics.Metric") else metric
    if not is_keras(made, "metrics.Metric"):
        raise TypeError(f"expected a Keras metric or a function that makes one, got {made!r}")
    return made


def _result(metric: Any, values: Sequence[Any]) -> Any:
    if len(values) != len(metric.variables):
        raise ValueError(
            f"the metric '{metric.name}' has {len(metric.variables)} variables, "
            f"but is given {len(values)} values"
        )
    with stateless(metric, metric.variables, values):
        result = metric.result()
    if not is_keras(metric, "metrics.Mean") and not is_keras(metric, "metrics.AUC"):
        return result
    import tensorflow as tf

    # Keras gives 0 for these before any example, when all their variables are zeros.
    is_empty = tf.reduce_all([tf.reduce_all(tf.equal(value, 0)) for value in values])
    return tf.nest.map_structure(
        lambda x: tf.where(is_empty, tf.cast(math.nan, x.dtype), x) if x.dtype.is_floating else x,
        result,
    )


def create_keras_metric_finalizer(metric: Any) -> Callable[[Sequence[Any]], Any]:
    """The function from the values of a Keras metric's variables to its result.

    `metric` is a metric or a function that makes one. Its variables are left as they are.
    """
    made = make_metric(metric)
    return lambda unfinalized_metric_values: _result(made, unfinalized_metric_values)


def create_functional_metric_fns(
    metrics_constructor: Callable[[], Any] | Mapping[str, Callable[[], Any]],
) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """The `metrics_fns` of a `FunctionalModel`, for Keras metrics.

    `metrics_constructor` makes a metric or a mapping of them, or is a mapping of functions that
    each make one.
    """
    import tensorflow as tf

    if isinstance(metrics_constructor, Mapping):
        metrics = collections.OrderedDict((n, make()) for n, make in metrics_constructor.items())
    elif callable(metrics_constructor):
        metrics = metrics_constructor()
    else:
        raise TypeError(f"expected a function that makes metrics, got {metrics_constructor!r}")
    metrics = tf.nest.map_structure(make_metric, metrics)

    def each(fn: Callable[..., Any], *states: Any) -> Any:
        return tf.__internal__.nest.map_structure_up_to(
            metrics, fn, metrics, *states, check_types=False
        )

    first = each(lambda metric: tuple(variable.numpy() for variable in metric.variables))

    def initialize() -> Any:
        return tf.nest.map_structure(tf.constant, first)

    def update(state: Any, labels: Any, batch_output: Any, sample_weight: Any = None) -> Any:
        # As in TFF, the weights are for the loss alone.
        del sample_weight

        def update_one(metric: Any, values: Sequence[Any]) -> tuple[Any, ...]:
            with stateless(metric, metric.variables, values) as latest:
                update_metric(metric, labels, batch_output.predictions)
                return tuple(latest())

        return each(update_one, state)

    return initialize, update, lambda state: each(_result, state)
