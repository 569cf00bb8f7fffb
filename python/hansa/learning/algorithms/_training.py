"""The synchronous training algorithms."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hansa import _core, aggregators
from hansa._errors import shows_users_line
from hansa.aggregators import UnweightedAggregationFactory, WeightedAggregationFactory, _of_run
from hansa.aggregators._factory import Weighted, real
from hansa.learning._options import ClientWeighting, LoopImplementation
from hansa.learning.metrics import MetricsAggregatorType
from hansa.learning.optimizers import build_sgdm
from hansa.learning.optimizers._lowered import lower_optimizer_of_rate
from hansa.learning.optimizers._target import Target
from hansa.learning.templates._processes import (
    DistributionProcess,
    LearningProcess,
    learning_process_from_native,
)
from hansa.learning.templates._training import Extras, Training, check_class

if TYPE_CHECKING:
    from typing_extensions import Unpack

_BY_EXAMPLES = ClientWeighting.NUM_EXAMPLES
_REDUCE = LoopImplementation.DATASET_REDUCE


def _build(
    algorithm: Callable[..., list[_core.Expr]],
    training: Training,
    options: _core.learning.TrainingOptions,
    *settings: Any,
) -> LearningProcess:
    parts = algorithm(training.model.native, options, *settings)
    return learning_process_from_native(parts)


def _ignoring_weights(
    factory: UnweightedAggregationFactory | None, what: str = "model_aggregator"
) -> WeightedAggregationFactory:
    if factory is None and what == "model_aggregator":
        factory = _of_run.default()
    if isinstance(factory, _of_run.RunAggregator):
        return factory
    if factory is None:
        # A rejected client has no weight, and its zeros must not shrink the mean.
        return Weighted(lambda _: _core.aggregators.mean_of_counted())
    check_class(factory, UnweightedAggregationFactory, what)
    return aggregators.as_weighted_aggregator(factory)


@shows_users_line
def build_weighted_fed_avg(
    model_fn: Any,
    client_optimizer_fn: Any,
    server_optimizer_fn: Any = None,
    *,
    client_weighting: ClientWeighting | None = _BY_EXAMPLES,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: WeightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    loop_implementation: LoopImplementation = _REDUCE,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """Federated averaging (McMahan et al. 2017).

    Each client makes one pass of its optimizer over its batches. The server's optimizer takes the
    mean of the updates as its gradient. A client whose update is not finite gets weight zero, and
    counts in no metric.

    Args:
        model_fn: A function that makes a `VariableModel`; or a `FunctionalModel` or a
            `SequentialModel`.
        client_optimizer_fn: An `Optimizer`, or a function that makes a Keras optimizer. It starts
            afresh for each client and round.
        server_optimizer_fn: Of the same kinds. By default, SGD at the rate 1.
        client_weighting: How much each client counts.
        model_distributor: By default, a broadcast.
        model_aggregator: By default, the weighted mean.
        metrics_aggregator: By default, `metrics.sum_then_finalize`.
        loop_implementation: Has no effect.
        **extras: `roles` maps patterns of weights' names to "averaged", "local" or "frozen".
            `average_statistics=False` freezes the non-trainable weights that a step changes, such
            as batch norm's, which otherwise become the clients' mean.
            With `per_client_metrics=True`, a round also gives `clients`.
    """
    training = Training(
        model_fn,
        server_optimizer_fn,
        client_weighting,
        model_distributor,
        model_aggregator,
        metrics_aggregator,
        extras,
    )
    options = training.options(training.client_optimizer(client_optimizer_fn))
    return _build(_core.learning.fed_avg, training, options)


def build_unweighted_fed_avg(
    model_fn: Any,
    client_optimizer_fn: Any,
    server_optimizer_fn: Any = None,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: UnweightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    loop_implementation: LoopImplementation = _REDUCE,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """`build_weighted_fed_avg` with all clients alike, as differential privacy needs."""
    return build_weighted_fed_avg(
        model_fn,
        client_optimizer_fn,
        server_optimizer_fn,
        client_weighting=ClientWeighting.UNIFORM,
        model_distributor=model_distributor,
        model_aggregator=_ignoring_weights(model_aggregator),
        metrics_aggregator=metrics_aggregator,
        **extras,
    )


@shows_users_line
def build_weighted_fed_avg_with_optimizer_schedule(
    model_fn: Any,
    client_learning_rate_fn: Callable[[Any], Any],
    client_optimizer_fn: Callable[[Any], Any],
    server_optimizer_fn: Any = None,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: WeightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    loop_implementation: LoopImplementation = _REDUCE,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """`build_weighted_fed_avg` with a clients' rate that changes, and that the metrics report.

    `client_learning_rate_fn` takes the number of rounds done, and is traced. `client_optimizer_fn`
    makes an optimizer of the rate.
    """
    training = Training(
        model_fn,
        server_optimizer_fn,
        None,
        model_distributor,
        model_aggregator,
        metrics_aggregator,
        extras,
    )
    target = Target(training.model, training.rule)
    optimizer = lower_optimizer_of_rate(client_optimizer_fn, training.model.on_arrays, target)
    options = training.options(optimizer, client_learning_rate_fn)
    return _build(_core.learning.fed_avg, training, options)


@shows_users_line
def build_weighted_fed_prox(
    model_fn: Any,
    proximal_strength: float,
    client_optimizer_fn: Any,
    server_optimizer_fn: Any = None,
    client_weighting: ClientWeighting | None = _BY_EXAMPLES,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: WeightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    loop_implementation: LoopImplementation = _REDUCE,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """FedProx (Li et al. 2020): FedAvg, with the clients pulled towards the server's weights.

    Each gradient gains `proximal_strength` times the distance. The other arguments are those of
    `build_weighted_fed_avg`.
    """
    strength = real(proximal_strength, "proximal_strength")
    training = Training(
        model_fn,
        server_optimizer_fn,
        client_weighting,
        model_distributor,
        model_aggregator,
        metrics_aggregator,
        extras,
    )
    options = training.options(training.optimizer(client_optimizer_fn))
    return _build(_core.learning.fed_prox, training, options, strength)


def build_unweighted_fed_prox(
    model_fn: Any,
    proximal_strength: float,
    client_optimizer_fn: Any,
    server_optimizer_fn: Any = None,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: UnweightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    loop_implementation: LoopImplementation = _REDUCE,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """`build_weighted_fed_prox` with all clients alike."""
    return build_weighted_fed_prox(
        model_fn,
        proximal_strength,
        client_optimizer_fn,
        server_optimizer_fn,
        ClientWeighting.UNIFORM,
        model_distributor,
        _ignoring_weights(model_aggregator),
        metrics_aggregator,
        **extras,
    )


@shows_users_line
def build_fed_sgd(
    model_fn: Any,
    server_optimizer_fn: Any = None,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: WeightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    loop_implementation: LoopImplementation = _REDUCE,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """Each client sends its mean gradient, and the server steps, by default with SGD at 0.1.

    The arguments are those of `build_weighted_fed_avg`.
    """
    server = build_sgdm(0.1) if server_optimizer_fn is None else server_optimizer_fn
    training = Training(
        model_fn,
        server,
        None,
        model_distributor,
        model_aggregator,
        metrics_aggregator,
        extras,
    )
    return _build(
        _core.learning.fed_sgd,
        training,
        training.options(_core.learning.declared_optimizer("sgd", {})),
    )


@shows_users_line
def build_mime_lite_with_optimizer_schedule(
    model_fn: Any,
    learning_rate_fn: Callable[[Any], Any] | None,
    base_optimizer: Any,
    server_optimizer: Any = None,
    client_weighting: ClientWeighting | None = _BY_EXAMPLES,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: WeightedAggregationFactory | None = None,
    full_gradient_aggregator: WeightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    loop_implementation: LoopImplementation = _REDUCE,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """`build_weighted_mime_lite`, with the base optimizer's rate a function of the rounds done."""
    gradients = full_gradient_aggregator
    if gradients is not None:
        check_class(gradients, WeightedAggregationFactory, "full_gradient_aggregator")
    training = Training(
        model_fn,
        server_optimizer,
        client_weighting,
        model_distributor,
        model_aggregator,
        metrics_aggregator,
        extras,
    )
    options = training.options(training.optimizer(base_optimizer), learning_rate_fn)
    mean = None if gradients is None else training.factory(gradients)
    return _build(_core.learning.mime_lite, training, options, mean)


