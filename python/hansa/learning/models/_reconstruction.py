"""Models with local variables, which each client reconstructs and nobody keeps."""

from __future__ import annotations

import abc
import collections
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from hansa._errors import shows_users_line
from hansa.learning._keras_objects import (
    check_stock_steps,
    check_trainable,
    tf_variables,
    trained_variables,
    variable_name,
)
from hansa.learning.models._keras import _check_class, _checked_spec
from hansa.learning.models._variable import split_batch
from hansa.learning.models._weights import ModelWeights

ReconstructionDatasetSplitFn: TypeAlias = Callable[[Any], tuple[Any, Any]]


class ReconstructionBatchOutput(NamedTuple):
    """What a `ReconstructionModel` makes of one batch. The algorithm computes the loss."""

    predictions: Any
    labels: Any
    num_examples: Any


@dataclasses.dataclass(frozen=True)
class DatasetSplit:
    """What `build_dataset_split_fn` gives. Builders read its fields, so need no TensorFlow."""

    first_epochs: int = 1
    first_steps: int | None = None
    epochs: int = 1
    steps: int | None = None
    alternate: bool = True

    def __call__(self, client_dataset: Any) -> tuple[Any, Any]:
        def part(parity: int, epochs: int, steps: int | None) -> Any:
            batches = client_dataset.shard(2, parity) if self.alternate else client_dataset
            return batches.repeat(epochs).take(-1 if steps is None else steps)

        return part(0, self.first_epochs, self.first_steps), part(1, self.epochs, self.steps)


class ReconstructionModel(abc.ABC):
    """A model whose variables are either global, and known to the server, or local to a client.

    A builder makes one, once. Each client starts from what its local variables then hold.
    """

    @property
    @abc.abstractmethod
    def global_trainable_variables(self) -> Sequence[Any]:
        """Those that clients train after reconstruction, and whose change they send."""

    @property
    @abc.abstractmethod
    def global_non_trainable_variables(self) -> Sequence[Any]:
        """The other variables that the server sends."""

    @property
    @abc.abstractmethod
    def local_trainable_variables(self) -> Sequence[Any]:
        """Those that reconstruction trains."""

    @property
    @abc.abstractmethod
    def local_non_trainable_variables(self) -> Sequence[Any]:
        """The other variables that never leave a client."""

    @property
    @abc.abstractmethod
    def input_spec(self) -> Any:
        """The `tf.TensorSpec`s of a batch."""

    @abc.abstractmethod
    def forward_pass(self, batch_input: Any, training: bool = True) -> Any:
        """Gives a named tuple with a batch's `predictions`, `labels` and `num_examples`."""

    @classmethod
    def get_global_variables(cls, model: ReconstructionModel) -> ModelWeights:
        """In the structure of the server's weights."""
        return ModelWeights(model.global_trainable_variables, model.global_non_trainable_variables)

    @classmethod
    def get_local_variables(cls, model: ReconstructionModel) -> ModelWeights:
        """The rest of the model's variables."""
        return ModelWeights(model.local_trainable_variables, model.local_non_trainable_variables)

    @classmethod
    def has_only_global_variables(cls, model: ReconstructionModel) -> bool:
        """Whether there is nothing to reconstruct."""
        return not any(cls.get_local_variables(model))

    @classmethod
    def simple_dataset_split_fn(cls, client_dataset: Any) -> tuple[Any, Any]:
        """Uses all batches for reconstruction, and again for what follows."""
        return client_dataset, client_dataset

    @classmethod
    def build_dataset_split_fn(
        cls,
        recon_epochs: int = 1,
        recon_steps_max: int | None = None,
        post_recon_epochs: int = 1,
        post_recon_steps_max: int | None = None,
        split_dataset: bool = False,
    ) -> ReconstructionDatasetSplitFn:
        """A function from a client's batches to those for reconstruction and those that follow.

        Each part is repeated for its epochs, and then cut to its steps. With `split_dataset`,
        reconstruction gets the first batch, the third and so on, and the second part the others.
        """
        counts = recon_epochs, recon_steps_max, post_recon_epochs, post_recon_steps_max
        return DatasetSplit(*counts, bool(split_dataset))

    @classmethod
    def read_metric_variables(cls, metrics: Sequence[Any]) -> collections.OrderedDict[str, Any]:
        """The present values of each Keras metric's variables, by the metric's name."""
        values = collections.OrderedDict(
            (metric.name, [variable.read_value() for variable in tf_variables(metric.variables)])
            for metric in metrics
        )
        if len(values) < len(metrics):
            names = [metric.name for metric in metrics]
            raise ValueError(f"the metrics must have different names, but they are {names}")
        return values

    @classmethod
    @shows_users_line
    def from_keras_model_and_layers(
        cls,
        keras_model: Any,
        *,
        global_layers: Iterable[Any],
        local_layers: Iterable[Any],
        input_spec: Any,
    ) -> ReconstructionModel:
        """A Keras model, each of whose layers with weights is in one of the two lists.

        The model must not be compiled. `input_spec` is as for `from_keras_model`.
        """
        _build(keras_model, input_spec)
        groups = [
            [weight for layer in layers for weight in getattr(layer, kind)]
            for layers in (list(global_layers), list(local_layers))
            for kind in ("trainable_weights", "non_trainable_weights")
        ]
        return KerasParts(keras_model, groups, input_spec)

    @classmethod
    @shows_users_line
    def from_keras_model_and_variables(
        cls,
        keras_model: Any,
        *,
        global_trainable_variables: Iterable[Any],
        global_non_trainable_variables: Iterable[Any],
        local_trainable_variables: Iterable[Any],
        local_non_trainable_variables: Iterable[Any],
        input_spec: Any,
    ) -> ReconstructionModel:
        """A Keras model that is built, each of whose weights is in one of the four lists."""
        groups = (
            global_trainable_variables,
            global_non_trainable_variables,
            local_trainable_variables,
            local_non_trainable_variables,
        )
        return KerasParts(keras_model, groups, input_spec)


def _build(model: Any, input_spec: Any) -> None:
    """Has a Keras model make its weights, if it has none yet."""
    _check_class(model, "Model", "keras_model")
    if not model.built:
        from hansa.learning._keras_shapes import traced_outputs

        traced_outputs(model, split_batch(_checked_spec(input_spec)))


class KerasParts(ReconstructionModel):
    """`groups` has the variables of the four properties, in their order."""

    def __init__(self, model: Any, groups: Sequence[Iterable[Any]], input_spec: Any) -> None:
        from hansa.learning._replay import is_seed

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
        from hansa.learning.models._adapters import count_rows

        x, y, _ = split_batch(batch_input)
        if training:
            check_trainable(self.keras_model)
        return ReconstructionBatchOutput(self.keras_model(x, training=training), y, count_rows(x))
