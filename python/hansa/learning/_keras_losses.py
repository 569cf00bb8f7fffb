"""The losses of a Keras model, in any form that `Model.compile` takes."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from hansa.learning._keras_objects import (
    accepts,
    as_keras_2_compares,
    is_keras,
    is_keras_2,
    is_stock,
    library_of,
    mask_of,
    name_of,
)
from hansa.learning._keras_outputs import for_each_output, labels_of_outputs, named_outputs
from hansa.learning._masked_losses import Term, counted_positions, note
from hansa.learning._tracing import keeps_python


def _loss_object(library: Any, loss: Any) -> Any:
    if loss is None or is_keras(loss, "losses.Loss"):
        return loss
    if not isinstance(loss, str) and not callable(loss):
        raise TypeError(f"a loss must be a Keras loss, its name or a function, got {loss!r}")
    found = library.losses.get(loss)
    if isinstance(found, type):
        found = found()
    if is_keras(found, "losses.Loss"):
        return found
    if found is library.losses.sparse_categorical_crossentropy:
        return library.losses.SparseCategoricalCrossentropy()
    # Keras does not export the class in which `compile` wraps a function.
    return library.losses.MeanSquaredError.__base__(found, name=name_of(loss))


def _factor(weight: Any) -> float | None:
    if weight is not None and not isinstance(weight, numbers.Real):
        raise TypeError(f"loss_weights must be numbers, got {weight!r}")
    return None if weight is None else float(weight)


class OutputLoss(NamedTuple):
    """One output, with all that its loss is given."""

    name: str
    loss: Any
    factor: float
    labels: Any
    output: Any
    weight: Any

    def value(self) -> Any:
        """Without the factor."""
        loss, labels, output, weight = self.loss, self.labels, self.output, self.weight
        if is_keras_2(loss):
            labels, mask = as_keras_2_compares(labels, output), mask_of(output)
            if weight is None and mask is not None:
                weight = mask
            if weight is not None:
                weight = tf.cast(weight, output.dtype)
        if weight is None:
            return loss(labels, output)
        # An example's weight covers its steps; Keras 3 itself would pair it with their axis.
        if (weight.shape.rank, output.shape.rank) == (1, 3) and is_stock(loss):
            weight = tf.expand_dims(weight, -1)
        return loss(labels, output, sample_weight=weight)


class Losses:
    """`loss` and `loss_weights` serve every output, or are lists or mappings with one for each."""

    def __init__(self, model: Any, loss: Any, loss_weights: Any = None) -> None:
        self._model = model
        self.structure = tf.nest.map_structure(lambda x: _loss_object(library_of(model), x), loss)
        self._factors = tf.nest.map_structure(_factor, loss_weights)
        self.given = [x for x in tf.nest.flatten(self.structure) if x is not None]
        if not self.given:
            raise ValueError(f"the model needs a loss, got {loss!r}")
        if getattr(model, "outputs", None) and isinstance(loss, (list, tuple)):
            self._check_count(len(model.outputs), len(tf.nest.flatten(loss)), "losses")

    @staticmethod
    def _check_count(outputs: int, count: int, what: str) -> None:
        if count != outputs:
            raise ValueError(f"the model has {outputs} outputs, but {count} {what}")

    @keeps_python
    def _in_order(self, outputs: Any, given: Any, what: str) -> list[Any]:
        if not isinstance(given, (list, tuple)) or any(map(tf.nest.is_nested, given)):
            return for_each_output(self._model, outputs, given, what, repeat=True)
        count = len(tf.nest.flatten(outputs))
        if len(given) == 1 and not getattr(self._model, "outputs", None):
            return list(given) * count
        self._check_count(count, len(given), what)
        return list(given)

    @keeps_python
    def beside(self, outputs: Any) -> list[tuple[Any, Any]]:
        """Each output and its loss, which may be `None`."""
        each = [output for _, output in named_outputs(self._model, outputs)]
        return list(zip(each, self._in_order(outputs, self.structure, "losses"), strict=True))

    @keeps_python
    def of_outputs(self, labels: Any, outputs: Any, sample_weight: Any) -> list[OutputLoss]:
        """For those that have a loss."""
        losses = self._in_order(outputs, self.structure, "losses")
        columns = (
            named_outputs(self._model, outputs),
            losses,
            self._in_order(outputs, self._factors, "loss_weights"),
            labels_of_outputs(self._model, outputs, labels, [x is not None for x in losses]),
            for_each_output(self._model, outputs, sample_weight, "sample weights", repeat=True),
        )
        return [
            OutputLoss(name, loss, 1.0 if factor is None else factor, own, output, weight)
            for (name, output), loss, factor, own, weight in zip(*columns, strict=True)
            if loss is not None
        ]

    def __call__(self, labels: Any, outputs: Any, sample_weight: Any = None) -> Any:
        terms, masked = [], []
        for part in self.of_outputs(labels, outputs, sample_weight):
            term = part.factor * _widened(part.value())
            positions = counted_positions(part.loss, part.labels, part.output)
            if positions is not None:
                # Keras 2 divides by zero for a batch that is all padding.
                term = tf.where(positions > 0, term, tf.zeros_like(term))
                masked.append(Term(term, positions))
            terms.append(term)
        note(masked)
        return sum(terms[1:], terms[0])


class WholeLoss:
    """A function that is given all the labels and all the outputs."""

    def __init__(self, function: Callable[..., Any], takes_weights: bool) -> None:
        self.given = [function]
        self._takes_weights = takes_weights

    def __call__(self, labels: Any, outputs: Any, sample_weight: Any = None) -> Any:
        function = self.given[0]
        if any(mask_of(output) is not None for output in tf.nest.flatten(outputs)):
            raise ValueError(
                f"the model masks its outputs, and the loss {function!r} would not see that; use a "
                "keras.losses.Loss"
            )
        if not self._takes_weights:
            return function(labels, outputs)
        return function(labels, outputs, sample_weight=sample_weight)


def loss_of_any_kind(model: Any, loss: Any, takes_weights: bool) -> Losses | WholeLoss:
    """A plain function is given all the outputs, unless it cannot take weights that it must."""
    is_function = (
        callable(loss) and not isinstance(loss, type) and not is_keras(loss, "losses.Loss")
    )
    if is_function and (not takes_weights or accepts(loss, None, None, sample_weight=None)):
        return WholeLoss(loss, takes_weights)
    return Losses(model, loss)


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
