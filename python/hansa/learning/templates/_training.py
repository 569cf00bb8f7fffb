"""From the arguments that the training builders share to C++'s `TrainingOptions`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from hansa import _core
from hansa._computation import ConcreteComputation, checked
from hansa._traced import federated_computation
from hansa._types import TensorType, type_at_clients
from hansa.aggregators import _of_run
from hansa.aggregators._factory import Lowering, WeightedAggregationFactory
from hansa.learning._options import ClientWeighting
from hansa.learning._roles import Roles, role_rule
from hansa.learning._tracing import trace
from hansa.learning.metrics._aggregation import OF_ACCEPTED, sum_then_finalize
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._lowered import lower_model
from hansa.learning.models._lowered_model import LoweredModel
from hansa.learning.optimizers._lowered import lower_optimizer, split_schedule
from hansa.learning.optimizers._target import Target
from hansa.learning.schedules import Schedule
from hansa.learning.templates._processes import DistributionProcess


class Extras(TypedDict, total=False):
    """The keyword arguments that Hansa adds to each training builder.

    Attributes:
        roles: Maps patterns of weights' names, such as "*/bias", to "averaged", "local" or
            "frozen". The first match counts.
        average_statistics: Whether the non-trainable weights that a step changes, such as batch
            norm's, become the clients' mean. They do by default; otherwise they are frozen.
        per_client_metrics: A round also gives `clients`, with `rejected` and `metrics` for each.
            A private aggregator refuses it.
    """

    roles: Roles
    average_statistics: bool
    per_client_metrics: bool


def check_class(value: object, kind: type, what: str) -> None:
    """Raises a `TypeError` that names `what`."""
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be a {kind.__name__}, got {type(value).__name__}")


def aggregate_metrics(
    model: LoweredModel, metrics_aggregator: Callable[..., Any] | None, rejects: bool = False
) -> ConcreteComputation:
    """The computation from the clients' totals to the server's metrics.

    With `rejects`, it may also take which clients were rejected.
    """
    make = metrics_aggregator or sum_then_finalize
    # The second parameter, the metrics' type, is one that TFF came to do without.
    arguments = model.finalizers, model.report(model.totals_type)
    aggregator = make(*arguments[: len(inspect.signature(make).parameters)])
    totals = type_at_clients(model.totals_type)
    if rejects and (of_accepted := getattr(aggregator, OF_ACCEPTED, None)):
        computation = federated_computation(
            lambda own, rejected: of_accepted(model.report(own), rejected),
            totals,
            type_at_clients(np.bool_),
        )
    else:
        computation = federated_computation(lambda totals: aggregator(model.report(totals)), totals)
    return checked(computation)


class Training:
    """Lowers a builder's arguments.

    Without a `client_weighting`, clients count by their examples unless the aggregator is private.
    """

    def __init__(
        self,
        model_fn: Any,
        server_optimizer: Any = None,
        client_weighting: ClientWeighting | None = None,
        distributor: Any = None,
        aggregator: Any = None,
        metrics_aggregator: Callable[..., Any] | None = None,
        extras: Extras | None = None,
    ) -> None:
        extras = extras or {}
        for name in set(extras) - set(Extras.__annotations__):
            raise TypeError(f"unexpected keyword argument '{name}'")
        weighting = "EXAMPLES_UNLESS_PRIVATE"
        if client_weighting is not None:
            check_class(client_weighting, ClientWeighting, "client_weighting")
            weighting = client_weighting.name
        aggregator = _of_run.default() if aggregator is None else aggregator
        if aggregator is not None:
            check_class(aggregator, WeightedAggregationFactory, "model_aggregator")
        self.model = lower_model(model_fn)
        if distributor is not None:
            check_class(distributor, DistributionProcess, "model_distributor")
        metrics = aggregate_metrics(self.model, metrics_aggregator, rejects=True)
        roles, average = extras.get("roles"), extras.get("average_statistics", True)
        self.rule = role_rule(self.model, roles, average)
        # That of the clients' optimizer, once `optimizer` has been given it.
        self._schedule: Schedule | None = None
        server = _core.learning.declared_optimizer("sgd", {"learning_rate": 1.0})
        if server_optimizer is not None:
            target = Target(self.model, self.rule, ["averaged"], lasts=True)
            server = self.optimizer(server_optimizer, "the server's optimizer", target)
        self._shared: dict[str, Any] = {
            "server_optimizer": server,
            "weighting": _core.learning.Weighting[weighting],
            "aggregator": None if aggregator is None else self.factory(aggregator),
            "distributor": None if distributor is None else distributor._parts,
            "metrics_aggregator": metrics._tagged,
            "roles": self.rule,
            "per_client": bool(extras.get("per_client_metrics")),
        }

    def factory(self, factory: Any) -> _core.aggregators.Factory:
        """Any aggregation factory, as C++'s."""
        return Lowering().factory(factory)

    def optimizer(
        self, optimizer: Any, what: str = "the clients' optimizer", target: Target | None = None
    ) -> _core.learning.Optimizer:
        """Any optimizer, as C++'s. By default it is for all the weights that a client trains."""
        target = target or Target(self.model, self.rule)
        if not target.lasts:
            optimizer, self._schedule = split_schedule(optimizer)
        return lower_optimizer(optimizer, what, self.model.on_arrays, target=target)

    def plain_optimizer(self, optimizer: Any) -> _core.learning.Optimizer:
        """The clients', with no hyperparameters in the state unless a schedule sets them."""
        lowered = self.optimizer(optimizer)
        return lowered if self._schedule else lowered.without_hparams()

    def client_optimizer(self, optimizer: Any) -> _core.learning.Optimizer:
        """FedAvg's. As in TFF, that of a functional model has no hyperparameters in the state."""
        is_functional = isinstance(self.model.source, FunctionalModel)
        return self.plain_optimizer(optimizer) if is_functional else self.optimizer(optimizer)

    def options(
        self,
        client_optimizer: _core.learning.Optimizer,
        schedule: Callable[[Any], Any] | None = None,
    ) -> _core.learning.TrainingOptions:
        """`schedule` gives the clients' rate for the number of rounds done."""
        rate = None
        if self._schedule and schedule is not None:
            raise ValueError("the clients' rate already has a schedule; remove the optimizer's own")
        schedule = self._schedule or schedule
        if isinstance(schedule, Schedule):
            rate = schedule._computation._native
        elif schedule is not None:
            traced = trace(schedule, TensorType(np.int32), on_arrays=self.model.on_arrays)
            if getattr(traced.type_signature.result, "shape", None) != ():
                raise TypeError(
                    f"a schedule must give a scalar, not {traced.type_signature.result}"
                )
            rate = traced._native
        return _core.learning.training_options(
            client_optimizer, client_learning_rate=rate, **self._shared
        )