def build_weighted_mime_lite(
    model_fn: Any,
    base_optimizer: Any,
    server_optimizer: Any = None,
    client_weighting: ClientWeighting | None = _BY_EXAMPLES,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: WeightedAggregationFactory | None = None,
    full_gradient_aggregator: WeightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    loop_implementation: LoopImplementation = _REDUCE,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """Mime Lite (Karimireddy et al. 2020): the server keeps the state of the clients' optimizer.

    Clients step with that state and do not change it. The server advances it by their mean
    gradient, which `full_gradient_aggregator` gathers. By default that is a mean which is secure,
    robust or clipped if `model_aggregator` is. The other arguments are those of
    `build_weighted_fed_avg`.
    """
    return build_mime_lite_with_optimizer_schedule(
        model_fn,
        None,
        base_optimizer,
        server_optimizer,
        client_weighting,
        model_distributor,
        model_aggregator,
        full_gradient_aggregator,
        metrics_aggregator,
        **extras,
    )


def build_unweighted_mime_lite(
    model_fn: Any,
    base_optimizer: Any,
    server_optimizer: Any = None,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: UnweightedAggregationFactory | None = None,
    full_gradient_aggregator: UnweightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    loop_implementation: LoopImplementation = _REDUCE,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """`build_weighted_mime_lite` with all clients alike."""
    gradients = None
    # With neither, the state is that of TFF's two unweighted means.
    if full_gradient_aggregator is not None or model_aggregator is None:
        gradients = _ignoring_weights(full_gradient_aggregator, "full_gradient_aggregator")
    return build_weighted_mime_lite(
        model_fn,
        base_optimizer,
        server_optimizer,
        ClientWeighting.UNIFORM,
        model_distributor,
        _ignoring_weights(model_aggregator),
        gradients,
        metrics_aggregator,
        **extras,
    )


@shows_users_line
def build_scaffold(
    model_fn: Any,
    population: int,
    client_optimizer_fn: Any,
    server_optimizer_fn: Any = None,
    *,
    client_weighting: ClientWeighting | None = _BY_EXAMPLES,
    model_distributor: DistributionProcess | None = None,
    model_aggregator: WeightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """SCAFFOLD (Karimireddy et al. 2020): control variates correct each client's drift.

    `population` is the number of all clients. Each keeps its variate from round to round:

        store = hansa.simulation.ClientStateStore(process.initial_client_state)
        output = store.run(process.next, state, datasets, ids=ids)

    The other arguments are those of `build_weighted_fed_avg`.
    """
    training = Training(
        model_fn,
        server_optimizer_fn,
        client_weighting,
        model_distributor,
        model_aggregator,
        metrics_aggregator,
        extras,
    )
    options = training.options(training.optimizer(client_optimizer_fn))
    return _build(_core.learning.scaffold, training, options, operator.index(population))
