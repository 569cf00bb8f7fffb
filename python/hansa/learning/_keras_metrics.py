"""The metrics of a Keras model, in any form that `Model.compile` takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from hansa.learning._keras_objects import (
    accepts,
    is_keras,
    is_keras_2,
    library_of,
    name_of,
    update_metric,
)
from hansa.learning._keras_outputs import for_each_output, labels_of_outputs, named_outputs
from hansa.learning._tracing import keeps_python

# The names that stand for one of three functions, by the shapes of an output and its labels.
_BY_SHAPE = {
    "accuracy": "accuracy",
    "acc": "accuracy",
    "crossentropy": "crossentropy",
    "ce": "crossentropy",
}


def is_counter(metric: Any) -> bool:
    """Whether it is one of Hansa's, which describe the batch and not an output."""
    return any(kind.__module__.startswith("hansa.") for kind in type(metric).__mro__)


def made_metrics(metrics: Any, what: str) -> Any:
    """The list or mapping `metrics`, in which each function of no arguments has made its metric."""

    def made(metric: Any) -> Any:
        if metric is None or isinstance(metric, str) or is_keras(metric, "metrics.Metric"):
            return metric
        if not callable(metric):
            raise TypeError(f"expected a Keras metric, its name or a function, got {metric!r}")
        if not accepts(metric):
            return metric
        found = metric()
        if not is_keras(found, "metrics.Metric"):
            raise TypeError(f"expected a Keras metric or a function that makes one, got {found!r}")
        return found

    if not isinstance(metrics, (list, tuple, Mapping, type(None))):
        raise TypeError(f"{what} must be a list or a mapping, got {type(metrics).__name__}")
    return tf.nest.map_structure(made, metrics or [])


def _function_for(library: Any, kind: str, labels: Any, output: Any) -> Any:
    form = "categorical"
    if output.shape.rank < 2 or output.shape[-1] == 1:
        form = "binary"
    elif labels.shape.rank < output.shape.rank or labels.shape[-1] == 1:
        form = "sparse_categorical"
    return getattr(library.metrics, f"{form}_{kind}")


class OutputMetric(NamedTuple):
    """A metric, with the name under which it is reported and the place of its output."""

    name: str
    metric: Any
    output: int
    is_weighted: bool


class OutputMetrics:
    """Shares the results of `made_metrics` out among the outputs.

    Of a plain list, Keras 2 gives each of several outputs a copy of every metric, and Keras 3 takes
    one for each. `compared` is a batch's labels and outputs, or `None` unless `need_outputs`.
    """

    def __init__(self, model: Any, metrics: Any, weighted: Any, compared: Any) -> None:
        self._model = model
        self._compared = compared
        self._names = list(getattr(model, "output_names", None) or ["output_1"])
        if compared is not None:
            self._names = [name for name, _ in named_outputs(model, compared[1])]
        self.all: list[OutputMetric] = []
        for given, is_weighted in ((metrics, False), (weighted, True)):
            if len(self._names) > 1 and not isinstance(given, Mapping):
                self.all += [OutputMetric(x.name, x, 0, False) for x in given if is_counter(x)]
                given = [x for x in given if not is_counter(x)]
            for index, own in enumerate(self._shares(given)):
                for metric in tf.nest.flatten(own):
                    if metric is not None:
                        self._add(self._metric_object(metric, index), index, is_weighted)
        if len({id(x.metric) for x in self.all}) < len(self.all):
            raise ValueError(
                "a metric is given twice, and would count twice; make one for each use"
            )

    @staticmethod
    def need_outputs(model: Any, given: Any) -> bool:
        """Whether sharing out the metrics in `given` takes more than the model's attributes."""
        compare = [x for x in tf.nest.flatten(given) if not is_counter(x)]
        is_single = len(getattr(model, "output_names", None) or []) == 1
        return bool(compare) and (not is_single or any(isinstance(x, str) for x in compare))

    def _shares(self, given: Any) -> Sequence[Any]:
        names = self._names
        if isinstance(given, Mapping):
            if not set(given) <= set(names):
                raise ValueError(
                    f"the model has the outputs {names}, but the metrics are for {list(given)}"
                )
            return [given.get(name) for name in names]
        if len(names) == 1 or not given:
            return [given]
        if is_keras_2(self._model) and not any(map(tf.nest.is_nested, given)):
            return [list(map(_copy, given)) for _ in names]
        if len(given) != len(names):
            who = (
                "a list of lists needs one"
                if is_keras_2(self._model)
                else "Keras 3 needs one metric"
            )
            raise ValueError(
                f"the model has the outputs {names}, so {who} for each, not {len(given)}; or give "
                "a mapping by their names"
            )
        return list(given)

    def _metric_object(self, metric: Any, index: int) -> Any:
        library, found = library_of(self._model), metric
        if isinstance(metric, str) and metric.lower() in _BY_SHAPE:
            labels, output, _ = self.arguments(index, self._compared[0], self._compared[1], None)
            found = _function_for(library, _BY_SHAPE[metric.lower()], labels, output)
        elif isinstance(metric, str):
            found = library.metrics.get(metric)
            if is_keras(found, "metrics.Metric") and not is_keras_2(found):
                found.name = metric
        if is_keras(found, "metrics.Metric"):
            return found
        return library.metrics.MeanMetricWrapper(found, name=name_of(metric))

    def _add(self, metric: Any, index: int, is_weighted: bool) -> None:
        prefix = f"{self._names[index]}_" if len(self._names) > 1 else ""
        name = prefix + metric.name
        if is_weighted and any(name == other.name for other in self.all):
            name = f"{prefix}weighted_{metric.name}"
        self.all.append(OutputMetric(name, metric, index, is_weighted))

    @keeps_python
    def arguments(self, index: int, labels: Any, outputs: Any, weights: Any) -> tuple[Any, ...]:
        """The labels, the output and the sample weights at that place."""
        model, named = self._model, named_outputs(self._model, outputs)
        needed = [at == index for at in range(len(named))]
        each = for_each_output(model, outputs, weights, "sample weights", repeat=True)
        return (
            labels_of_outputs(model, outputs, labels, needed)[index],
            named[index][1],
            each[index],
        )

    def update(self, labels: Any, outputs: Any, weights: Any) -> None:
        """Counts a batch in."""
        for _, metric, index, is_weighted in self.all:
            if is_counter(metric):
                metric.update_state(labels, outputs)
            else:
                given = self.arguments(index, labels, outputs, weights if is_weighted else None)
                update_metric(metric, *given)


def _copy(metric: Any) -> Any:
    if not is_keras(metric, "metrics.Metric"):
        return metric
    return type(metric).from_config(metric.get_config())
