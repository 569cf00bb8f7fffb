"""A Keras model, or a functional one, as a `VariableModel`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from hansa.learning._keras_objects import (
    check_trainable,
    generator_states,
    layer_metrics,
    own_methods,
    tf_variables,
    trained_variables,
    variable_name,
)
from hansa.learning._keras_outputs import (
    OutputMetrics,
    as_logits,
    is_counter,
    loss_of_outputs,
    named_outputs,
    with_penalties,
)
from hansa.learning._keras_steps import has_own_step, run_own_step
from hansa.learning._masked_losses import ignored_by_all, most_terms, noting_terms
from hansa.learning._replay import fresh_seed, is_seed, unseeded_ops
from hansa.learning._tracing import tensor_specs
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._measured import MeasuredModel
from hansa.learning.models._variable import BatchOutput, split_batch


def count_rows(tensors: Any) -> Any:
    """The size of a batch."""
    first = tf.nest.flatten(tensors)[0]
    return first.nrows(tf.int32) if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]


def count_labels(input_spec: Any) -> int:
    """The number of tensors in a batch's labels."""
    return len(tf.nest.flatten(split_batch(tensor_specs(input_spec))[1]))


def check_predicts_by_calling(model: Any) -> None:
    """Raises a `ValueError` if a Keras model has a `predict_step` of its own."""
    if own_methods(model, ["predict_step"]):
        raise ValueError(
            f"{type(model).__name__} has its own predict_step, but a model file predicts with the "
            "outputs that the loss is given; remove that method from the model that you save"
        )


class KerasModel(MeasuredModel):
    """What `from_keras_model` gives."""

    def __init__(
        self,
        model: Any,
        input_spec: Any,
        losses: Sequence[tuple[Any, float]],
        metrics: Sequence[Any],
    ) -> None:
        self._model = model
        self._input_spec = input_spec
        self._losses = losses
        self._predict_function = tf.function(self._predict)
        self._compares = not all(map(is_counter, metrics))
        logs = [name for training in (True, False) for name in self._own_logs(training)]
        names = getattr(model, "output_names", None) or []
        is_called = not has_own_step(model, True) or own_methods(model, ["call"])
        if is_called and (not model.built or (self._compares and len(names) != 1)):
            traced = self._predict_function.get_concrete_function(split_batch(input_spec)[0], False)
            names = [name for name, _ in named_outputs(model, traced.structured_outputs)]
        self._output_metrics = OutputMetrics(model, metrics, names)
        kept = [(metric.name, metric) for metric in layer_metrics(model) if metric.name != "loss"]
        named = [*self._output_metrics.named, *kept]
        sums = {name: [tf.float32, tf.float32] for name in ("loss", *logs)}
        for name in ("num_examples", "num_batches"):
            if name not in dict(named):
                sums.setdefault(name, [tf.int64])
        given = [loss for loss, _ in losses]
        outputs = max(len(names), len(given), count_labels(input_spec))
        super().__init__(named, sums, most_terms(model, given, outputs))
        self._ignored_label = ignored_by_all(given)

    def _own_logs(self, training: bool) -> list[str]:
        """The further numbers that a step of the model's own gives. This tries the step out."""
        if not has_own_step(self._model, training):
            return []
        step = tf.function(
            lambda x, y: run_own_step(self._model, self._losses, x, y, training).logs
        )
        return list(step.get_concrete_function(*split_batch(self._input_spec)).structured_outputs)

    @property
    def trainable_variables(self) -> list[Any]:
        return trained_variables(self._model.trainable_weights)

    @property
    def non_trainable_variables(self) -> list[Any]:
        return tf_variables(self._model.non_trainable_weights)

    @property
    def trainable_weights(self) -> list[Any]:
        """Keras's own variables, which know their layers."""
        return list(self._model.trainable_weights)

    def weight_names(self) -> list[str]:
        """Keras's name for each of the trainable weights, and then for each of the others."""
        weights = (*self._model.trainable_weights, *self._model.non_trainable_weights)
        return [variable_name(weight) for weight in weights]

    @property
    def input_spec(self) -> Any:
        return self._input_spec

    def predict_on_batch(self, x: Any, training: bool = True) -> Any:
        return self._predict_function(x, training)

    def logits(self, x: Any, training: bool) -> Any:
        """The outputs, or their logarithms if the loss takes them as classes' probabilities."""
        check_predicts_by_calling(self._model)
        return as_logits([loss for loss, _ in self._losses], self._predict(x, training))

    def _reseed(self) -> None:
        """A custom algorithm makes its model anew for each client, always with the same seeds."""
        variables = tf_variables(self._model.non_trainable_variables)
        for variable in (*filter(is_seed, variables), *generator_states(self._model)):
            variable.assign(fresh_seed(variable))

    def _predict(self, x: Any, training: bool) -> Any:
        if training:
            self._reseed()
        with unseeded_ops():
            return self._model(x, training=training)

    def forward(self, batch: Any, training: bool) -> BatchOutput:
        x, y = split_batch(batch)
        logs: dict[str, Any] = {}
        if training:
            check_trainable(self._model)
        if has_own_step(self._model, training):
            self._reseed()
            with unseeded_ops(), noting_terms() as masked:
                loss, compared, logs = run_own_step(self._model, self._losses, x, y, training)
            if compared is None and self._compares:
                raise ValueError(
                    "the model's own step never calls the model or compute_metrics, so `metrics` "
                    "would see nothing; keep them in the model, and update them in the step"
                )
            y, predictions = compared or (y, None)
        else:
            predictions = self._predict(x, training)
            with noting_terms() as masked:
                loss = loss_of_outputs(self._model, self._losses, y, predictions)
            loss = with_penalties(loss, self._model.losses)
        examples = count_rows(x)
        self._output_metrics.update(y, predictions)
        self._count({"loss": loss, **logs}, examples, masked)
        return BatchOutput(loss, predictions, examples)


