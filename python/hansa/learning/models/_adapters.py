"""A Keras model, or a functional one, as a `VariableModel`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import tensorflow as tf

from hansa.learning._keras_losses import Losses, with_penalties
from hansa.learning._keras_metrics import OutputMetrics, is_counter
from hansa.learning._keras_objects import (
    check_trainable,
    generator_states,
    layer_metrics,
    own_methods,
    tf_variables,
    trained_variables,
    variable_name,
)
from hansa.learning._keras_predictions import described
from hansa.learning._keras_shapes import (
    Comparison,
    check_is_read,
    check_shapes,
    model_problem,
    of_losses,
    of_metric,
    traced_outputs,
)
from hansa.learning._keras_steps import StepOutput, has_own_step, run_own_step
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


def _refuse_blind_metrics() -> NoReturn:
    raise ValueError(
        "the model's own step never calls the model or compute_metrics, so `metrics` would see "
        "nothing; keep them in the model, and update them in the step"
    )


class KerasModel(MeasuredModel):
    """What `from_keras_model` gives."""

    def __init__(
        self, model: Any, input_spec: Any, losses: Losses, metrics: Any, weighted_metrics: Any
    ) -> None:
        self._model = model
        self._input_spec = input_spec
        self._losses = losses
        self._predict_function = tf.function(self._predict)
        both = [metrics, weighted_metrics]
        self._compares = not all(map(is_counter, tf.nest.flatten(both)))
        batch = split_batch(input_spec)
        steps = {
            mode: self._try_own_step(mode) for mode in (True, False) if has_own_step(model, mode)
        }
        compared = next((step.compared for step in steps.values() if step.compared), None)
        is_called = not has_own_step(model, True) or bool(own_methods(model, ["call"]))
        needs_outputs = compared is None and OutputMetrics.need_outputs(model, both)
        if is_called and (not model.built or needs_outputs):
            outputs = traced_outputs(model, batch)
            compared = compared or (batch[1], outputs)
        elif needs_outputs and any(isinstance(x, str) for x in tf.nest.flatten(both)):
            _refuse_blind_metrics()
        self._output_metrics = OutputMetrics(model, metrics, weighted_metrics, compared)
        kept = [(metric.name, metric) for metric in layer_metrics(model) if metric.name != "loss"]
        named = [*((x.name, x.metric) for x in self._output_metrics.all), *kept]
        logs = [name for step in steps.values() for name in step.logs]
        sums = {name: [tf.float32, tf.float32] for name in ("loss", *logs)}
        for name in ("num_examples", "num_batches"):
            if name not in dict(named):
                sums.setdefault(name, [tf.int64])
        names = getattr(model, "output_names", None) or tf.nest.flatten(compared and compared[1])
        count = max(len(names), len(losses.given), count_labels(input_spec))
        super().__init__(named, sums, most_terms(model, losses.given, count))
        self._ignored_label = ignored_by_all(losses.given)
        if True in steps:
            check_shapes(
                model, batch, self._of_own_step, lambda *parts: self._own_step(parts, True)
            )
        else:
            check_shapes(model, batch, self._of_outputs)

    def _own_step(self, batch: Sequence[Any], training: bool) -> StepOutput:
        x, y, weights = batch
        weights = tf.nest.map_structure(lambda w: w if w is None else tf.identity(w), weights)
        output = run_own_step(self._model, self._losses, x, y, weights, training)
        check_is_read(weights, f"the step that {type(self._model).__name__} defines")
        return output

    def _try_own_step(self, training: bool) -> StepOutput:
        """Its tensors tell only shapes."""
        step = tf.function(lambda *batch: self._own_step(batch, training))
        batch = split_batch(self._input_spec)
        try:
            traced = step.get_concrete_function(*batch)
        except ValueError as error:
            raise ValueError(model_problem(self._model, batch, error, is_step=True)) from error
        output: StepOutput = traced.structured_outputs
        return output

    def _of_metrics(self, labels: Any, outputs: Any, weights: Any) -> Iterator[Comparison]:
        for name, metric, index, is_weighted in self._output_metrics.all:
            if not is_counter(metric):
                given = labels, outputs, weights if is_weighted else None
                yield of_metric(name, metric, *self._output_metrics.arguments(index, *given))

    def _of_outputs(self, labels: Any, outputs: Any, weights: Any) -> Iterator[Comparison]:
        yield from of_losses(self._losses, labels, outputs, weights)
        yield from self._of_metrics(labels, outputs, weights)

    def _of_own_step(self, _: Any, step: StepOutput, weights: Any) -> Iterator[Comparison]:
        if step.scored:
            yield from of_losses(self._losses, *step.scored)
        if step.compared:
            yield from self._of_metrics(*step.compared, weights)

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
        """What a model file predicts."""
        check_predicts_by_calling(self._model)
        return described(self._losses, self._predict(x, training))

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
        x, y, weights = split_batch(batch)
        logs: dict[str, Any] = {}
        if training:
            check_trainable(self._model)
        if has_own_step(self._model, training):
            self._reseed()
            with unseeded_ops(), noting_terms() as masked:
                loss, compared, logs, _ = self._own_step((x, y, weights), training)
            if compared is None and self._compares:
                _refuse_blind_metrics()
            y, predictions = compared or (y, None)
        else:
            predictions = self._predict(x, training)
            with noting_terms() as masked:
                loss = self._losses(y, predictions, weights)
            loss = with_penalties(loss, self._model.losses)
        examples = count_rows(x)
        self._output_metrics.update(y, predictions, weights)
        self._count({"loss": loss, **logs}, examples, masked)
        return BatchOutput(loss, predictions, examples)


def functional_loss(model: FunctionalModel, outputs: Any, labels: Any, weights: Any) -> Any:
    """Raises a `ValueError` if the model's loss leaves the sample weights out."""
    if weights is None:
        return model.loss(outputs, labels)
    weights = tf.nest.map_structure(tf.identity, weights)
    loss = model.loss(outputs, labels, weights)
    check_is_read(weights, "the model's loss_fn")
    return loss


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
        x, y, weights = split_batch(batch)
        predictions = self.predict_on_batch(x, training)
        with noting_terms() as masked:
            loss = functional_loss(self._model, predictions, y, weights)
        output = BatchOutput(loss, predictions, count_rows(predictions))
        self._compare(y, predictions)
        self._count({"loss": output.loss}, output.num_examples, masked)
        return output
