"""A Keras model, or a functional one, as a `VariableModel`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from hansa.learning._keras_objects import is_keras, tf_variables, variable_name
from hansa.learning._replay import fresh_seed, is_seed
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._measured import MeasuredModel
from hansa.learning.models._variable import BatchOutput, split_batch


def count_rows(tensors: Any) -> Any:
    """The size of a batch."""
    first = tf.nest.flatten(tensors)[0]
    return first.nrows(tf.int32) if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]


class KerasModel(MeasuredModel):
    """What `from_keras_model` gives."""

    def __init__(
        self,
        model: Any,
        input_spec: Any,
        losses: Sequence[tuple[Any, float]],
        metrics: Sequence[Any],
    ) -> None:
        given = [metric.name for metric in metrics]
        counts = {name: [tf.int64] for name in ("num_examples", "num_batches") if name not in given}
        super().__init__(metrics, {"loss": [tf.float32, tf.float32], **counts})
        self._model = model
        self._input_spec = input_spec
        self._losses = losses
        self._predict_function = tf.function(self._predict)
        if not model.built:
            self._predict_function.get_concrete_function(split_batch(input_spec)[0], False)

    @property
    def trainable_variables(self) -> list[Any]:
        return tf_variables(self._model.trainable_weights)

    @property
    def non_trainable_variables(self) -> list[Any]:
        return tf_variables(self._model.non_trainable_weights)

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
        outputs = self._predict(x, training)
        (loss, _), *others = self._losses
        if others or not is_keras(loss, "losses.SparseCategoricalCrossentropy"):
            return outputs
        return outputs if loss.get_config()["from_logits"] else tf.math.log(outputs)

    def _predict(self, x: Any, training: bool) -> Any:
        if training:
            # A custom algorithm makes its model anew for each client, always with the same seeds.
            for variable in tf_variables(self._model.non_trainable_variables):
                if is_seed(variable):
                    variable.assign(fresh_seed(variable))
        return self._model(x, training=training)

    def forward(self, batch: Any, training: bool) -> BatchOutput:
        x, y = split_batch(batch)
        predictions = self._predict(x, training)
        pairs = [(y, predictions)]
        if len(self._losses) > 1:
            pairs = [(y[index], predictions[index]) for index in range(len(self._losses))]
        terms = [w * fn(*pair) for (fn, w), pair in zip(self._losses, pairs, strict=True)]
        loss = tf.add_n(terms)
        examples = count_rows(x)
        # As in TFF, the reported loss leaves the regularizers out.
        self._count(y, predictions, loss, examples)
        penalties = [tf.cast(penalty, loss.dtype) for penalty in self._model.losses]
        return BatchOutput(sum(penalties, loss), predictions, examples)


class ModelFromFunctional(MeasuredModel):
    """What `model_from_functional` gives."""

    def __init__(self, model: FunctionalModel, metrics: Sequence[Any]) -> None:
        super().__init__(metrics, {"loss": [tf.float32, tf.float32]})
        self._model = model
        trainable, others = model.initial_weights
        self._trainable = tuple(tf.Variable(weight) for weight in trainable)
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
        output = BatchOutput(self._model.loss(predictions, y), predictions, count_rows(predictions))
        self._count(y, predictions, output.loss, output.num_examples)
        return output
