"""A `ReconstructionModel` as a `VariableModel`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from hansa.learning import _nest
from hansa.learning._keras_losses import loss_of_any_kind, with_penalties
from hansa.learning._keras_metrics import is_counter
from hansa.learning._keras_objects import (
    tf_variables,
    trained_variables,
)
from hansa.learning._keras_shapes import (
    Comparison,
    check_shapes,
    of_losses,
    of_metric,
)
from hansa.learning._masked_losses import most_terms, noting_terms
from hansa.learning.models._adapters import count_labels, count_rows
from hansa.learning.models._measured import MeasuredModel
from hansa.learning.models._reconstruction import (
    KerasParts,
    ReconstructionModel,
)
from hansa.learning.models._variable import BatchOutput, split_batch


class WholeModel(MeasuredModel):
    """A `ReconstructionModel` with its loss and metrics. Its global weights come first."""

    def __init__(self, model: ReconstructionModel, loss: Any, metrics: Sequence[Any]) -> None:
        terms = 0
        if isinstance(model, KerasParts):
            batch = split_batch(model.input_spec)
            loss = loss_of_any_kind(model.keras_model, loss, takes_weights=batch[2] is not None)
            terms = most_terms(model.keras_model, loss.given, count_labels(model.input_spec))

            def comparisons(labels: Any, outputs: Any, weights: Any) -> Iterator[Comparison]:
                yield from of_losses(loss, labels, outputs, weights)
                yield from (
                    of_metric(m.name, m, labels, outputs) for m in metrics if not is_counter(m)
                )

            check_shapes(model.keras_model, batch, comparisons)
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

    def _flat(self, field: int) -> Sequence[Any]:
        """The server's weights get this container, so it is that of the model's global ones."""
        container = list if isinstance(self._parts["global"][field], list) else tuple
        return container(self._variables(field).values())

    @property
    def trainable_variables(self) -> Sequence[Any]:
        return self._flat(0)

    @property
    def non_trainable_variables(self) -> Sequence[Any]:
        return self._flat(1)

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
                losses = self._loss(output.labels, output.predictions, split_batch(batch)[2])
                losses = with_penalties(losses, self._model.keras_model.losses)
            else:
                losses = self._loss(output.labels, output.predictions)
        examples = output.num_examples
        examples = count_rows(output.predictions) if examples is None else examples
        self._compare(output.labels, output.predictions)
        self._count({"loss": losses}, examples, masked)
        return BatchOutput(tf.reduce_sum(losses), output.predictions, examples)
