"""Federated reconstruction."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from hansa import _core, aggregators
from hansa._errors import shows_users_line
from hansa._types import SequenceType
from hansa.learning._options import ClientWeighting
from hansa.learning._roles import Roles, role_rule
from hansa.learning._tracing import trace, uses_tensorflow
from hansa.learning.algorithms._evaluation import evaluation_process
from hansa.learning.metrics import MetricsAggregatorType, sum_then_finalize
from hansa.learning.metrics._keras import make_metric
from hansa.learning.models._lowered import lower_model
from hansa.learning.models._lowered_model import LoweredModel
from hansa.learning.models._reconstruction import (
    DatasetSplit,
    ReconstructionDatasetSplitFn,
    ReconstructionModel,
)
from hansa.learning.optimizers import build_sgdm
from hansa.learning.optimizers._lowered import lower_optimizer
from hansa.learning.optimizers._target import Target
from hansa.learning.templates._processes import (
    DistributionProcess,
    LearningProcess,
    learning_process_from_native,
)
from hansa.learning.templates._training import Extras, Training
from hansa.templates import AggregationProcess

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MetricsFn = Callable[[], Sequence[Any]] | None

_SERVER_SGD = build_sgdm(1.0)
_CLIENT_SGD = build_sgdm(0.1)


def _whole_model(
    model_fn: Any, loss_fn: Callable[[], Any] | None, metrics_fn: _MetricsFn, roles: Roles
) -> tuple[Any, Roles]:
    """A model that `lower_model` takes, and the roles of its weights."""
    model = model_fn() if callable(model_fn) else model_fn
    if not isinstance(model, ReconstructionModel):
        if not roles or loss_fn or metrics_fn:
            raise TypeError(
                f"model_fn must make a ReconstructionModel, got {type(model).__name__}; any other "
                "model has its own loss and metrics, and needs `roles` to name its local weights"
            )
        return model, roles
    if not callable(loss_fn) or roles:
        raise TypeError("a ReconstructionModel needs loss_fn, which makes a loss, and no `roles`")
    from hansa.learning.models._reconstruction_adapters import WholeModel

    metrics = [make_metric(metric) for metric in (metrics_fn() if metrics_fn else ())]
    roles = {"local/*": "local"} if not model.has_only_global_variables(model) else None
    return WholeModel(model, loss_fn(), metrics), roles


def _lower_split(split: ReconstructionDatasetSplitFn | None, model: LoweredModel) -> _core.Expr:
    split = DatasetSplit() if split is None else split
    if isinstance(split, DatasetSplit) and not uses_tensorflow():
        return _core.learning.split_batches(model.batch_type._native, *dataclasses.astuple(split))
    return trace(split, SequenceType(model.batch_type))._native


@shows_users_line
def build_fed_recon(
    model_fn: Any,
    *,
    loss_fn: Callable[[], Any] | None = None,
    metrics_fn: _MetricsFn = None,
    server_optimizer_fn: Any = _SERVER_SGD,
    client_optimizer_fn: Any = _CLIENT_SGD,
    reconstruction_optimizer_fn: Any = _CLIENT_SGD,
    dataset_split_fn: ReconstructionDatasetSplitFn | None = None,
    client_weighting: ClientWeighting | Callable[[Any], Any] | None = None,
    model_distributor: DistributionProcess | None = None,
    model_aggregator_factory: Any = None,
    metrics_aggregator: MetricsAggregatorType | None = sum_then_finalize,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """Federated reconstruction (Singhal et al. 2021). The process has only the global weights.

    A client first trains the local weights, from their initial values, on one part of its batches.
    It then trains the global weights on the other part, which the metrics are about.

    Args:
        model_fn: Makes a `ReconstructionModel`. With `roles` that make some weights "local", it
            may be anything that `build_weighted_fed_avg` takes, and `loss_fn` is left out.
        loss_fn: Makes a Keras loss. The metric `loss` is its mean over the examples.
        metrics_fn: Makes a list of Keras metrics.
        server_optimizer_fn: Takes the aggregate of the updates as its gradient.
        client_optimizer_fn: For the global weights.
        reconstruction_optimizer_fn: For the local weights.
        dataset_split_fn: Gives the two parts. By default they take the batches in turn.
        client_weighting: By default, by the examples in the second part. It may also be a
            function from a client's unfinalized metrics to its weight.
        model_distributor: By default, a broadcast.
        model_aggregator_factory: By default, the weighted mean. An unweighted one needs uniform
            weighting.
        metrics_aggregator: How the clients' metrics reach the server.
        **extras: As for `build_weighted_fed_avg`.
    """
    aggregator = model_aggregator_factory
    if isinstance(aggregator, aggregators.UnweightedAggregationFactory):
        if client_weighting is not ClientWeighting.UNIFORM:
            raise ValueError("an unweighted aggregator needs client_weighting to be UNIFORM")
        aggregator = aggregators.as_weighted_aggregator(aggregator)
    whole, extras["roles"] = _whole_model(model_fn, loss_fn, metrics_fn, extras.get("roles"))
    training = Training(
        whole,
        server_optimizer_fn,
        ClientWeighting.NUM_EXAMPLES if callable(client_weighting) else client_weighting,
        model_distributor,
        aggregator,
        metrics_aggregator,
        extras,
    )
    model, weight = training.model, None
    if callable(client_weighting):
        weight = trace(lambda totals: client_weighting(model.report(totals)), model.totals_type)
    shared, local = (Target(model, training.rule, [role]) for role in ("averaged", "local"))
    parts = _core.learning.fed_recon(
        model.native,
        training.options(training.optimizer(client_optimizer_fn, target=shared)),
        lower_optimizer(reconstruction_optimizer_fn, "reconstruction_optimizer_fn", target=local),
        _lower_split(dataset_split_fn, model),
        None if weight is None else weight._native,
    )
    return learning_process_from_native(parts)


@shows_users_line
def build_fed_recon_eval(
    model_fn: Any,
    *,
    loss_fn: Callable[[], Any] | None = None,
    metrics_fn: _MetricsFn = None,
    reconstruction_optimizer_fn: Any = _CLIENT_SGD,
    dataset_split_fn: ReconstructionDatasetSplitFn | None = None,
    model_distributor: DistributionProcess | None = None,
    metrics_aggregation_process: AggregationProcess | None = None,
    roles: Roles = None,
) -> LearningProcess:
    """Evaluation on the second part of each client's batches, after reconstruction on the first.

    The arguments are those of `build_fed_recon` and of `build_fed_eval`, whose metrics it has.
    """
    whole, roles = _whole_model(model_fn, loss_fn, metrics_fn, roles)
    model = lower_model(whole)
    rule = role_rule(model, roles)
    local = Target(model, rule, ["local"])
    build = functools.partial(
        _core.learning.fed_recon_eval,
        rule,
        lower_optimizer(reconstruction_optimizer_fn, "reconstruction_optimizer_fn", target=local),
        _lower_split(dataset_split_fn, model),
    )
    return evaluation_process(build, model, model_distributor, metrics_aggregation_process)
