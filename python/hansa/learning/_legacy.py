"""The builders of TFF's earlier releases, which research code still calls."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

from hansa import _core, aggregators
from hansa._computation import ConcreteComputation
from hansa._errors import shows_users_line
from hansa._intrinsics import federated_broadcast, federated_map, federated_value, federated_zip
from hansa._placements import SERVER
from hansa._traced import federated_computation
from hansa._types import SequenceType, member_of, to_type, type_at_clients, type_at_server
from hansa.learning import _nest
from hansa.learning._options import ClientWeighting
from hansa.learning.metrics import MetricsAggregatorType
from hansa.learning.models._lowered import lower_model
from hansa.learning.models._weights import ModelWeights, type_of
from hansa.learning.templates._processes import (
    DistributionProcess,
    LearningAlgorithmState,
    learning_process_from_native,
    wrap_parts,
)
from hansa.learning.templates._training import Training, aggregate_metrics
from hansa.templates import IterativeProcess, MeasuredProcess


class ServerState(NamedTuple):
    """The state of `build_federated_averaging_process`."""

    model: Any
    optimizer_state: Any
    delta_aggregate_state: Any
    model_broadcast_state: Any


class AveragingProcess(IterativeProcess):
    """Its `next` gives the pair of a `ServerState` and the metrics."""

    @property
    def get_model_weights(self) -> ConcreteComputation:
        """Gives the model's weights in a state."""
        spec = member_of(self.state_type)
        select: ConcreteComputation = federated_computation(lambda state: state.model, spec)
        return select


def _server_state(state: Any) -> Any:
    parts = state.global_model_weights, state.finalizer, state.aggregator, state.distributor
    return federated_zip(ServerState(*parts))


def _distributor(process: MeasuredProcess | None) -> DistributionProcess | None:
    return None if process is None else DistributionProcess(process.initialize, process.next)


@shows_users_line
def build_federated_averaging_process(
    model_fn: Any,
    client_optimizer_fn: Any,
    server_optimizer_fn: Any = None,
    *,
    client_weighting: ClientWeighting | None = None,
    broadcast_process: MeasuredProcess | None = None,
    model_update_aggregation_factory: aggregators.AggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    use_experimental_simulation_loop: bool = False,
) -> AveragingProcess:
    """`algorithms.build_weighted_fed_avg` in its older form.

    The weights are `state.model`, and the metrics are `broadcast`, `aggregation` and `train`.
    """
    factory = model_update_aggregation_factory
    if isinstance(factory, aggregators.UnweightedAggregationFactory):
        if client_weighting is ClientWeighting.NUM_EXAMPLES:
            raise ValueError("an unweighted aggregator cannot weigh clients by their examples")
        client_weighting = ClientWeighting.UNIFORM
        factory = aggregators.as_weighted_aggregator(factory)
    distributor = _distributor(broadcast_process)
    training = Training(
        model_fn, server_optimizer_fn, client_weighting, distributor, factory, metrics_aggregator
    )
    options = training.options(training.plain_optimizer(client_optimizer_fn))
    parts = _core.learning.fed_avg(training.model.native, options)
    process = learning_process_from_native(parts)

    def step(server_state: Any, federated_dataset: Any) -> tuple[Any, Any]:
        model, optimizer, aggregate, broadcast = server_state
        nothing = federated_value((), SERVER)
        state = LearningAlgorithmState(model, broadcast, nothing, aggregate, optimizer)
        output = process.next(federated_zip(state), federated_dataset)
        metrics = collections.OrderedDict(
            broadcast=output.metrics.distributor,
            aggregation=output.metrics.aggregator,
            train=output.metrics.client_work.train,
        )
        return _server_state(output.state), federated_zip(metrics)

    initialize = federated_computation(lambda: _server_state(process.initialize()))
    data = type_at_clients(SequenceType(training.model.batch_type))
    return AveragingProcess(
        initialize, federated_computation(step, initialize.type_signature.result, data)
    )


@shows_users_line
def build_federated_evaluation(
    model_fn: Any,
    broadcast_process: MeasuredProcess | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    use_experimental_simulation_loop: bool = False,
) -> ConcreteComputation:
    """The computation from the weights and the clients' data to the metrics, under `eval`."""
    model = lower_model(model_fn, training=False)
    distributor = _distributor(broadcast_process)
    if distributor is not None and _nest.flatten(member_of(distributor.state_type)):
        raise ValueError("broadcast_process must have no state, since evaluation keeps none")
    (one_client,) = wrap_parts([_core.learning.evaluation_pass(model.native)])
    aggregate = aggregate_metrics(model, metrics_aggregator)

    def evaluate(server_model_weights: Any, federated_dataset: Any) -> Any:
        if distributor is None:
            weights = federated_broadcast(server_model_weights)
        else:
            weights = distributor.next(distributor.initialize(), server_model_weights).result
        totals = federated_map(one_client, (weights, federated_dataset))
        return federated_zip(collections.OrderedDict(eval=aggregate(totals)))

    data = type_at_clients(SequenceType(model.batch_type))
    evaluation: ConcreteComputation = federated_computation(
        evaluate, type_at_server(model.weights_type), data
    )
    return evaluation


def state_with_new_model_weights(
    server_state: ServerState,
    trainable_weights: Sequence[Any],
    non_trainable_weights: Sequence[Any],
) -> ServerState:
    """A state of `build_federated_averaging_process` with other weights of the same shapes."""
    given = ModelWeights(trainable_weights, non_trainable_weights)
    weights = _nest.map_leaves(lambda _, new: new, server_state.model, given)
    to_type(type_of(server_state.model)).check_assignable_from(type_of(weights))
    return server_state._replace(model=weights)
