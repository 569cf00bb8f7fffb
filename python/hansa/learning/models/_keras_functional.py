"""A Keras model as a `FunctionalModel`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

import tensorflow as tf

from hansa.learning._keras_losses import loss_of_any_kind, with_penalties
from hansa.learning._keras_objects import (
    check_stock_steps,
    check_trainable,
    is_keras,
    mask_of,
    stateless,
    tf_variables,
    variable_name,
)
from hansa.learning._keras_predictions import described
from hansa.learning._keras_shapes import Comparison, check_shapes, of_losses, traced_outputs
from hansa.learning._masked_losses import ignored_by_all, most_terms
from hansa.learning._replay import fresh_seed, is_seed, unseeded_ops
from hansa.learning.models._adapters import check_predicts_by_calling, count_labels
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._variable import BatchOutput, split_batch

# As Keras hands masks to a loss on the outputs themselves, so this hands it the regularizers.
_PENALTIES = "_hansa_penalties"


def _refuse_state(what: str) -> NoReturn:
    raise ValueError(f"a functional model cannot update {what}; use from_keras_model")


class KerasFunctionalModel(FunctionalModel):
    """What `functional_model_from_keras` gives."""

    def __init__(self, model: Any, loss: Any, input_spec: Any, **more: Any) -> None:
        check_stock_steps(model, "a functional model", "from_keras_model")
        check_trainable(model)
        batch = split_batch(input_spec)
        if not model.built:
            traced_outputs(model, batch)
        for layer in model._flatten_layers():
            if is_keras(layer, "layers.BatchNormalization") and layer.trainable:
                _refuse_state("the statistics of batch normalization")
        self._model = model
        self._losses = loss_of_any_kind(model, loss, takes_weights=True)
        weights = model.trainable_weights, model.non_trainable_weights
        self._variables = [*weights[0], *weights[1]]
        self._seeds = [variable for variable in model.non_trainable_variables if is_seed(variable)]
        self._marks_outputs = False
        trainable, others = (tuple(weight.numpy() for weight in part) for part in weights)
        super().__init__(
            initial_weights=(trainable, others),
            predict_on_batch_fn=self._outputs,
            loss_fn=self._total_loss,
            input_spec=input_spec,
            **more,
        )
        self._keras_weights = weights[0]
        self._ignored_label = ignored_by_all(self._losses.given)
        self._masked_terms = most_terms(model, self._losses.given, count_labels(input_spec))
        check_shapes(model, batch, self._comparisons)
        specs = [[tf.TensorSpec(w.shape, w.dtype) for w in part] for part in (trainable, others)]
        traced = tf.function(self._outputs).get_concrete_function(specs, batch[0], True)
        for variable in traced.variables:
            if not is_seed(variable):
                _refuse_state(f"or stand in for the variable '{variable_name(variable)}'")

    def _comparisons(self, labels: Any, outputs: Any, weights: Any) -> Iterator[Comparison]:
        yield from of_losses(self._losses, labels, outputs, weights)
        state, output = self.initialize_metrics_state(), BatchOutput(predictions=outputs)
        yield Comparison(
            "a metric", lambda: self.update_metrics_state(state, labels, output), labels, outputs
        )

    def _outputs(self, model_weights: Any, x: Any, training: bool = True) -> Any:
        seeds = [fresh_seed(seed) for seed in tf_variables(self._seeds)]
        values = [*model_weights[0], *model_weights[1], *seeds]
        with stateless(self._model, [*self._variables, *self._seeds], values) as latest:
            before = latest()
            with unseeded_ops():
                outputs = self._model(x, training=training)
            penalties = self._model.losses
            after = latest()
        for index, variable in enumerate(self._variables):
            if after[index] is not before[index] and not is_seed(variable):
                _refuse_state(f"'{variable_name(variable)}', which the forward pass changes")
        for output in tf.nest.flatten(outputs):
            setattr(output, _PENALTIES, penalties)
            self._marks_outputs |= len(penalties) > 0 or mask_of(output) is not None
        return outputs

    def _total_loss(self, output: Any, label: Any, sample_weight: Any = None) -> Any:
        penalties = getattr(tf.nest.flatten(output)[0], _PENALTIES, None)
        if penalties is None and self._marks_outputs:
            raise ValueError(
                "the model's masks and regularizers travel on the tensors that predict_on_batch "
                "gives, so pass those very tensors to loss, in the same tf.function"
            )
        label = tf.nest.map_structure(_as_tensor, label)
        output = tf.nest.map_structure(_as_tensor, output)
        weights = tf.nest.map_structure(_as_tensor, sample_weight)
        return with_penalties(self._losses(label, output, weights), penalties or ())

    def _logits(self, model_weights: Any, x: Any) -> Any:
        check_predicts_by_calling(self._model)
        return described(self._losses, self._outputs(model_weights, x, False))


def _as_tensor(value: Any) -> Any:
    return value if value is None or tf.is_tensor(value) else tf.convert_to_tensor(value)
