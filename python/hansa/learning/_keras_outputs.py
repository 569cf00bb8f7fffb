"""How `Model.fit` gives each of a model's outputs its labels, its loss and its metrics."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from hansa.learning._keras_objects import (
    as_keras_2_compares,
    is_keras,
    is_keras_2,
    mask_of,
    update_metric,
)
from hansa.learning._masked_losses import Term, counted_positions, note
from hansa.learning._tracing import keeps_python


@keeps_python
def _keys(outputs: Mapping[str, Any], model: Any) -> list[str]:
    keeps_order = isinstance(outputs, collections.OrderedDict) and not is_keras_2(model)
    return list(outputs) if keeps_order else sorted(outputs)


@keeps_python
def named_outputs(model: Any, outputs: Any) -> list[tuple[str, Any]]:
    """In the order in which Keras gives them the losses of a list."""

    def flat(path: tuple[str, ...], part: Any) -> list[tuple[str, Any]]:
        if isinstance(part, Mapping):
            return [x for key in _keys(part, model) for x in flat((*path, key), part[key])]
        if isinstance(part, (list, tuple)):
            path = path or ("output",)
            return [x for at, inner in enumerate(part) for x in flat((*path, str(at + 1)), inner)]
        return [("_".join(path) or "output_1", part)]

    found = flat((), outputs)
    names = getattr(model, "output_names", None)
    if isinstance(outputs, Mapping) or not names or len(names) != len(found):
        return found
    return [(name, output) for name, (_, output) in zip(names, found, strict=True)]


@keeps_python
def _for_each_output(model: Any, outputs: Any, given: Any, what: str, repeat: bool) -> list[Any]:
    """The parts of `given`, in the order of `named_outputs`. With `repeat`, one serves several."""
    names = [name for name, _ in named_outputs(model, outputs)]

    def match(output: Any, part: Any) -> list[Any]:
        count = len(named_outputs(None, output))
        if not tf.nest.is_nested(part) and (repeat or count == 1):
            return [part] * count
        if isinstance(output, Mapping):
            if isinstance(part, Mapping) and set(part) == set(output):
                return [x for key in _keys(output, model) for x in match(output[key], part[key])]
        elif isinstance(part, (list, tuple)):
            output = output if isinstance(output, (list, tuple)) else [output]
            if len(part) == len(output):
                return [x for pair in zip(output, part, strict=True) for x in match(*pair)]
        raise ValueError(
            f"the model has the outputs {names}, but the {what} are "
            f"{tf.nest.map_structure(lambda _: 'array', given)!r}; give one array for each output, "
            "under its name or, for a list of outputs, in their order"
        )

    by_name = given._asdict() if hasattr(given, "_asdict") else given
    if isinstance(by_name, Mapping) and sorted(by_name) == sorted(names):
        flat = [by_name[name] for name in names]
        if not any(map(tf.nest.is_nested, flat)):
            return flat
    return match(outputs, given)


def with_labels(model: Any, outputs: Any, labels: Any) -> list[tuple[Any, Any]]:
    """Each output after its labels. Only Keras 2 lets one array serve several outputs."""
    each = _for_each_output(model, outputs, labels, "labels", is_keras_2(model))
    return list(zip(each, [output for _, output in named_outputs(model, outputs)], strict=True))


def _one_loss(loss: Any, labels: Any, output: Any, weight: Any) -> Any:
    if is_keras_2(loss):
        labels, mask = as_keras_2_compares(labels, output), mask_of(output)
        if weight is None and mask is not None:
            weight = tf.cast(mask, output.dtype)
    return loss(labels, output) if weight is None else loss(labels, output, sample_weight=weight)


def loss_of_outputs(
    model: Any,
    losses: Sequence[tuple[Any, float]],
    labels: Any,
    outputs: Any,
    sample_weight: Any = None,
) -> Any:
    """`losses` has a loss and its factor for each output, or one pair that serves them all."""
    pairs = with_labels(model, outputs, labels)
    if len(losses) not in (1, len(pairs)):
        raise ValueError(f"the model has {len(pairs)} outputs, but {len(losses)} losses")
    weights = _for_each_output(model, outputs, sample_weight, "sample weights", True)
    terms, masked = [], []
    for index, pair in enumerate(pairs):
        loss, factor = losses[index % len(losses)]
        term = factor * _widened(_one_loss(loss, *pair, weights[index]))
        positions = counted_positions(loss, *pair)
        if positions is not None:
            # Keras 2 divides by zero for a batch that is all padding.
            term = tf.where(positions > 0, term, tf.zeros_like(term))
            masked.append(Term(term, positions))
        terms.append(term)
    note(masked)
    return sum(terms[1:], terms[0])


def loss_of_any_kind(model: Any, loss: Any, labels: Any, outputs: Any, **weight: Any) -> Any:
    """A Keras loss goes to each output. Any other function is given them all."""
    if is_keras(loss, "losses.Loss"):
        return loss_of_outputs(model, [(loss, 1.0)], labels, outputs, **weight)
    if any(mask_of(output) is not None for output in tf.nest.flatten(outputs)):
        raise ValueError(
            f"the model masks its outputs, and the loss {loss!r} would not see that; use a "
            "keras.losses.Loss"
        )
    return loss(labels, outputs, **weight)


def _widened(loss: Any) -> Any:
    """Under mixed precision, the terms of a loss have several dtypes."""
    return loss if loss.dtype == tf.float64 else tf.cast(loss, tf.float32)


def with_penalties(loss: Any, penalties: Sequence[Any]) -> Any:
    """Adds what `Model.losses` has: the regularizers, and what layers gave to `add_loss`."""
    if len(penalties) == 0:
        return loss
    loss = _widened(loss)
    if loss.shape.rank:
        raise ValueError(
            "a loss for each example cannot be added to the model's regularizers; give the loss a "
            "reduction"
        )
    return tf.add_n([loss, *(tf.reduce_sum(tf.cast(x, loss.dtype)) for x in penalties)])


def as_logits(losses: Sequence[Any], outputs: Any) -> Any:
    """The outputs, or their logarithms if the loss takes them as classes' probabilities."""
    if len(losses) > 1 or not is_keras(losses[0], "losses.SparseCategoricalCrossentropy"):
        return outputs
    if losses[0].get_config()["from_logits"]:
        return outputs
    return tf.nest.map_structure(tf.math.log, outputs)


