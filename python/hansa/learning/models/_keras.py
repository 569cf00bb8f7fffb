"""Models from Keras 3 and from Keras 2."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hansa._errors import shows_users_line
from hansa.learning._keras_objects import is_keras
from hansa.learning._tracing import tensor_specs
from hansa.learning.metrics._keras import create_functional_metric_fns
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._variable import VariableModel


def _check_class(value: object, class_path: str, what: str) -> None:
    if not is_keras(value, class_path):
        raise TypeError(f"{what} must be a keras.{class_path}, got {type(value).__name__}")


def _checked_spec(input_spec: Any) -> Any:
    spec = tensor_specs(input_spec)
    if isinstance(spec, Mapping):
        fits = set(spec) in ({"x", "y"}, {"x", "y", "w"}, {"x", "y", "sample_weight"})
    else:
        fits = isinstance(spec, Sequence) and len(spec) in (2, 3)
    if not fits:
        raise ValueError(
            "input_spec must be the features, the labels and perhaps sample weights, in a tuple or "
            f"under the keys 'x' and 'y', and 'w' or 'sample_weight'; got {spec}"
        )
    return spec


@shows_users_line
def from_keras_model(
    keras_model: Any,
    loss: Any,
    input_spec: Any,
    loss_weights: float | Sequence[float] | Mapping[str, float] | None = None,
    metrics: Sequence[Any] | Mapping[str, Any] | None = None,
    weighted_metrics: Sequence[Any] | Mapping[str, Any] | None = None,
) -> VariableModel:
    """A Keras model, with its loss and metrics, for the learning algorithms.

    A step is that of `Model.fit`, with the model's masks, regularizers and constraints, and any
    `train_step` of its own. Besides `metrics` and those that its layers keep, the model reports
    `loss` (with the regularizers), `num_examples` and `num_batches`.

    Args:
        keras_model: A model of Keras 3 or of tf-keras that is not compiled.
        loss: A Keras loss, its name or a function of `(y_true, y_pred)`, which serves every output.
            Or a list of those with one for each output, or a mapping by the outputs' names.
        input_spec: The specs or the type of a batch: `(x, y)` or `(x, y, sample_weight)`, or a
            mapping with `x`, `y`, and perhaps `w` or `sample_weight`.
        loss_weights: A factor for each output's loss, in a list or by name.
        metrics: Keras metrics, functions that make them, names, or functions of `(y_true, y_pred)`,
            in a list or by output. Sample weights do not apply to them.
        weighted_metrics: Likewise, but sample weights apply.

    Raises:
        ValueError: A part of the batch does not fit the model, a loss or a metric.
    """
    from hansa.learning._keras_losses import Losses
    from hansa.learning._keras_metrics import made_metrics
    from hansa.learning.models._adapters import KerasModel

    _check_class(keras_model, "Model", "keras_model")
    if getattr(keras_model, "compiled", False) or getattr(keras_model, "_is_compiled", False):
        raise ValueError("keras_model must not be compiled; give the loss and the metrics here")
    losses = Losses(keras_model, loss, loss_weights)
    made = made_metrics(metrics, "metrics"), made_metrics(weighted_metrics, "weighted_metrics")
    return KerasModel(keras_model, _checked_spec(input_spec), losses, *made)


@shows_users_line
def functional_model_from_keras(
    keras_model: Any,
    loss_fn: Any,
    input_spec: Any,
    metrics_constructor: Callable[[], Any] | Mapping[str, Callable[[], Any]] | None = None,
) -> FunctionalModel:
    """A Keras model as pure functions, whose initial weights are those that it has now.

    Its masks, regularizers and constraints apply. A model that changes its own weights, as batch
    normalization does, or that has a step of its own, is refused; `from_keras_model` takes those.

    Args:
        keras_model: A Keras model, or a function that makes one.
        loss_fn: As `from_keras_model`'s `loss`. A function that takes `sample_weight` is given all
            the labels and outputs at once.
        input_spec: As for `from_keras_model`. Sample weights apply to the loss alone.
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
