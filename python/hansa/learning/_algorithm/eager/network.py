"""The model, as a round calls it."""

from __future__ import annotations

import operator
from typing import Any

from hansa import _containers, _core
from hansa.learning._algorithm.eager.session import Session, rows_of, zeros_of
from hansa.learning._algorithm.eager.values import EagerWeights, Statistics
from hansa.learning._algorithm.values import leaves_of


def _is_same(a: Any, b: Any) -> bool:
    return all(map(operator.is_, leaves_of(a), leaves_of(b)))


def _fields_of(container: Any) -> list[Any]:
    return [field for _, field in _containers.elements_of(container) or ()]


class _MadeUp(tuple[Any, ...]):
    """A batch whose labels are zeros, and count in no metric."""


class Pass:
    """What the model makes of one batch. C++ words the error for what it lacks."""

    def __init__(self, session: Session, loss: Any, outputs: Any, taps: Any) -> None:
        self._engine = session.engine
        self._loss = loss
        self._outputs = outputs
        self._taps = dict(_containers.elements_of(taps) or ())

    def loss(self) -> Any:
        return self._loss

    def outputs(self) -> Any:
        if not leaves_of(self._outputs):
            self._engine.get("sample").outputs()
        return self._outputs

    def tap(self, name: str) -> Any:
        if name not in self._taps:
            self._engine.get("sample").tap(name)
        return self._taps[name]


class Network:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._type = session.engine.batch_type
        self._features, self._labels = _core.learning.features_and_labels(self._type._native)

    def _others(self, weights: EagerWeights, statistics: Statistics, training: bool) -> list[Any]:
        """Out of training, the weights that a client was sent keep the server's statistics."""
        session = self._session
        is_sent = statistics is session.statistics and all(weights._same_tensors(session.given))
        values = list(statistics.values)
        for at in session.engine.statistics if is_sent and not training else ():
            values[at] = session.first_statistics[at]
        return values

    def _call(
        self, weights: EagerWeights, batch: Any, training: bool, at: EagerWeights | None = None
    ) -> tuple[Any, Any, Any]:
        session = self._session
        if not session.is_open:
            raise ValueError("the model is used after its round")
        step = session.steps[-1] if session.steps else None
        statistics = weights._statistics or session.statistics
        loss, examples, totals, moved, changed, outputs, more = session.call(
            session.engine.get("forward", training, at),
            session.tensors_with(weights),
            self._others(weights, statistics, training),
            step.totals if step else session.engine.no_totals,
            batch,
        )
        if step and training:
            if not step.is_counted and not isinstance(batch, _MadeUp):
                step.totals, step.is_counted = totals, True
                if _is_same(batch, step.batch):
                    step.examples = examples
            step.moved.append((statistics, moved))
            own = session.given._with_values(changed)._only(weights.keys()) if changed else None
            step.passes.append((weights._as_same(weights.values()), own))
        return loss, outputs, more

    def grad(self, weights: EagerWeights, batch: Any) -> EagerWeights:
        return weights._as_gradient(self._call(weights, batch, True, weights)[2])

    def train(self, weights: EagerWeights, batch: Any) -> Pass:
        self._session.has_own_loss = True
        return Pass(self._session, *self._call(weights, batch, True))

    def apply(self, weights: EagerWeights, batch: Any) -> Pass:
        return Pass(self._session, *self._call(weights, batch, False))

    def batch_of(self, features: Any) -> Any:
        for step in self._session.steps:
            if _is_same(_fields_of(step.batch)[self._features], features):
                return step.batch
        fields = _fields_of(zeros_of(self._type, rows_of(features)))
        fields[self._features] = features
        return _MadeUp(fields)

    def labels_of(self, batch: Any) -> Any:
        return _fields_of(batch)[self._labels]

    def tap_names(self, weights: EagerWeights) -> list[str]:
        return _core.eager.tap_names(self._session.engine.get("sample"))

    def batch_type(self) -> _core.Type:
        return self._type._native
