"""Runs a Keras model's own `train_step`, `test_step`, `compute_loss` or `compute_metrics`.

For the while, the model looks compiled: stand-ins for the optimizer and the metrics note what the
step gives them. The algorithm's own optimizer then applies the step's gradients.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn
from unittest import mock

import tensorflow as tf

from hansa.learning._keras_losses import Losses, with_penalties
from hansa.learning._keras_objects import is_keras_2, layer_metrics, own_methods, tf_variables
from hansa.learning._tracing import keeps_python


class StepOutput(NamedTuple):
    """What a step has made of a batch."""

    # In training, its gradients are those that the step gave to the optimizer.
    loss: Any
    # The labels and the outputs that metrics should see. There are none if no output was seen.
    compared: tuple[Any, Any] | None
    # The numbers that the step returned, but for the loss and the results of metrics.
    logs: dict[str, Any]
    # The labels, the outputs and the sample weights of the step's last call of the loss, if any.
    scored: tuple[Any, Any, Any] | None


def _step_name(training: bool) -> str:
    return "train_step" if training else "test_step"


def has_own_step(model: Any, training: bool) -> bool:
    """Whether the step of that mode, or a method that it calls, is not Keras's."""
    return bool({_step_name(training), "compute_loss", "compute_metrics"} & set(own_methods(model)))


def _refuse(model: Any, reason: str) -> NoReturn:
    raise ValueError(f"cannot run the step that {type(model).__name__} defines: {reason}")


class _Optimizer:
    """Keeps the gradients, and the place in the graph at which they came."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._graph = tf.compat.v1.get_default_graph()
        self._pairs: list[tuple[Any, Any]] | None = None
        self._earlier_ops = 0

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse(
            self._model,
            f"it uses self.optimizer.{name}, but the optimizer is the algorithm's, and a step can "
            "only give it gradients",
        )

    @keeps_python
    def apply_gradients(self, grads_and_vars: Any, **_: Any) -> None:
        if self._pairs is not None or tf.compat.v1.get_default_graph() is not self._graph:
            _refuse(self._model, "it must apply gradients once, and in no branch, loop or function")
        self._pairs = list(grads_and_vars)
        self._earlier_ops = len(self._graph.get_operations())

    @keeps_python
    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        weights = trainable_variables or self._model.trainable_weights
        self.apply_gradients(zip(grads, weights, strict=True))

    @keeps_python
    def compute_gradients(self, loss: Any, var_list: Any, tape: Any = None) -> Any:
        if tape is None or callable(loss):
            _refuse(self._model, "it must give the optimizer a loss that is a tensor, and its tape")
        return list(zip(tape.gradient(loss, var_list), var_list, strict=True))

    @keeps_python
    def minimize(self, loss: Any, var_list: Any, tape: Any = None) -> None:
        self.apply_gradients(self.compute_gradients(loss, var_list, tape))

    @keeps_python
    def scale_loss(self, loss: Any) -> Any:
        return loss

    @keeps_python
    def _with_gradients(self, loss: Any) -> Any:
        """A tensor with the value of `loss`, whose gradients are those that were applied."""
        if self._pairs is None:
            _refuse(self._model, "it gives self.optimizer no gradients; use no other optimizer")
        handles = {id(v.handle) for v in tf_variables(self._model.trainable_weights)}
        inner = {id(inside) for outside, inside in self._graph.captures if id(outside) in handles}
        later = self._graph.get_operations()[self._earlier_ops :]
        if any(id(tensor) in inner for op in later for tensor in op.inputs):
            _refuse(
                self._model,
                "it uses trainable weights after it applies the gradients; move that before, or "
                "into a constraint",
            )
        total = tf.stop_gradient(loss)
        for gradient, weight in self._pairs:
            if id(weight.handle) not in handles:
                _refuse(self._model, f"it must apply no gradient to '{weight.name}', or only one")
            handles.remove(id(weight.handle))
            if gradient is not None:
                value = tf.convert_to_tensor(weight)
                slope = tf.custom_gradient(_given)(tf.convert_to_tensor(gradient))
                zero = tf.reduce_sum(slope * (value - tf.stop_gradient(value)))
                total += tf.cast(zero, total.dtype)
        return total


@keeps_python
def _given(gradient: Any) -> Any:
    """A constant to TensorFlow, but marked, so that its gradient is refused and not taken for 0."""
    return tf.stop_gradient(gradient), lambda _: None


class _Metric:
    """Keeps the arguments of the last update."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.metrics = [self]
        self.given: tuple[Any, ...] = ()

    @keeps_python
    def update_state(self, *arguments: Any, **named: Any) -> None:
        self.given = (*arguments, *(named[x] for x in ("values", "y_true", "y_pred") if x in named))

    @keeps_python
    def result(self) -> dict[str, Any]:
        return {}


