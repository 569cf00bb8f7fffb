"""The server, as a round's function sees it, and what becomes of it when that has returned."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa.learning._algorithm.eager.session import FIRST_WEIGHTS, Fields, Session
from hansa.learning._algorithm.eager.values import EagerWeights, Statistics, is_finite


class Server(Fields):
    """`optimizer` is the state of the options' server optimizer, for all weights."""

    def __init__(self, session: Session, stored: Mapping[str, Any] | None, optimizer: Any) -> None:
        super().__init__(session, stored, is_clients=False)
        self.optimizer = optimizer
        self._updates: list[EagerWeights] = []

    @property
    def weights(self) -> EagerWeights:
        return self._session.weights

    @weights.setter
    def weights(self, value: EagerWeights) -> None:
        self._session.weights = value

    def round(self) -> Any:
        return self._session.round

    def step(self, update: EagerWeights) -> None:
        session, weights = self._session, self.weights
        session.check_at_server("a step of the server's optimizer")
        session.uses.add("server_optimizer")
        gradient = weights._zeros()._replaced(update)
        descend = session.engine.get("optimizer", weights, True)[1]
        self.optimizer, moved = session.call(
            descend, self.optimizer, weights.values(), gradient.values()
        )
        self.weights = weights._replaced(
            weights._with_values(moved)._only(update.keys())._made_of([update])
        )
        self._updates.append(update)

    def report(self, name: str, value: Any) -> None:
        self._session.reported[name] = np.float64(value)

    def first_weights(self) -> EagerWeights:
        session = self._session
        statistics = Statistics(session.context, session.first_statistics)
        self.keep(FIRST_WEIGHTS, session.first_sent._with_statistics(statistics))
        first: EagerWeights = self.get(FIRST_WEIGHTS)
        return first

    @property
    def has_changed(self) -> bool:
        """Whether the weights have been given other tensors."""
        return not all(self.weights._same_tensors(self._session.first_sent))

    def accepted_weights(self) -> list[Any] | None:
        """All trainable tensors after the round, unless it has left anything not finite."""
        session, fresh = self._session, self.weights
        checked = [self._updates, self.optimizer]
        if self.has_changed:
            fresh = session.constrained(session.first_sent, fresh)
            checked.append(fresh)
        return session.tensors_with(fresh) if is_finite(checked) and self.is_sound() else None
