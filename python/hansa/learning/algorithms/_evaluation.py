"""Federated evaluation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from hansa import _computation, _core
from hansa._computation import ConcreteComputation
from hansa._errors import shows_users_line
from hansa._native_types import made_by_cpp
from hansa._traced import federated_computation
from hansa._types import type_at_clients
from hansa.learning._options import LoopImplementation
from hansa.learning._roles import Roles, role_rule
from hansa.learning.metrics import MetricsAggregatorType, SumThenFinalizeFactory
from hansa.learning.models._lowered import lower_model
from hansa.learning.models._lowered_model import LoweredModel
from hansa.learning.templates._processes import (
    DistributionProcess,
    LearningProcess,
    learning_process_from_native,
)
from hansa.learning.templates._training import aggregate_metrics, check_class
from hansa.templates import AggregationProcess


@made_by_cpp
class EvaluationOutput(NamedTuple):
    """The metrics over all clients, and those of each."""

    metrics: Any
    clients: Any


def evaluation_process(
    build: Callable[..., list[_core.Expr]],
    model: LoweredModel,
    model_distributor: DistributionProcess | None,
    process: AggregationProcess | None,
) -> LearningProcess:
    """`build` takes the model, the distributor and the process for the metrics, as C++'s."""
    distributor = metrics = None
    if model_distributor is not None:
        check_class(model_distributor, DistributionProcess, "model_distributor")
        distributor = model_distributor._parts
    if process is None and model.keeps_state:
        process = SumThenFinalizeFactory(model.finalizers).create(model.report(model.totals_type))
    if process is not None:
        check_class(process, AggregationProcess, "metrics_aggregation_process")
        step = federated_computation(
            lambda state, totals: process.next(state, model.report(totals)),
            process.state_type,
            type_at_clients(model.totals_type),
        )
        metrics = [process.initialize._tagged, step._tagged]
    parts = build(model.native, distributor, metrics)
    return learning_process_from_native(parts)


@shows_users_line
def build_fed_eval(
    model_fn: Any,
    model_distributor: DistributionProcess | None = None,
    metrics_aggregation_process: AggregationProcess | None = None,
    loop_implementation: LoopImplementation = LoopImplementation.DATASET_REDUCE,
) -> LearningProcess:
    """Evaluation as a process, whose weights only `set_model_weights` changes.

    Its metrics under `client_work/eval` are `current_round_metrics` and `total_rounds_metrics`.
    `metrics_aggregation_process` takes the unfinalized metrics, and has those two as its result.
    """
    model = lower_model(model_fn, training=False)
    return evaluation_process(
        _core.learning.fed_eval, model, model_distributor, metrics_aggregation_process
    )


@shows_users_line
def build_evaluation(
    model_fn: Any,
    *,
    metrics_aggregator: MetricsAggregatorType | None = None,
    per_client_metrics: bool = False,
    roles: Roles = None,
) -> ConcreteComputation:
    """Evaluation as one computation, from `weights` and the clients' `data` to the metrics.

    With `per_client_metrics`, it gives `metrics` and `clients`. If `roles` makes weights local, it
    also takes the `client_state` of training.
    """
    model = lower_model(model_fn, training=False)
    metrics = aggregate_metrics(model, metrics_aggregator)
    rule = role_rule(model, roles) if roles else None
    native = _core.learning.evaluation(
        model.native, metrics._tagged, bool(per_client_metrics), rule
    )
    return _computation.wrap_built(native)