class _Loss(_Metric):
    """The losses that `from_keras_model` was given. It keeps their labels and outputs."""

    def __init__(self, model: Any, losses: Losses, tracker: _Metric) -> None:
        super().__init__("compile_loss")
        self._losses = losses
        self.metrics = [tracker] if is_keras_2(model) else []
        self.values: list[Any] = []

    def __call__(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, regularization_losses: Any = None
    ) -> Any:
        self.update_state(y_true, y_pred, sample_weight)
        loss = self._losses(y_true, y_pred, sample_weight)
        self.values.append(with_penalties(loss, regularization_losses or ()))
        return self.values[-1]


@contextlib.contextmanager
def _attributes(owner: Any, **values: Any) -> Iterator[None]:
    """Sets them for a while, past Keras's tracking."""
    held = vars(owner)
    earlier = {name: held[name] for name in values if name in held}
    held.update(values)
    try:
        yield
    finally:
        for name in values:
            del held[name]
        held.update(earlier)


def _noting(function: Callable[..., Any], note: Callable[..., None]) -> Callable[..., Any]:
    """`note` is given the result and the arguments of each call."""

    def noted(*arguments: Any, **named: Any) -> Any:
        result = function(*arguments, **named)
        note(result, *arguments, **named)
        return result

    return noted


class _Observer:
    """What passes between a step and the rest of Keras."""

    def __init__(self, model: Any, losses: Losses) -> None:
        self._model = model
        self._given = losses.structure if len(losses.given) > 1 else losses.given[0]
        self.optimizer = _Optimizer(model)
        self._tracker, self._metrics = _Metric("loss"), _Metric("compile_metrics")
        self._loss = _Loss(model, losses, self._tracker)
        self._outputs: list[Any] = []
        self._totals: list[Any] = []
        # Each result that one of the model's own metrics gave, and that metric's last update.
        self._results: list[tuple[Any, _Metric]] = []

    def _compiled(self) -> dict[str, Any]:
        shared = {"optimizer": self.optimizer, "loss": self._given}
        if is_keras_2(self._model):
            parts = {"compiled_loss": self._loss, "compiled_metrics": self._metrics}
            return {**shared, **parts, "_is_compiled": True}
        parts = {"_compile_loss": self._loss, "_compile_metrics": self._metrics}
        return {**shared, **parts, "_loss_tracker": self._tracker, "compiled": True}

    def _watching(self, metric: Any) -> contextlib.AbstractContextManager[None]:
        last = self._tracker if metric.name == "loss" else _Metric(metric.name)
        return _attributes(
            metric,
            update_state=_noting(
                metric.update_state, lambda _, *x, **k: last.update_state(*x, **k)
            ),
            result=_noting(metric.result, lambda result: self._results.append((result, last))),
        )

    @keeps_python
    def observing(self) -> contextlib.ExitStack:
        model, kind = self._model, type(self._model)

        def note_outputs(outputs: Any, called: Any, *_: Any, **__: Any) -> None:
            if called is model:
                self._outputs.append(outputs)

        compute_loss = _noting(model.compute_loss, lambda loss, *_, **__: self._totals.append(loss))
        with contextlib.ExitStack() as stack:
            stack.enter_context(_attributes(model, compute_loss=compute_loss, **self._compiled()))
            call = _noting(kind.__call__, note_outputs)
            stack.enter_context(mock.patch.object(kind, "__call__", call))
            for metric in layer_metrics(model):
                stack.enter_context(self._watching(metric))
            return stack.pop_all()

    @keeps_python
    def conclude(self, logs: Any, labels: Any, training: bool) -> StepOutput:
        numbers = {}
        for name, value in (logs if isinstance(logs, Mapping) else {}).items():
            source = next((last for result, last in self._results if result is value), None)
            if source is not None:
                # The result is a mean over all batches so far.
                value = source.given[0] if name == "loss" and source.given else None
            if value is not None and not isinstance(value, Mapping):
                numbers[name] = tf.reduce_mean(tf.cast(value, tf.float32))
        known = [numbers.pop("loss")] if "loss" in numbers else []
        known += [*self._tracker.given[:1], *self._totals[:1], *self._loss.values[:1]]
        if not known:
            _refuse(self._model, f"{_step_name(training)} must return a mapping with 'loss'")
        loss = tf.reduce_mean(tf.cast(known[0], tf.float32))
        compared = self._metrics.given or self._loss.given or (labels, *self._outputs)
        return StepOutput(
            self.optimizer._with_gradients(loss) if training else loss,
            (compared[0], compared[1]) if len(compared) > 1 else None,
            numbers,
            self._loss.given or None,
        )


def run_own_step(
    model: Any, losses: Losses, x: Any, y: Any, weights: Any, training: bool
) -> StepOutput:
    """Traces the step into the `tf.function` that calls this. No optimizer changes a weight."""
    step = getattr(model, _step_name(training))
    # A `tf.function` would hide the gradients in a graph of its own.
    step = getattr(step, "python_function", step)
    observer = _Observer(model, losses)
    with observer.observing():
        logs = step((x, y) if weights is None else (x, y, weights))
    return observer.conclude(logs, y, training)
