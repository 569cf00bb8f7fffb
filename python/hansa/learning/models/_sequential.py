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
from hansa.learning.models._weights import ModelWeights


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
        found = _native_types.from_native(self._native.weights, hints=[ModelWeights])
        assert isinstance(found, StructWithPythonType)
        return found

    @functools.cached_property
    def initial_weights(self) -> ConcreteComputation:
        """Draws new `ModelWeights`."""
        return _computation.wrap(self._native.initial_weights(), hints=[ModelWeights])

    @functools.cached_property
    def predict(self) -> ConcreteComputation:
        """Takes `weights` and the features `x` of a batch, and gives the last layer's output."""
        return _computation.wrap(self._native.predict(), hints=[ModelWeights])


@shows_users_line
def sequential_model(
    layers: Sequence[Layer],
    input_spec: Any,
    loss: str = "softmax_cross_entropy",
    metrics: Metrics = (),
) -> SequentialModel:
    """A stack of `hansa.learning.layers` under a loss.

    Args:
        layers: The layers, first to last.
        input_spec: The type of a batch, with the fields `x` and `y`.
        loss: "softmax_cross_entropy", for integer labels and a last layer that gives logits, or
            "mean_squared_error". The metrics are `loss`, `accuracy` or `mean_absolute_error`, and
            `examples`.
        metrics: Further ones, in a list or by name. Each is a built-in one, such as "auroc" or
            `metrics.f1`, or a `metrics.Pooled` whose functions use NumPy's.
    """
    batch = to_type(input_spec)
    kind = _choose(_core.learning.Loss, "loss", loss)
    native = _core.learning.sequential_model(batch._native, _layers(layers), kind)
    classifies = kind == _core.learning.Loss.softmax_cross_entropy
    taken = ["loss", "accuracy" if classifies else "mean_absolute_error", "examples"]
    return SequentialModel(with_metrics(native, named(metrics, taken), classifies), batch)
