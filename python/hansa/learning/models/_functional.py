"""A model as pure TensorFlow functions of its weights."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from hansa.learning.models._variable import BatchOutput


def _no_metrics(*_: Any) -> collections.OrderedDict[str, Any]:
    return collections.OrderedDict()


class FunctionalModel:
    """A model that has no variables: its functions are given its weights.

    Args:
        initial_weights: a pair of sequences of NumPy arrays, the trainable ones first.
        predict_on_batch_fn: `(model_weights, x, training) -> output`.
        loss_fn: `(output, label, sample_weight) -> loss`.
        metrics_fns: `() -> state`, `(state, labels, batch_output, sample_weight) -> state` and
            `(state) -> metrics`. The clients' states are summed.
        input_spec: the `tf.TensorSpec`s of a batch.
    """

    def __init__(
        self,
        *,
        initial_weights: tuple[Sequence[Any], Sequence[Any]],
        predict_on_batch_fn: Callable[[Any, Any, bool], Any],
        loss_fn: Callable[[Any, Any, Any], Any],
        metrics_fns: Sequence[Callable[..., Any]] = (_no_metrics, _no_metrics, _no_metrics),
        input_spec: Any,
    ) -> None:
        import tensorflow as tf

        if any(tf.is_tensor(weight) for weight in tf.nest.flatten(initial_weights)):
            raise TypeError("initial_weights must be NumPy arrays, not TensorFlow's values")
        self._initial_weights = initial_weights
        self._predict = predict_on_batch_fn
        self._loss = loss_fn
        self._initialize_metrics, self._update_metrics, self._finalize_metrics = metrics_fns
        self._input_spec = input_spec
        # The variables that the trainable weights came from, with their names and constraints.
        self._keras_weights: Sequence[Any] = ()
        # Of a Keras loss: the label that it leaves out, and how many outputs it may mask.
        self._ignored_label: int | None = None
        self._masked_terms = 0

    @property
    def initial_weights(self) -> tuple[Sequence[Any], Sequence[Any]]:
        """The trainable weights and the others."""
        return self._initial_weights

    @property
    def input_spec(self) -> Any:
        """The `tf.TensorSpec`s of a batch."""
        return self._input_spec

    def predict_on_batch(self, model_weights: Any, x: Any, training: bool = True) -> Any:
        """The outputs for a batch's features."""
        return self._predict(model_weights, x, training)

    def _logits(self, model_weights: Any, x: Any) -> Any:
        """What a model file predicts."""
        return self.predict_on_batch(model_weights, x, False)

    def loss(self, output: Any, label: Any, sample_weight: Any = None) -> Any:
        """The mean loss of a batch."""
        return self._loss(output, label, sample_weight)

    def initialize_metrics_state(self) -> Any:
        """The metrics' state before any batch."""
        return self._initialize_metrics()

    def update_metrics_state(
        self, state: Any, labels: Any, batch_output: BatchOutput, sample_weight: Any = None
    ) -> Any:
        """The state with one more batch counted in."""
        return self._update_metrics(state, labels, batch_output, sample_weight)

    def finalize_metrics(self, state: Any) -> Any:
        """The metrics that a state stands for."""
        return self._finalize_metrics(state)
