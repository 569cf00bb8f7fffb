"""Models from functions of JAX's, which need no TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hansa import _core
from hansa._errors import shows_users_line
from hansa._types import StructWithPythonType, Type
from hansa.jax._versions import check_jax
from hansa.learning.metrics._pooled import Metrics, named
from hansa.learning.models._translated import TranslatedModel
from hansa.learning.models._weights import ModelWeights


class JaxModel(TranslatedModel):
    """What `from_jax` gives. Each builder takes one in place of a `model_fn`."""

    def __init__(
        self,
        native: _core.learning.Model,
        input_spec: Type,
        weights_type: StructWithPythonType,
        trees: ModelWeights,
    ) -> None:
        super().__init__(native, input_spec, weights_type)
        self._trees = trees

    def params_from(self, weights: ModelWeights | Mapping[str, Any]) -> Any:
        """The pytree of parameters, from `get_model_weights(state)` or from a run's `weights`."""
        return self._tree(0, weights)

    def state_from(self, weights: ModelWeights | Mapping[str, Any]) -> Any:
        """Likewise the pytree of the mutable state."""
        return self._tree(1, weights)

    def _tree(self, part: int, weights: Any) -> Any:
        if isinstance(weights, ModelWeights):
            weights = weights[part]
        if not isinstance(weights, Mapping) and weights != ():
            raise TypeError(
                f"expected ModelWeights or tensors by name, got {type(weights).__name__}"
            )
        spec: Any = self.weights_type[part]
        for name, leaf in zip(spec._names, spec, strict=True):
            if name not in weights:
                raise ValueError(f"these weights have no '{name}'; are they another model's?")
            if np.shape(weights[name]) != leaf.shape:
                raise ValueError(
                    f"'{name}' must be {leaf}, but has the shape {np.shape(weights[name])}"
                )
        return self._trees[part].unflatten([weights[name] for name in spec._names])


@shows_users_line
def from_jax(
    params: Any,
    loss: Callable[..., Any],
    example_batch: Any,
    *,
    state: Any = None,
    predict: Callable[..., Any] | None = None,
    taps: Callable[..., Any] | None = None,
    metrics: Metrics = (),
) -> JaxModel:
    """Translates a loss and JAX's gradient of it, so that it trains on any of Hansa's engines.

    Args:
        params: A pytree of floating-point arrays: the first weights. Each is named by its path,
            such as `Dense_0.kernel`.
        loss: `loss(params, batch)` gives a scalar. It is also given each of these that it has a
            parameter for: `key` or `rng`, a random key for the step; `training` or `train`, a
            `bool`; and `state`, with which it gives `(loss, next_state)`.
        example_batch: `(x, y)`, or a dict or a named tuple of two, with pytrees of arrays. The
            first axis of each may have any size later.
        state: A pytree of arrays that a step of training changes, such as batch statistics.
        predict: `predict(params, x)` gives the outputs, which the metrics and `model.apply` read.
            It too may have those parameters, and gives no next state.
        taps: As `predict`, but it gives a dict of inner values, for an algorithm's `tap=`.
        metrics: In a list or by name. Each is a built-in one, such as "auroc"; a `metrics.Pooled`;
            or a function of `(output, y)`, whose value for each example is averaged. The model
            reports them, with `loss` and `num_examples`, for all batches and clients together.

    Raises:
        ValueError: A primitive has no translation, or a metric does not follow from sums over the
            examples. The message lists each such place.
    """
    for name, function in (("loss", loss), ("predict", predict), ("taps", taps)):
        if not callable(function) and (function is not None or name == "loss"):
            raise TypeError(f"{name} must be a function, got {type(function).__name__}")
    chosen = named(metrics, ["loss", "num_examples"])
    if chosen and predict is None:
        raise ValueError("metrics read the model's outputs; give predict=lambda params, x: ...")
    check_jax()
    from hansa.learning.models._jax_conversion import Conversion
    from hansa.learning.models._jax_functions import Functions

    functions = Functions(params, state, example_batch, loss, predict, taps)
    native, weights_type = Conversion(functions, chosen).model()
    assert isinstance(weights_type, StructWithPythonType)
    return JaxModel(native, functions.batch_type, weights_type, functions.trees)
