"""Models from Keras 3 and from Keras 2."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hansa._errors import shows_users_line
from hansa.learning._keras_objects import is_keras
from hansa.learning._tracing import tensor_specs
from hansa.learning.metrics._keras import create_functional_metric_fns, make_metric
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._variable import VariableModel


def _check_class(value: object, class_path: str, what: str) -> None:
    if not is_keras(value, class_path):
        raise TypeError(f"{what} must be a keras.{class_path}, got {type(value).__name__}")


def _checked_spec(input_spec: Any) -> Any:
    spec = tensor_specs(input_spec)
    is_pair = isinstance(spec, (Sequence, Mapping)) and len(spec) == 2
    if not is_pair or (isinstance(spec, Mapping) and set(spec) != {"x", "y"}):
        raise ValueError(
            "input_spec must be the features and the labels, as a pair or under the keys 'x' and "
            f"'y'; got {spec}"
        )
    return spec


def _weighted_losses(model: Any, loss: Any, loss_weights: Any) -> list[tuple[Any, float]]:
    if not isinstance(loss, list):
        if loss_weights is not None:
            raise ValueError("loss_weights needs a list of losses")
        loss = [loss]
    elif getattr(model, "outputs", None) and len(loss) != len(model.outputs):
        raise ValueError(f"the model has {len(model.outputs)} outputs, but {len(loss)} losses")
    if not loss:
        raise ValueError("the list of losses is empty")
    weights = [1.0] * len(loss) if loss_weights is None else list(loss_weights)
    if len(weights) != len(loss):
        raise ValueError(f"there are {len(loss)} losses, but {len(weights)} loss_weights")
    for function, weight in zip(loss, weights, strict=True):
        _check_class(function, "losses.Loss", "a loss")
        if not isinstance(weight, numbers.Real):
            raise TypeError(f"loss_weights must be numbers, got {weight!r}")
    return list(zip(loss, map(float, weights), strict=True))


@shows_users_line
def from_keras_model(
    keras_model: Any,
    loss: Any,
    input_spec: Any,
    loss_weights: Sequence[float] | None = None,
    metrics: Sequence[Any] | None = None,
) -> VariableModel:
    """A Keras model, with its loss and metrics, for the learning algorithms.

    A step is that of `Model.fit`, with the model's masks, regularizers and constraints, and any
    `train_step` of its own. Besides `metrics` and those that its layers keep, the model reports
    `loss` (with the regularizers), `num_examples` and `num_batches`.

    Args:
        keras_model: A model of Keras 3 or of tf-keras that is not compiled.
        loss: A Keras loss, which serves every output, or a list with one for each.
        input_spec: The specs or the type of a batch: a pair, or a mapping with `x` and `y`.
        loss_weights: A factor for each of several losses.
        metrics: Keras metrics, or functions that make them.
    """
    from hansa.learning.models._adapters import KerasModel

    _check_class(keras_model, "Model", "keras_model")
    if getattr(keras_model, "compiled", False) or getattr(keras_model, "_is_compiled", False):
        raise ValueError("keras_model must not be compiled; give the loss and the metrics here")
    if not isinstance(metrics, (list, tuple, type(None))):
        raise TypeError(f"metrics must be a list, got {type(metrics).__name__}")
    losses = _weighted_losses(keras_model, loss, loss_weights)
    made = [make_metric(metric) for metric in metrics or ()]
    return KerasModel(keras_model, _checked_spec(input_spec), losses, made)


@shows_users_line
def functional_model_from_keras(
    keras_model: Any,
    loss_fn: Callable[..., Any],
    input_spec: Any,
    metrics_constructor: Callable[[], Any] | Mapping[str, Callable[[], Any]] | None = None,
) -> FunctionalModel:
    """A Keras model as pure functions, whose initial weights are those that it has now.

    Its masks, regularizers and constraints apply. A model that changes its own weights, as batch
    normalization does, or that has a step of its own, is refused; `from_keras_model` takes those.

    Args:
        keras_model: A Keras model, or a function that makes one.
        loss_fn: A Keras loss.
        input_spec: The specs or the type of a batch: a pair, or a mapping with `x` and `y`.
        metrics_constructor: As for `metrics.create_functional_metric_fns`.
    """
    from hansa.learning.models._keras_functional import KerasFunctionalModel

    is_maker = callable(keras_model) and not is_keras(keras_model, "Model")
    model = keras_model() if is_maker else keras_model
    _check_class(model, "Model", "keras_model")
    spec = _checked_spec(input_spec)
    metrics = {}
    if metrics_constructor is not None:
        metrics["metrics_fns"] = create_functional_metric_fns(metrics_constructor)
    return KerasFunctionalModel(model, loss_fn, spec, **metrics)
