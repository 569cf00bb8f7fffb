"""The part of a `VariableModel` that keeps Keras metrics and running sums."""

from __future__ import annotations

import abc
import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from hansa.learning._keras_objects import tf_variables, update_metric
from hansa.learning._masked_losses import Term, mean_of, totals_of
from hansa.learning.metrics._keras import create_keras_metric_finalizer
from hansa.learning.models._variable import BatchOutput, VariableModel


class MeasuredModel(VariableModel):
    """`metrics` has Keras metrics, each after its name.

    `sums` gives the dtypes of further metrics: one for a count, and two for a mean. `loss` gains
    two more for each of its `masked_terms`.
    """

    # The label that the loss leaves out.
    _ignored_label: int | None = None

    def __init__(
        self, metrics: Sequence[tuple[str, Any]], sums: dict[str, list[Any]], masked_terms: int = 0
    ) -> None:
        names = [*(name for name, _ in metrics), *sums]
        if len(set(names)) < len(names):
            raise ValueError(f"the metrics must have different names, but they are {names}")
        self._metrics = dict(metrics)
        self._masked_terms = masked_terms
        sums = {**sums, "loss": sums["loss"] * (1 + masked_terms)}
        self._sums = {
            name: [tf.Variable(0, dtype=dtype, trainable=False) for dtype in dtypes]
            for name, dtypes in sums.items()
        }
        # As functions, these keep their effects in order in any graph.
        self._forward_function = tf.function(self.forward)
        self._reset_function = tf.function(self._reset)
        self._report_function = tf.function(self._report)

    @abc.abstractmethod
    def forward(self, batch: Any, training: bool) -> BatchOutput:
        """`forward_pass`, for a caller that is in a `tf.function` already."""

    def _compare(self, labels: Any, predictions: Any) -> None:
        for metric in self._metrics.values():
            update_metric(metric, labels, predictions)

    def _count(self, means: Mapping[str, Any], examples: Any, masked: Sequence[Term]) -> None:
        size = tf.cast(examples, tf.float32)
        terms = {"num_examples": [tf.cast(examples, tf.int64)], "num_batches": [1]}
        for name, mean in means.items():
            room = self._masked_terms if name == "loss" else 0
            terms[name] = totals_of(tf.reduce_mean(tf.cast(mean, tf.float32)), size, masked, room)
        for name, variables in self._sums.items():
            for index, term in enumerate(terms.get(name, ())):
                variables[index].assign_add(term)

    def metric_variables(self) -> collections.OrderedDict[str, list[Any]]:
        """The variables behind `report_local_unfinalized_metrics`, in its structure."""
        kept = collections.OrderedDict(
            (name, tf_variables(m.variables)) for name, m in self._metrics.items()
        )
        kept.update(self._sums)
        return kept

    @property
    def local_variables(self) -> list[Any]:
        return [variable for group in self.metric_variables().values() for variable in group]

    def get_metrics(self) -> list[Any]:
        """The Keras metrics."""
        return list(self._metrics.values())

    def forward_pass(self, batch_input: Any, training: bool = True) -> BatchOutput:
        output: BatchOutput = self._forward_function(batch_input, training)
        return output

    def report_local_unfinalized_metrics(self) -> Any:
        return self._report_function()

    def metric_finalizers(self) -> collections.OrderedDict[str, Callable[[Any], Any]]:
        finalizers = [(name, create_keras_metric_finalizer(m)) for name, m in self._metrics.items()]
        return collections.OrderedDict([*finalizers, *((name, _quotient) for name in self._sums)])

    def reset_metrics(self) -> None:
        self._reset_function()

    def _report(self) -> Any:
        return tf.nest.map_structure(tf.convert_to_tensor, self.metric_variables())

    def _reset(self) -> None:
        for metric in self._metrics.values():
            metric.reset_state()
        for variable in tf.nest.flatten(self._sums):
            variable.assign(tf.zeros_like(variable))


def _quotient(sums: Sequence[Any]) -> Any:
    return sums[0] if len(sums) == 1 else mean_of(sums)