def is_counter(metric: Any) -> bool:
    """Whether it is one of Hansa's, which describe the batch and not an output."""
    return any(kind.__module__.startswith("hansa.") for kind in type(metric).__mro__)


class OutputMetrics:
    """Shares metrics out among the outputs that `names` has.

    Keras 2 gives each of several outputs a copy of every metric, and Keras 3 takes one for each.
    """

    def __init__(self, model: Any, metrics: Sequence[Any], names: Sequence[str]) -> None:
        self._model = model
        self._metrics = [(m.name, m, 0) for m in metrics if len(names) < 2 or is_counter(m)]
        shared = [metric for metric in metrics if len(names) > 1 and not is_counter(metric)]
        if shared and not is_keras_2(model) and len(shared) != len(names):
            raise ValueError(
                f"the model has the outputs {list(names)}, so Keras 3 needs one metric for each, "
                f"not {len(shared)}"
            )
        for index, name in enumerate(names):
            own = shared[index : index + 1]
            if is_keras_2(model):
                own = [type(metric).from_config(metric.get_config()) for metric in shared]
            self._metrics += [(f"{name}_{metric.name}", metric, index) for metric in own]

    @property
    def named(self) -> list[tuple[str, Any]]:
        """Each metric, after the name under which it is reported."""
        return [(name, metric) for name, metric, _ in self._metrics]

    def update(self, labels: Any, outputs: Any) -> None:
        """Counts a batch in."""
        for _, metric, index in self._metrics:
            if is_counter(metric):
                metric.update_state(labels, outputs)
            else:
                update_metric(metric, *with_labels(self._model, outputs, labels)[index])
