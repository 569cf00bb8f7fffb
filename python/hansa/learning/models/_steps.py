"""Traces a model that is written in TensorFlow into the computations of a C++ model."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence, Set
from typing import Any

import tensorflow as tf

from hansa import _core
from hansa._types import TensorType, to_type
from hansa.learning import _nest
from hansa.learning._keras_objects import tf_variables, variable_name
from hansa.learning._keras_taps import tapping
from hansa.learning._replay import Recording
from hansa.learning._tracing import tensor_specs, trace
from hansa.learning.metrics._finalizers import finalize
from hansa.learning.models._adapters import KerasModel, count_rows, functional_loss
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._lowered_model import LoweredModel
from hansa.learning.models._measured import MeasuredModel
from hansa.learning.models._reconstruction_adapters import WholeModel
from hansa.learning.models._variable import BatchOutput, VariableModel, split_batch
from hansa.learning.models._weights import ModelWeights


def _outcome(
    output: BatchOutput, taps: Any, tape: Any, trainable: Any, training: bool, unused: set[int]
) -> dict[str, Any]:
    """`unused` gains the places of the weights that the loss does not depend on."""
    examples = output.num_examples
    outcome = {
        "loss": 0.0 if output.loss is None and not training else output.loss,
        "examples": count_rows(output.predictions) if examples is None else examples,
    }
    if training:
        if output.loss is None:
            raise ValueError("the model's forward_pass gives no loss, so it cannot be trained")
        gradients = tape.gradient(output.loss, trainable)
        unused.update([index for index, gradient in enumerate(gradients) if gradient is None])
        outcome["gradients"] = [
            tf.zeros(weight.shape, weight.dtype)
            if gradient is None
            else tf.ensure_shape(tf.convert_to_tensor(gradient), weight.shape)
            for gradient, weight in zip(gradients, trainable, strict=True)
        ]
    outcome = {
        name: value if name == "gradients" else tf.convert_to_tensor(value)
        for name, value in outcome.items()
    }
    if all(isinstance(leaf, tf.Tensor) for leaf in tf.nest.flatten(output.predictions)):
        outcome["outputs"] = _nest.map_leaves(lambda leaf: leaf, output.predictions)
    return {**outcome, "taps": taps}


def _features_spec(model: VariableModel | FunctionalModel) -> Any:
    return split_batch(tensor_specs(model.input_spec))[0]


def _constraint(variable: Any) -> _core.Expr:
    spec = TensorType(tf.as_dtype(variable.dtype).as_numpy_dtype, tuple(variable.shape))

    def apply(weight: Any) -> Any:
        constrained = tf.cast(variable.constraint(weight), weight.dtype)
        return tf.ensure_shape(constrained, weight.shape)

    recording = Recording(apply, tensor_specs(spec))
    if recording.other_variables([]):
        raise ValueError(
            f"the constraint of '{variable_name(variable)}' reads a variable, but is applied to "
            "that weight alone; give it constants instead"
        )
    return trace(lambda weight: recording.replay([], [], weight)[0], spec)._native


def _lower(
    model: VariableModel | FunctionalModel,
    names: Sequence[str],
    initial_weights: ModelWeights,
    initial_totals: Callable[[], Any],
    step: Callable[[bool], Callable[[Any, Any, Any], dict[str, Any]]],
    predict: Callable[[], Callable[[Any, Any], Any]],
    finalizers: Any,
    variables: Sequence[Any],
    unused: Set[int],
    keeps_state: bool = False,
) -> LoweredModel:
    first_weights = trace(lambda: _nest.map_leaves(tf.constant, initial_weights))
    first_totals = trace(initial_totals)
    weights_type = first_weights.type_signature.result
    totals_type = first_totals.type_signature.result
    batch_type = to_type(tensor_specs(model.input_spec))

    @functools.cache
    def traced_step(training: bool) -> _core.Expr:
        replay = step(training)

        def typed(weights: Any, totals: Any, batch: Any) -> Any:
            outcome = replay(weights, totals, batch)
            if training:
                outcome["gradients"] = _nest.pack(weights.trainable, outcome["gradients"])
            outcome["totals"] = _nest.map_leaves(
                lambda old, new: tf.ensure_shape(new, old.shape), totals, outcome["totals"]
            )
            return collections.OrderedDict(outcome)

        return trace(typed, weights_type, totals_type, batch_type)._native

    def unreached() -> list[str]:
        traced_step(True)
        return [names[index] for index in sorted(unused)]

    metrics = trace(lambda t: finalize(finalizers, t["report"] if keeps_state else t), totals_type)
    names = [name if names.count(name) == 1 else f"{name}.{at}" for at, name in enumerate(names)]
    native = _core.learning.traced_model(
        batch_type._native,
        names,
        first_weights._native,
        first_totals._native,
        traced_step,
        metrics._native,
        lambda: trace(predict(), weights_type, to_type(_features_spec(model)))._native,
        {names[at]: _constraint(v) for at, v in enumerate(variables) if v.constraint is not None},
        unreached,
        getattr(model, "_ignored_label", None),
    )
    types = weights_type, batch_type, totals_type, metrics.type_signature.result
    return LoweredModel(native, model, *types, finalizers, keeps_state, variables)


def lower_variable_model(model: VariableModel, training: bool) -> LoweredModel:
    """Each step starts the model's variables from its arguments, and reads them at its end."""
    spec = tensor_specs(model.input_spec)
    forward = model.forward if isinstance(model, MeasuredModel) else model.forward_pass
    unused: set[int] = set()

    @functools.cache
    def record(training: bool) -> Recording:
        def one_batch(batch: Any) -> dict[str, Any]:
            with tf.GradientTape(watch_accessed_variables=training) as tape, tapping() as taps:
                if training:
                    # Keras 3 does not tell TensorFlow when a layer that was built frozen thaws.
                    tape.watch(tf_variables(_nest.flatten(model.trainable_variables)))
                output = forward(batch, training=training)
            trainable = tf_variables(_nest.flatten(model.trainable_variables))
            return _outcome(output, taps, tape, trainable, training, unused)

        return Recording(one_batch, spec)

    # Some models and metrics make their variables when they first run.
    first = record(training)
    weights = ModelWeights.from_model(model)
    variables = tf_variables(_nest.flatten(weights))
    trainable = _nest.flatten(weights.trainable)
    kept = tf_variables(_nest.flatten(model.local_variables))
    # Such as the state of a stateful RNN, which lasts from batch to batch on one client.
    unlisted = first.other_variables([*variables, *kept])
    kept += unlisted
    first_values = [variable.numpy() for variable in (*variables, *kept)]
    report = None
    if unlisted or not isinstance(model, MeasuredModel):
        report = Recording(lambda: model.report_local_unfinalized_metrics())

    def totals_of(values: Sequence[Any]) -> Any:
        """From the values of the weights and then of `kept`."""
        own = tuple(map(tf.convert_to_tensor, values[len(variables) :]))
        if report is None:
            assert isinstance(model, MeasuredModel)
            return _nest.pack(model.metric_variables(), own)
        reported, _ = report.replay([*variables, *kept], values)
        return collections.OrderedDict(report=reported, kept=own)

    def step(training: bool) -> Callable[[Any, Any, Any], dict[str, Any]]:
        recording = record(training)
        written = {id(variable.handle) for variable in recording.written_variables()}
        # Keras 2 counts the variables of a layer's metrics among the weights.
        written -= {id(variable.handle) for variable in kept}
        moved = {at for at, v in enumerate(tf_variables(trainable)) if id(v.handle) in written}
        moves = training and bool(moved)
        if training:
            # What the pass itself changes must not be put back.
            unused.difference_update(moved)

        def replay(weights: Any, totals: Any, batch: Any) -> dict[str, Any]:
            values = _nest.flatten((weights, totals if report is None else totals["kept"]))
            outcome, last = recording.replay([*variables, *kept], values, batch)
            changed = zip(variables, values, last, strict=False)
            after = _nest.pack(
                weights, (new if id(v.handle) in written else old for v, old, new in changed)
            )
            moved = {"trainable": after.trainable} if moves else {}
            return {
                **outcome,
                "totals": totals_of(last),
                "non_trainable": after.non_trainable,
                **moved,
            }

        return replay

    def predict() -> Callable[[Any, Any], Any]:
        outputs = model.logits if isinstance(model, KerasModel) else model.predict_on_batch
        recording = Recording(lambda x: outputs(x, training=False), _features_spec(model))
        return lambda given, x: recording.replay(variables, _nest.flatten(given), x)[0]

    if isinstance(model, (KerasModel, WholeModel)):
        names, trainable = model.weight_names(), model.trainable_weights
    else:
        names = [variable_name(variable) for variable in _nest.flatten(weights)]
    return _lower(
        model,
        names,
        weights.convert_variables_to_arrays(),
        lambda: totals_of(first_values),
        step,
        predict,
        model.metric_finalizers(),
        trainable,
        unused,
        keeps_state=report is not None,
    )


