"""Ready-made parts of a learning process, and their composition."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

from hansa import _computation, _core
from hansa._computation import Computation
from hansa._errors import shows_users_line
from hansa._intrinsics import federated_map
from hansa._traced import federated_computation
from hansa._types import StructType, Type, to_type
from hansa.learning import _nest
from hansa.learning._options import ClientWeighting, LoopImplementation
from hansa.learning._tracing import trace
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._weights import ModelWeights
from hansa.learning.optimizers._lowered import lower_optimizer
from hansa.learning.templates._processes import (
    ClientWorkProcess,
    DistributionProcess,
    FinalizerProcess,
    LearningProcess,
    learning_process_from_native,
    wrap_parts,
)
from hansa.learning.templates._training import Training, check_class
from hansa.templates import AggregationProcess, MeasuredProcessOutput


def _within_constraints(
    finalizer: FinalizerProcess, constraining: _core.Expr | None
) -> FinalizerProcess:
    if constraining is None:
        return finalizer

    def step(state: Any, weights: Any, update: Any) -> Any:
        output = finalizer.next(state, weights, update)
        result = federated_map(_computation.wrap(constraining), (weights, output.result))
        return MeasuredProcessOutput(output.state, result, output.measurements)

    return FinalizerProcess(
        finalizer.initialize,
        federated_computation(step, finalizer.next.type_signature.parameter),
        get_hparams_fn=finalizer.get_hparams,
        set_hparams_fn=finalizer.set_hparams,
    )


@shows_users_line
def compose_learning_process(
    initial_model_weights_fn: Computation,
    model_weights_distributor: DistributionProcess,
    client_work: ClientWorkProcess,
    model_update_aggregator: AggregationProcess,
    model_finalizer: FinalizerProcess,
) -> LearningProcess:
    """The process whose round runs the four parts in turn.

    Its state is a `LearningAlgorithmState`, and its metrics have each part's measurements.
    """
    weights = _computation.checked(initial_model_weights_fn, "initial_model_weights_fn")
    check_class(model_weights_distributor, DistributionProcess, "model_weights_distributor")
    check_class(client_work, ClientWorkProcess, "client_work")
    check_class(model_update_aggregator, AggregationProcess, "model_update_aggregator")
    check_class(model_finalizer, FinalizerProcess, "model_finalizer")
    parts = _core.learning.compose(
        weights._tagged,
        model_weights_distributor._parts,
        client_work._parts,
        model_update_aggregator._native,
        _within_constraints(model_finalizer, client_work._constraining)._parts,
    )
    return learning_process_from_native(parts)


@shows_users_line
def build_broadcast_process(value_type: Type) -> DistributionProcess:
    """Sends the weights as they are."""
    spec = to_type(value_type)
    if not spec._native.is_local:
        raise TypeError(f"value_type must be unplaced, got {spec}")
    return DistributionProcess(*wrap_parts(_core.learning.broadcast_process(spec._native)))


@shows_users_line
def build_model_delta_client_work(
    model_fn: Any,
    optimizer: Any,
    client_weighting: ClientWeighting,
    metrics_aggregator: Callable[..., Any] | None = None,
    *,
    loop_implementation: LoopImplementation = LoopImplementation.DATASET_REDUCE,
    average_statistics: bool = True,
) -> ClientWorkProcess:
    """FedAvg's work: a pass of `optimizer`. The update is the old weights minus the new.

    If a step changes non-trainable weights, a client's result also has their change, `statistics`,
    which `compose_learning_process` averages. `average_statistics=False` freezes them instead.
    """
    training = Training(
        model_fn,
        client_weighting=client_weighting,
        metrics_aggregator=metrics_aggregator,
        extras={"average_statistics": average_statistics},
    )
    options = training.options(training.client_optimizer(optimizer))
    parts = _core.learning.fed_avg_client_work(training.model.native, options)
    first, step, get, put = wrap_parts(parts)
    work = ClientWorkProcess(first, step, get_hparams_fn=get, set_hparams_fn=put)
    work._constraining = training.model.native.constraining()
    return work


def build_functional_model_delta_client_work(
    *,
    model: FunctionalModel,
    optimizer: Any,
    client_weighting: ClientWeighting,
    metrics_aggregator: Callable[..., Any] | None = None,
    loop_implementation: LoopImplementation = LoopImplementation.DATASET_REDUCE,
) -> ClientWorkProcess:
    """`build_model_delta_client_work` for a functional model."""
    check_class(model, FunctionalModel, "model")
    return build_model_delta_client_work(model, optimizer, client_weighting, metrics_aggregator)


def reject_non_finite_update(state: Any, update: Any) -> tuple[Any, Any]:
    """Whether the update has a NaN or an infinity, and the measurement `update_non_finite`."""
    import tensorflow as tf

    finite = [tf.reduce_all(tf.math.is_finite(part)) for part in _nest.flatten(update)]
    rejected = tf.logical_not(tf.reduce_all(tf.cast(finite, tf.bool)))
    return rejected, collections.OrderedDict(update_non_finite=tf.cast(rejected, tf.int32))


@shows_users_line
def build_apply_optimizer_finalizer(
    optimizer_fn: Any,
    model_weights_type: StructType,
    should_reject_update: Callable[[Any, Any], tuple[Any, Any]] = reject_non_finite_update,
) -> FinalizerProcess:
    """Takes the update as the gradient of the trainable weights.

    `should_reject_update`, written in TensorFlow, is given the optimizer's new state and the
    update. It gives whether to leave everything as it was, and the measurements.
    """
    if getattr(model_weights_type, "python_container", None) is not ModelWeights:
        raise TypeError(f"model_weights_type must be that of ModelWeights: {model_weights_type!r}")
    optimizer = lower_optimizer(optimizer_fn, "optimizer_fn")
    parts = _core.learning.apply_optimizer_finalizer(optimizer, model_weights_type._native)
    first, step, get, put = wrap_parts(parts)
    if should_reject_update is not reject_non_finite_update:
        (descend,) = wrap_parts([optimizer.step(model_weights_type["trainable"]._native)])
        step = _guarded_step(descend, should_reject_update, step.type_signature.parameter)
    return FinalizerProcess(first, step, get_hparams_fn=get, set_hparams_fn=put)


def _guarded_step(descend: Computation, should_reject: Callable[..., Any], parameter: Any) -> Any:
    import tensorflow as tf

    def step(state: Any, weights: ModelWeights, update: Any) -> Any:
        proposed = descend(state, weights.trainable, update)
        rejected, measurements = tf.function(should_reject)(proposed[0], update)
        state, trainable = _nest.map_leaves(
            lambda old, new: tf.where(rejected, old, new), (state, weights.trainable), proposed
        )
        return state, ModelWeights(trainable, weights.non_trainable), measurements

    local = trace(step, *(placed.member for placed in parameter))
    return federated_computation(
        lambda state, weights, update: MeasuredProcessOutput(
            *federated_map(local, (state, weights, update))
        ),
        parameter,
    )
