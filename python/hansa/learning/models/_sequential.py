"""Models of Hansa's own layers, which need no TensorFlow."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from hansa import _computation, _core, _native_types
from hansa._computation import ConcreteComputation
from hansa._errors import shows_users_line
from hansa._types import StructWithPythonType, Type, to_type
from hansa.learning.layers import Layer, _choose, _layers
from hansa.learning.metrics._arrays import with_metrics
from hansa.learning.metrics._pooled import Metrics, named


class SequentialModel:
    """What `sequential_model` gives. Each builder takes one in place of a `model_fn`."""

    def __init__(self, native: _core.learning.Model, input_spec: Type) -> None:
        self._native = native
        self._input_spec = input_spec

    @property
    def input_spec(self) -> Type:
        """The type of a batch."""
        return self._input_spec

    @property
    def weights_type(self) -> StructWithPythonType:
        """The type of its `ModelWeights`, whose tensors have names such as `dense.kernel`."""
        found = _native_types.from_builder(self._native.weights)
        assert isinstance(found, StructWithPythonType)
        return found

    @functools.cached_property
    def initial_weights(self) -> ConcreteComputation:
        """Draws new `ModelWeights`."""
        return _computation.wrap_built(self._native.initial_weights())

    @functools.cached_property
    def predict(self) -> ConcreteComputation:
        """Takes `weights` and the features `x` of a batch, and gives the last layer's output."""
        return _computation.wrap_built(self._native.predict())


@shows_users_line
def sequential_model(
    layers: Sequence[Layer],
    input_spec: Any,
    loss: str = "softmax_cross_entropy",
    metrics: Metrics = (),
    *,
    huber_delta: float | None = None,
) -> SequentialModel:
    """A stack of `hansa.learning.layers` under a loss.

    Args:
        layers: The layers, first to last.
        input_spec: The type of a batch, with the fields `x` and `y`, and perhaps `w`: a factor for
            each example's loss.
        loss: "softmax_cross_entropy", for integer labels, or "binary_cross_entropy", for labels
            from 0 to 1; the last layer gives logits, and the metrics are `loss`, `accuracy` and
            `examples`. Or "mean_squared_error", "mean_absolute_error" or "huber", which report
            `mean_absolute_error` in place of `accuracy`.
        metrics: Further ones, in a list or by name. Each is a built-in one, such as "auroc" or
            `metrics.f1`, or a `metrics.Pooled` whose functions use NumPy's.
        huber_delta: The error from which "huber" is linear; by default 1.
    """
    batch = to_type(input_spec)
    kind = _choose(_core.learning.Loss, "loss", loss)
    if huber_delta is not None and kind != _core.learning.Loss.huber:
        raise ValueError(f"huber_delta is for the loss 'huber', but the loss is {loss!r}")
    native = _core.learning.sequential_model(batch._native, _layers(layers), kind, huber_delta)
    own = _core.learning.metric_of_loss(kind)
    further = named(metrics, ["loss", own, "examples"])
    return SequentialModel(with_metrics(native, further, own == "accuracy"), batch)