def _origins(model: FunctionalModel) -> list[tuple[str | None, Any]]:
    """The name and the constraint that each trainable weight had in Keras."""
    found = [(variable_name(weight), weight.constraint) for weight in model._keras_weights]
    return [*found] or [(None, None)] * len(model.initial_weights[0])


class ModelFromFunctional(MeasuredModel):
    """What `model_from_functional` gives."""

    def __init__(self, model: FunctionalModel, metrics: Sequence[Any]) -> None:
        named, sums = [(m.name, m) for m in metrics], {"loss": [tf.float32, tf.float32]}
        super().__init__(named, sums, model._masked_terms)
        self._ignored_label = model._ignored_label
        self._model = model
        trainable, others = model.initial_weights
        self._trainable = tuple(
            tf.Variable(weight, name=name, constraint=constraint)
            for weight, (name, constraint) in zip(trainable, _origins(model), strict=True)
        )
        self._others = tuple(tf.Variable(weight, trainable=False) for weight in others)

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return self._trainable

    @property
    def non_trainable_variables(self) -> tuple[Any, ...]:
        return self._others

    @property
    def input_spec(self) -> Any:
        return self._model.input_spec

    def metric_variables(self) -> Any:
        variables = super().metric_variables()
        variables.move_to_end("loss", last=False)
        return variables

    def metric_finalizers(self) -> Any:
        finalizers = super().metric_finalizers()
        finalizers.move_to_end("loss", last=False)
        return finalizers

    def predict_on_batch(self, x: Any, training: bool = True) -> Any:
        weights = tf.nest.map_structure(tf.convert_to_tensor, (self._trainable, self._others))
        return self._model.predict_on_batch(weights, x, training)

    def forward(self, batch: Any, training: bool) -> BatchOutput:
        x, y = split_batch(batch)
        predictions = self.predict_on_batch(x, training)
        with noting_terms() as masked:
            loss = self._model.loss(predictions, y)
        output = BatchOutput(loss, predictions, count_rows(predictions))
        self._compare(y, predictions)
        self._count({"loss": output.loss}, output.num_examples, masked)
        return output
