"""The clients together: a map, and the reductions of its results."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from hansa._errors import add_context
from hansa.learning._algorithm.eager.client import Client
from hansa.learning._algorithm.eager.session import TRAINED, Session, zeros_of
from hansa.learning._algorithm.eager.values import EagerWeights, is_finite, tensors_in


def _is_floating(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "biu"


@dataclasses.dataclass(eq=False)
class _Mean:
    """`factors` are the workers' weights in it."""

    is_of_weights: bool
    size: int
    factors: Any


class Results:
    """One of each client that has worked, and whether that client counts."""

    def __init__(self, cohort: Cohort, values: Sequence[Any]) -> None:
        self._cohort = cohort
        self._values = values
        self._counts = np.array([client.counts for client in cohort.workers])

    def _reduce(self, counts: Any, reduce: Callable[[Any, list[Any]], Any], source: object) -> Any:
        """`reduce` is given a tensor of the same type, and those of the clients that count."""
        self._cohort.session.check_at_server("a reduction")
        like = self._values[0]
        rows = [tensors_in(x) for x, flag in zip(self._values, counts, strict=True) if flag]
        with np.errstate(all="ignore"):
            tensors = [
                reduce(x, [row[at] for row in rows]) for at, x in enumerate(tensors_in(like))
            ]
        if not isinstance(like, EagerWeights):
            return tensors[0][()]
        return like._with_values(tensors)._with_sources(frozenset([source]))

    def sum(self) -> Any:
        def add(like: Any, own: list[Any]) -> Any:
            zeros = np.zeros(like.shape, np.float64 if _is_floating(like.dtype) else np.int64)
            return sum(own, zeros).astype(np.int32 if like.dtype == np.bool_ else like.dtype)

        return self._reduce(self._counts, add, object())

    def mean(self, weight: Results | None) -> Any:
        counts, factors = self._counts, np.ones(len(self._values))
        if weight is not None:
            if isinstance(weight._values[0], EagerWeights) or weight._values[0].ndim:
                raise TypeError("a mean's weight must be one number from each client")
            counts, factors = counts & weight._counts, np.array(weight._values, np.float64)
        first = self._values[0]
        size = sum(x.size for x in tensors_in(first))
        noted = _Mean(isinstance(first, EagerWeights), size, np.where(counts, factors, 0))
        self._cohort.means.append(noted)

        def average(like: Any, own: list[Any]) -> Any:
            terms = (factor * x for factor, x in zip(factors[counts], own, strict=True))
            mean = sum(terms, np.zeros(like.shape)) / factors[counts].sum()
            return mean.astype(like.dtype if _is_floating(like.dtype) else np.float32)

        return self._reduce(counts, average, noted)

    def collect(self) -> Any:
        def stack(like: Any, own: list[Any]) -> Any:
            return np.array(own, like.dtype).reshape(len(own), *like.shape)

        return self._reduce(self._counts, stack, object())


class Cohort:
    """Only clients with batches work. If there is none, one of zeros gives the results' types."""

    def __init__(self, session: Session, clients: Sequence[Client], first_state: Any) -> None:
        self.session = session
        self.workers = [client for client in clients if client.has_batches]
        self._is_empty = not self.workers
        if self._is_empty:
            self.workers = [Client(session, [zeros_of(session.engine.batch_type)], first_state)]
            self.workers[0].is_rejected = True
        self.is_mapped = False
        self.means: list[_Mean] = []

    def factors_of_statistics(self, weights: EagerWeights, state: Sequence[Any]) -> Any:
        """The workers' weights in the mean that C++'s `Reductions::largest` would choose.

        That is the largest that moves the server's `weights`, or else that reaches its `state` or
        its metrics.
        NumPy's own arrays cannot be followed, so those may come from any mean.
        """
        moving = weights._sources()
        kept = [x._sources() for x in state if isinstance(x, EagerWeights)]
        is_lost = not moving and not all(weights._same_tensors(self.session.first_sent))

        def may_be_kept(mean: _Mean) -> bool:
            return any(mean in x for x in kept) if mean.is_of_weights else len(kept) < len(state)

        means = [x for x in self.means if is_lost or x in moving]
        means = means or list(filter(may_be_kept, self.means))
        if not means:
            return [client.tally.examples for client in self.workers]
        return max(means, key=lambda mean: mean.size).factors

    @contextlib.contextmanager
    def at(self, client: Client) -> Iterator[None]:
        """Around a client's function."""
        session = self.session
        of_server = session.weights, session.given
        session.weights = session.weights._with_statistics(session.statistics)
        session.given = session.given._replaced(session.weights)
        session.statistics.values = client.statistics
        session.is_at_client = client.is_working = True
        try:
            with np.errstate(all="ignore" if self._is_empty else None):
                yield
        except Exception as error:
            add_context(error, client.place)
            raise
        finally:
            session.is_at_client = client.is_working = False
            session.weights, session.given = of_server
            session.statistics.values = session.first_statistics

    def _check(self, client: Client, parts: list[Any]) -> None:
        session = self.session
        client.statistics = session.statistics.values
        if session.engine.statistics:
            change = session.engine.get("averaging")[0]
            client.statistics_change = session.call(
                change, session.first_statistics, client.statistics
            )
        client.is_rejected |= not (
            is_finite([parts, client.statistics_change]) and client.is_sound()
        )
        client.next_state = {TRAINED: np.True_, **client.to_store()}

    def map(self, work: Callable[[Client], list[Any]]) -> list[Results]:
        session = self.session
        session.check_at_server("a map over the cohort")
        had_own_loss = has_own_loss = session.has_own_loss
        returned = []
        for client in self.workers:
            # What one client has done must not change the constraints of the next.
            session.has_own_loss = had_own_loss
            with self.at(client):
                returned.append(work(client))
                self._check(client, returned[-1])
            has_own_loss |= session.has_own_loss
        session.has_own_loss, self.is_mapped = has_own_loss, True
        return [Results(self, values) for values in zip(*returned, strict=True)]

    def _of_each(self, what: str, value: Callable[[Client], Any]) -> Results:
        self.session.check_at_server(what)
        if not self.is_mapped:
            raise ValueError(f"{what} is known once the cohort has been mapped")
        return Results(self, list(map(value, self.workers)))

    def examples(self) -> Results:
        return self._of_each("the cohort's examples", lambda client: client.tally.examples)

    def weights(self) -> Results:
        self.session.uses.add("weighting")
        alike = self.session.engine.steps.weighs_alike()
        return self._of_each(
            "the cohort's weighting", lambda x: np.True_ if alike else x.tally.examples
        )

    def size(self) -> Any:
        return self._of_each("the cohort's size", lambda client: np.float32(1)).sum()

    def population(self) -> int:
        population = self.session.engine.population
        if population is None:
            raise ValueError(
                "the algorithm needs the number of all clients; give it the population"
            )
        return population
