"""From a Keras model to a `ReconstructionModel`, and from that to a `VariableModel`."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from hansa.learning import _nest
from hansa.learning._keras_objects import (
    check_trainable,
    tf_variables,
    trained_variables,
    variable_name,
)
from hansa.learning._keras_outputs import loss_of_any_kind, with_penalties
from hansa.learning._masked_losses import most_terms, noting_terms
from hansa.learning._replay import is_seed
from hansa.learning.models._adapters import count_labels, count_rows
from hansa.learning.models._keras import _check_class, _checked_spec, check_stock_steps
from hansa.learning.models._measured import MeasuredModel
from hansa.learning.models._reconstruction import ReconstructionBatchOutput, ReconstructionModel
from hansa.learning.models._variable import BatchOutput, split_batch


def build(model: Any, input_spec: Any) -> None:
    """Has a Keras model make its weights, if it has none yet."""
    _check_class(model, "Model", "keras_model")
    if not model.built:
        features = split_batch(_checked_spec(input_spec))[0]
        tf.function(lambda x: model(x)).get_concrete_function(features)


class KerasParts(ReconstructionModel):
    """`groups` has the variables of the four properties, in their order."""

    def __init__(self, model: Any, groups: Sequence[Iterable[Any]], input_spec: Any) -> None:
        _check_class(model, "Model", "keras_model")
        if getattr(model, "compiled", False) or getattr(model, "_is_compiled", False):
            raise ValueError("keras_model must not be compiled; the builder takes the loss")
        if not model.built:
            raise ValueError("keras_model has no weights yet; build it, or call it once")
        check_stock_steps(model, "a ReconstructionModel", "from_keras_model, with `roles`")
        self.keras_model = model
        self._input_spec = _checked_spec(input_spec)
        listed = [[variable for variable in group if not is_seed(variable)] for group in groups]
        self._groups = [trained_variables(group) for group in listed]

        uses = collections.Counter(id(variable) for group in self._groups for variable in group)
        for weight in model.weights:
            count = uses.pop(id(tf_variables([weight])[0]), 0)
            if count != 1 and not is_seed(weight):
                raise ValueError(
                    "each of the model's weights must be either global or local, but "
                    f"'{variable_name(weight)}' is listed {count} times"
                )
        if uses:
            raise ValueError(f"{len(uses)} of the listed variables are not the model's")

    @property
    def global_trainable_variables(self) -> list[Any]:
        return self._groups[0]

    @property
    def global_non_trainable_variables(self) -> list[Any]:
        return self._groups[1]

    @property
    def local_trainable_variables(self) -> list[Any]:
        return self._groups[2]

    @property
    def local_non_trainable_variables(self) -> list[Any]:
        return self._groups[3]

    @property
    def input_spec(self) -> Any:
        return self._input_spec

    def forward_pass(self, batch_input: Any, training: bool = True) -> ReconstructionBatchOutput:
        x, y = split_batch(batch_input)
        if training:
            check_trainable(self.keras_model)
        return ReconstructionBatchOutput(self.keras_model(x, training=training), y, count_rows(x))


class WholeModel(MeasuredModel):
    """A `ReconstructionModel` with its loss and metrics. Its global weights come first."""

    def __init__(self, model: ReconstructionModel, loss: Any, metrics: Sequence[Any]) -> None:
        terms = 0
        if isinstance(model, KerasParts):
            terms = most_terms(model.keras_model, [loss], count_labels(model.input_spec))
        super().__init__([(m.name, m) for m in metrics], {"loss": [tf.float32, tf.float32]}, terms)
        self._model = model
        self._loss = loss
        self._parts = {
            "global": model.get_global_variables(model),
            "local": model.get_local_variables(model),
        }

    def _variables(self, field: int) -> dict[str, Any]:
        return {
            f"{part}/{weights._fields[field]}/{index}": variable
            for part, weights in self._parts.items()
            for index, variable in enumerate(trained_variables(_nest.flatten(weights[field])))
        }

    @property
    def trainable_variables(self) -> list[Any]:
        return list(self._variables(0).values())

    @property
    def non_trainable_variables(self) -> list[Any]:
        return list(self._variables(1).values())

    @property
    def trainable_weights(self) -> list[Any]:
        """Keras's own variables, where there are any."""
        weights = self._model.keras_model.weights if isinstance(self._model, KerasParts) else []
        own = dict(zip(map(id, tf_variables(weights)), weights, strict=True))
        return [own.get(id(variable), variable) for variable in self.trainable_variables]

    def weight_names(self) -> list[str]:
        """Such as "local/trainable/0"."""
        return [*self._variables(0), *self._variables(1)]

    @property
    def input_spec(self) -> Any:
        return self._model.input_spec

    def predict_on_batch(self, x: Any, training: bool = True) -> Any:
        raise TypeError("a ReconstructionModel has only forward_pass, which needs labels too")

    def forward(self, batch: Any, training: bool) -> BatchOutput:
        output = self._model.forward_pass(batch, training=training)
        with noting_terms() as masked:
            if isinstance(self._model, KerasParts):
                model = self._model.keras_model
                losses = loss_of_any_kind(model, self._loss, output.labels, output.predictions)
                losses = with_penalties(losses, model.losses)
            else:
                losses = self._loss(output.labels, output.predictions)
        examples = output.num_examples
        examples = count_rows(output.predictions) if examples is None else examples
        self._compare(output.labels, output.predictions)
        self._count({"loss": losses}, examples, masked)
        return BatchOutput(tf.reduce_sum(losses), output.predictions, examples)
