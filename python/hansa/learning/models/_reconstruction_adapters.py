"""A `ReconstructionModel` as a `VariableModel`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from hansa.learning import _nest
from hansa.learning._keras_objects import (
    tf_variables,
    trained_variables,
)
from hansa.learning._keras_outputs import loss_of_any_kind, with_penalties
from hansa.learning._masked_losses import most_terms, noting_terms
from hansa.learning.models._adapters import count_labels, count_rows
from hansa.learning.models._measured import MeasuredModel
from hansa.learning.models._reconstruction import (
    KerasParts,
    ReconstructionModel,
)
from hansa.learning.models._variable import BatchOutput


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
