"""What a round gives, once its function has returned."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa.learning._algorithm.eager.client import Client
from hansa.learning._algorithm.eager.cohort import Cohort
from hansa.learning._algorithm.eager.server import Server
from hansa.learning._algorithm.eager.session import TRAINED, Session
from hansa.learning._algorithm.values import leaves_of, rebuilt


def _zeros_like(value: Any) -> Any:
    return rebuilt(value, map(np.zeros_like, leaves_of(value)))


def next_state(state: Any, server: Server, cohort: Cohort) -> tuple[Any, bool]:
    """And whether the round is accepted. If not, only the statistics and the count go on."""
    session, weights = cohort.session, state.global_model_weights
    kept = OrderedDict(state.client_work, round=session.round + np.int32(1))
    tensors = server.accepted_weights()
    if tensors is not None:
        weights = rebuilt(weights, map(np.array, [*tensors, *session.first_statistics]))
        kept.update(server.to_store(), **{TRAINED: np.True_})
        state = state._replace(finalizer=server.optimizer)
    places = [at for at, client in enumerate(cohort.workers) if client.counts]
    if session.engine.statistics and places:
        factors = cohort.factors_of_statistics(
            server.weights, [*server.values(), *session.reported.values()]
        )
        changes = [cohort.workers[at].statistics_change for at in places]
        average = session.engine.get("averaging")[1]
        averaged = session.call(
            average, weights, changes, [np.float32(factors[at]) for at in places]
        )
        weights = rebuilt(weights, leaves_of(averaged))
    return state._replace(global_model_weights=weights, client_work=kept), tensors is not None


class Totals:
    """Those of each client. Without a pass of the model in training, they are its examples."""

    def __init__(self, session: Session, cohort: Cohort, clients: Sequence[Client]) -> None:
        self._session = session
        self._are_models = any(client.tally.totals is not None for client in cohort.workers)
        self._rejected = [np.bool_(client.is_rejected) for client in clients]
        self._own = list(map(self._of, clients))

    def _of(self, client: Client) -> Any:
        if not self._are_models:
            return OrderedDict(examples=client.tally.examples)
        totals = client.tally.totals
        return self._session.engine.no_totals if totals is None else totals

    def _train(self) -> Any:
        pairs = zip(self._own, self._rejected, strict=True)
        totals = [_zeros_like(own) if is_rejected else own for own, is_rejected in pairs]
        if not self._are_models:
            return OrderedDict(examples=sum((own["examples"] for own in totals), np.int64(0)))
        return self._session.call(self._session.engine.get("metrics"), totals, self._rejected)

    def metrics(self, is_accepted: bool) -> Any:
        """Under the names that a traced round has for them."""
        session = self._session
        work = OrderedDict(train=self._train())
        for name, value in session.reported.items():
            if name in work["train"]:
                raise ValueError(f"there is a metric {name!r} already; report it by another name")
            work["train"] = OrderedDict(work["train"], **{name: value})
        if (schedule := session.engine.get("schedule")) is not None:
            work["client_learning_rate"] = session.call(schedule, session.round)
        finalizer = OrderedDict(update_non_finite=np.int32(not is_accepted))
        return OrderedDict(distributor=(), client_work=work, aggregator=(), finalizer=finalizer)

    def reports(self) -> list[Any]:
        """One for each client."""
        session = self._session
        reports: list[Any] = [OrderedDict(rejected=flag) for flag in self._rejected]
        if session.engine.steps.reports_metrics():
            for report, own in zip(reports, self._own, strict=True):
                report["metrics"] = (
                    session.call(session.engine.finalize, own) if self._are_models else own
                )
        return reports
