"""The interface of a model whose state is in TensorFlow's variables."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class BatchOutput(NamedTuple):
    """What a model makes of one batch: its mean loss, its outputs and its size."""

    loss: Any = None
    predictions: Any = None
    num_examples: Any = None


def split_batch(batch: Any) -> tuple[Any, Any, Any]:
    """The features, the labels, and the sample weights or `None`.

    They come in that order, or in a mapping as `x`, `y`, and `w` or `sample_weight`.
    """
    if isinstance(batch, Mapping):
        return batch["x"], batch["y"], batch.get("w", batch.get("sample_weight"))
    if len(batch) > 3:
        raise ValueError(
            "a batch must be the features, the labels and perhaps sample weights, but has "
            f"{len(batch)} parts"
        )
    return batch[0], batch[1], batch[2] if len(batch) > 2 else None


class VariableModel(abc.ABC):
    """A model that keeps its weights and its metrics in `tf.Variable`s.

    A builder takes a function that makes one, calls it once, and traces the model's methods.
    """

    @property
    @abc.abstractmethod
    def trainable_variables(self) -> Sequence[Any]:
        """The weights that an optimizer changes."""

    @property
    @abc.abstractmethod
    def non_trainable_variables(self) -> Sequence[Any]:
        """The other weights, which the server also sends."""

    @property
    @abc.abstractmethod
    def local_variables(self) -> Sequence[Any]:
        """Variables that start afresh on each client, such as the metrics' sums."""

    @property
    @abc.abstractmethod
    def input_spec(self) -> Any:
        """The `tf.TensorSpec`s of a batch."""

    @abc.abstractmethod
    def forward_pass(self, batch_input: Any, training: bool = True) -> BatchOutput:
        """Computes the loss of a batch, and counts the batch into the metrics."""

    @abc.abstractmethod
    def predict_on_batch(self, batch_input: Any, training: bool = True) -> Any:
        """The outputs for a batch's features. It leaves the metrics alone."""

    @abc.abstractmethod
    def report_local_unfinalized_metrics(self) -> Mapping[str, Any]:
        """For each metric, the tensors that are summed over the clients."""

    @abc.abstractmethod
    def metric_finalizers(self) -> Mapping[str, Callable[[Any], Any]]:
        """For each metric, the function from those sums to its value."""

    @abc.abstractmethod
    def reset_metrics(self) -> None:
        """Puts the metrics back to where they were before any batch."""
