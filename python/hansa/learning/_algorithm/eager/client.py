"""A client, as its work sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hansa.learning._algorithm.eager.network import Network
from hansa.learning._algorithm.eager.session import Fields, OpenStep, Session, rows_of
from hansa.learning._algorithm.eager.values import EagerWeights, Statistics
from hansa.learning._algorithm.values import leaves_of, rebuilt

Step = Callable[[list[Any], Any], list[Any]]


class Tally:
    """`totals` are those of the first fold with a pass in training."""

    def __init__(self, session: Session, examples: int) -> None:
        self.examples: Any = np.int64(examples)
        self.totals: Any = None
        session.context.holders.add(self)


class Client(Fields):
    """It lasts for a round. One that is only measured has no `batches`."""

    def __init__(
        self, session: Session, batches: list[Any] | None, stored: Mapping[str, Any] | None
    ) -> None:
        super().__init__(session, stored, is_clients=True)
        # Behind a function, so that no search for traced arrays goes through them.
        self._read: Callable[[], list[Any] | None] = lambda: batches
        # What an error in its work starts with.
        self.place = ""
        self.has_batches = bool(batches)
        self.tally = Tally(session, sum(map(rows_of, batches or ())))
        self.is_working = False
        self.is_rejected = False
        # As its last work left them.
        self.statistics = session.first_statistics
        self.statistics_change: Any = None
        self.next_state = stored

    @property
    def counts(self) -> bool:
        return self.has_batches and not self.is_rejected

    def _batches(self, what: str) -> list[Any]:
        if not self.is_working:
            raise ValueError(f"{what} is used outside the client's work")
        batches = self._read()
        if batches is None:
            raise ValueError(f"{what} needs the round's batches, which evaluate= does not have")
        return batches

    def steps(self) -> Any:
        return np.float32(len(self._batches("a client's steps")))

    def examples(self) -> Any:
        self._batches("a client's examples")
        return self.tally.examples.astype(np.float32)

    def _carried(self, part: Any) -> Any:
        """A step's weights are its own, and so are any statistics but the client's."""
        if not isinstance(part, EagerWeights):
            return part
        own = part._statistics
        if own is not None and own is not self._session.statistics:
            own = Statistics(self._session.context, own.values)
        return part._with_values(part.values())._with_statistics(own)

    def _settled(self, step: OpenStep, before: Any, after: Any) -> Any:
        """Weights that the model was trained at take on what the pass itself did to them, and
        then keep to the model's constraints."""
        if not isinstance(before, EagerWeights):
            return after
        passes = [pair for pair in step.passes if any(pair[0]._same_tensors(before))]
        if passes:
            at, changed = passes[0]
            if changed is not None:
                moved = (changed - at)._only(after.keys())
                after = after._replaced(after._only(at.keys()) + moved)
            after = self._session.constrained(before, after)
        own = before._statistics
        if own is not None and own is not self._session.statistics:
            own = Statistics(self._session.context, step.after(own))
        return after._with_statistics(own)

    def fold(self, parts: list[Any], step: Step, epochs: int = 1) -> list[Any]:
        session, batches = self._session, self._batches("a fold")
        if epochs < 1:
            raise ValueError(f"a fold needs at least 1 epoch, got {epochs}")
        totals, examples, is_counted = session.engine.no_totals, np.int64(0), False
        for batch in batches * epochs:
            now = list(map(self._carried, parts))
            done = OpenStep(session.context, rebuilt(batch, map(np.copy, leaves_of(batch))), totals)
            session.steps.append(done)
            try:
                fresh = step(now, done.batch)
            finally:
                session.steps.pop()
            _check_changes_are_carried(done, now)
            parts = [self._settled(done, *pair) for pair in zip(now, fresh, strict=True)]
            session.statistics.values = done.after(session.statistics)
            totals, examples = done.totals, examples + done.examples
            is_counted |= done.is_counted
        if not session.steps and self.tally.totals is None:
            self.tally.examples = examples // epochs
            self.tally.totals = totals if is_counted else None
        return parts

    def train(
        self, start: EagerWeights, gradient: Any, only: EagerWeights | None, epochs: int
    ) -> EagerWeights:
        session = self._session
        self._batches("training")
        session.uses.add("client_optimizer")
        first = start if only is None else start._only(only.keys())
        begin, descend = session.engine.get("optimizer", first, False)

        def whole(own: EagerWeights) -> EagerWeights:
            return start._replaced(own)._with_statistics(own._statistics)

        def step(state: list[Any], batch: Any) -> list[Any]:
            own, slots = state
            slope = (gradient or Network(session).grad)(whole(own), batch)._only(own.keys())
            slots, moved = session.call(descend, slots, own.values(), slope.values())
            return [own._with_values(moved), slots]

        state = [first._with_statistics(start._statistics), session.call(begin, session.round)]
        return whole(self.fold(state, step, epochs)[0])

    def loss(self, weights: EagerWeights) -> Any:
        def step(state: list[Any], batch: Any) -> list[Any]:
            mean = Network(self._session).apply(weights, batch).loss().astype(np.float64)
            return [state[0] + rows_of(batch) * mean, state[1] + rows_of(batch)]

        total, count = self.fold([np.float64(0), 0], step)
        return (total / max(count, 1)).astype(np.float32)

    def gradient(self, weights: EagerWeights) -> Any:
        def step(state: list[Any], batch: Any) -> list[Any]:
            own = Network(self._session).grad(weights, batch)
            examples = self._session.steps[-1].examples
            return [state[0] + examples * own, state[1] + examples]

        total, count = self.fold([weights._zeros(), np.int64(0)], step)
        return total / np.maximum(count, 1)


def _check_changes_are_carried(step: OpenStep, state: list[Any]) -> None:
    if not step.passes or step.passes[0][1] is None:
        return
    at = step.passes[0][0]
    if not any(isinstance(x, EagerWeights) and any(at._same_tensors(x)) for x in state):
        raise ValueError(
            "the model changes trainable weights in its forward pass, as spectral normalization "
            "does, and a gradient cannot carry that change; use fed_avg, fed_prox or scaffold"
        )