def lower_functional_model(model: FunctionalModel) -> LoweredModel:
    """Its weights are named by place, as in "trainable.0"."""
    initial = ModelWeights(*map(tuple, model.initial_weights))
    first_totals = Recording(model.initialize_metrics_state)
    unused: set[int] = set()
    weights_spec = _nest.map_leaves(
        lambda weight: tf.TensorSpec.from_tensor(tf.constant(weight)), tuple(initial)
    )

    def step(training: bool) -> Callable[[Any, Any, Any], dict[str, Any]]:
        def one_batch(weights: Any, totals: Any, batch: Any) -> dict[str, Any]:
            x, y, sample_weight = split_batch(batch)
            with tf.GradientTape(watch_accessed_variables=False) as tape, tapping() as taps:
                if training:
                    tape.watch(weights[0])
                predictions = model.predict_on_batch(weights, x, training)
                loss = functional_loss(model, predictions, y, sample_weight)
            output = BatchOutput(loss, predictions, count_rows(predictions))
            outcome = _outcome(output, taps, tape, list(weights[0]), training, unused)
            counted = model.update_metrics_state(totals, y, output, sample_weight)
            return {**outcome, "totals": counted}

        specs = weights_spec, first_totals.result_specs, tensor_specs(model.input_spec)
        recording = Recording(one_batch, *specs)
        for variable in recording.written_variables():
            raise ValueError(
                f"a FunctionalModel changes the variable '{variable_name(variable)}', which would "
                "be lost after each batch; use a VariableModel, or from_keras_model"
            )

        def replay(weights: Any, totals: Any, batch: Any) -> dict[str, Any]:
            outcome, _ = recording.replay([], [], weights, totals, batch)
            return {**outcome, "non_trainable": weights.non_trainable}

        return replay

    def predict() -> Callable[[Any, Any], Any]:
        specs = weights_spec, _features_spec(model)
        recording = Recording(lambda weights, x: model._logits(weights, x), *specs)
        return lambda weights, x: recording.replay([], [], weights, x)[0]

    names = [
        f"{field}.{index}"
        for field, part in zip(initial._fields, initial, strict=True)
        for index in range(len(part))
    ]
    return _lower(
        model,
        names,
        initial,
        lambda: first_totals.replay([], [])[0],
        step,
        predict,
        model.finalize_metrics,
        model._keras_weights,
        unused,
    )
