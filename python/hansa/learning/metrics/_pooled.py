"""Metrics of a whole set that are no means: totals that add up, and then a final step."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from hansa import _core
from hansa._types import Type


@dataclasses.dataclass(frozen=True)
class Pooled:
    """A metric of your own that is not a mean over examples.

    Both functions work on tensors for `from_torch_module`, on JAX's arrays for `from_jax`, and on
    NumPy's functions for `sequential_model`.

    Attributes:
        totals: From a batch's `(output, y)` to a tensor, or a tuple or dict of them. Each is a sum
            over the batch's examples, so that those of all batches and clients can be added.
        final: From the added totals, in the same structure and as float64, to the metric.
    """

    totals: Callable[[Any, Any], Any]
    final: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.totals) or not callable(self.final):
            raise TypeError("Pooled takes two functions: totals(output, y), and final(totals)")


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a classifier's outputs and labels are read, where that is not found out."""

    threshold: float | None = None
    from_logits: bool | None = None
    ignore_index: int | None = None
    class_axis: int | None = None
    average: str = "macro"
    inputs: Callable[[Any, Any], tuple[Any, Any]] | None = None

    def native(
        self, kinds: Sequence[str], outputs: Type, labels: Type
    ) -> _core.metrics.PooledMetrics:
        """The metrics of those kinds, which share their totals."""
        return _core.metrics.classification_metrics(
            list(kinds),
            outputs._native,
            labels._native,
            probabilities=None if self.from_logits is None else not self.from_logits,
            threshold=self.threshold,
            ignored=self.ignore_index,
            class_axis=self.class_axis,
            micro=self.average == "micro",
        )


@dataclasses.dataclass(frozen=True)
class ClassificationMetric:
    """A built-in metric of a classifier. Use it as it is, or call it to set its options."""

    kind: str
    reading: Reading = Reading()

    def __call__(
        self,
        *,
        threshold: float | None = None,
        from_logits: bool | None = None,
        ignore_index: int | None = None,
        class_axis: int | None = None,
        average: str = "macro",
        inputs: Callable[[Any, Any], tuple[Any, Any]] | None = None,
    ) -> ClassificationMetric:
        """The same metric, with options.

        Args:
            threshold: A probability above it predicts a positive. By default, 0.5.
            from_logits: Whether the outputs are logits. By default they are, unless a sigmoid or a
                softmax made them, or the loss takes them as probabilities.
            ignore_index: A label that counts for nothing, as negative ones do. By default, the
                loss's.
            class_axis: The axis of the outputs that has the classes.
            average: "macro" is the mean of each class's value, and "micro" pools the classes.
            inputs: For PyTorch: from `(output, y)` to the two tensors of scores and labels.
        """
        if average not in ("macro", "micro"):
            raise ValueError(f'average must be "macro" or "micro", got {average!r}')
        reading = Reading(threshold, from_logits, ignore_index, class_axis, average, inputs)
        return ClassificationMetric(self.kind, reading)


BUILT_IN = {
    name: ClassificationMetric(name) for name in _core.metrics.classification_metric_names()
}

Metric: TypeAlias = ClassificationMetric | Pooled | Callable[[Any, Any], Any]
Metrics: TypeAlias = Iterable[Metric | str] | Mapping[str, Metric | str]

REMEDY = (
    "use hansa.learning.metrics.Pooled(totals, final), where totals(output, y) gives sums over a "
    "batch's examples and final(totals) gives the value; or name a built-in one: "
    + ", ".join(BUILT_IN)
)


def _checked(metric: Any) -> Metric:
    if isinstance(metric, str):
        _core.metrics.check_name(metric)
        return ClassificationMetric(metric)
    if not isinstance(metric, Pooled) and not callable(metric):
        raise TypeError(
            f"a metric must be a function of (output, y), a name or a Pooled, got {metric!r}"
        )
    checked: Metric = metric
    return checked


def _name_of(metric: Metric) -> str:
    if isinstance(metric, ClassificationMetric):
        return metric.kind
    return "" if isinstance(metric, Pooled) else getattr(metric, "__name__", type(metric).__name__)


def named(metrics: Metrics, taken: Sequence[str]) -> dict[str, Metric]:
    """The argument `metrics` of a model that reports `taken` by itself."""
    if isinstance(metrics, Mapping):
        pairs = [(name, _checked(metric)) for name, metric in metrics.items()]
    elif isinstance(metrics, Iterable) and not isinstance(metrics, str):
        pairs = [(_name_of(metric), metric) for metric in map(_checked, metrics)]
    else:
        raise TypeError(f"metrics must be a list or a dict, got {metrics!r}")
    if any(not isinstance(name, str) or name in ("", "<lambda>") for name, _ in pairs):
        raise ValueError('a metric needs a name; give them as {"accuracy": function}')
    names = [*taken, *(name for name, _ in pairs)]
    if len(set(names)) < len(names):
        raise ValueError(f"the metrics must have different names, but they are {names}")
    return dict(pairs)


def sharing_totals(metrics: Mapping[str, Metric]) -> dict[str, dict[str, str]]:
    """The built-in metrics' kinds by name, in groups of one reading, each under its first."""
    groups: dict[Reading, dict[str, str]] = {}
    for name, metric in metrics.items():
        if isinstance(metric, ClassificationMetric):
            groups.setdefault(metric.reading, {})[name] = metric.kind
    return {next(iter(kinds)): kinds for kinds in groups.values()}
