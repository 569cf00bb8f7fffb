"""FedBuff: asynchronous training, on a virtual clock."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from hansa import _core, _native_types, _values
from hansa._errors import shows_users_line
from hansa.aggregators import WeightedAggregationFactory
from hansa.aggregators._factory import real
from hansa.learning._options import ClientWeighting
from hansa.learning.metrics import MetricsAggregatorType
from hansa.learning.templates._processes import LearningProcess, learning_process_from_native
from hansa.learning.templates._training import Extras, Training

if TYPE_CHECKING:
    from typing_extensions import Unpack


@shows_users_line
def build_fed_buff(
    model_fn: Any,
    client_optimizer_fn: Any,
    server_optimizer_fn: Any = None,
    *,
    staleness_exponent: float = 0.5,
    client_weighting: ClientWeighting = ClientWeighting.UNIFORM,
    model_aggregator: WeightedAggregationFactory | None = None,
    metrics_aggregator: MetricsAggregatorType | None = None,
    **extras: Unpack[Extras],
) -> LearningProcess:
    """FedBuff (Nguyen et al. 2022). A round is one step of the server, on a buffer of updates.

    A client's data is `(weights, staleness, batches)`, which a `FedBuffSchedule` supplies. It
    trains from those weights, and its update counts (1 + staleness) ** -staleness_exponent times.
    The other arguments are those of `build_weighted_fed_avg`.
    """
    training = Training(
        model_fn,
        server_optimizer_fn,
        client_weighting,
        None,
        model_aggregator,
        metrics_aggregator,
        extras,
    )
    options = training.options(training.optimizer(client_optimizer_fn))
    exponent = real(staleness_exponent, "staleness_exponent")
    parts = _core.learning.fed_buff(training.model.native, options, exponent)
    return learning_process_from_native(parts)


@dataclasses.dataclass(frozen=True)
class Buffer:
    """The clients whose updates make one round of FedBuff, in order of arrival.

    Attributes:
        client_ids: No client is here twice.
        staleness: For each, the server's steps since it was sent the weights.
        lost: The clients that dropped out, or were too stale, while the buffer filled.
    """

    client_ids: list[str]
    staleness: list[int]
    lost: int
    _weights: list[_core.Value] = dataclasses.field(repr=False)

    def client_data(self, dataset_fn: Callable[[str], Any]) -> _values.LazyClients:
        """The argument for the process's `next`. `dataset_fn` gives a client's batches by id."""

        def load(at: int) -> Any:
            return self._weights[at], np.int32(self.staleness[at]), dataset_fn(self.client_ids[at])

        return _values.LazyClients(self.client_ids, load)


class FedBuffSchedule:
    """Says which clients work when, and holds the versions of the weights that they still need.

    A free place goes to a random client that is neither at work nor in the buffer.

    Args:
        client_ids: The population.
        trip_fn: Takes a client's id and the number of trips that all clients have begun. It gives
            the virtual seconds until the client reports, or `(seconds, False)` if it drops out.
        concurrency: The clients that work at once.
        buffer_size: The updates in a round.
        max_staleness: If given, a staler update is dropped.
        seed: Keys the choice of clients.
    """

    @shows_users_line
    def __init__(
        self,
        client_ids: Iterable[str],
        trip_fn: Callable[[str, int], float | tuple[float, bool]],
        *,
        concurrency: int,
        buffer_size: int,
        max_staleness: int | None = None,
        seed: int = 0,
    ) -> None:
        self._ids = list(client_ids)
        if not all(isinstance(name, str) for name in self._ids):
            raise TypeError("client_ids must be strings")
        if len(set(self._ids)) < len(self._ids):
            raise ValueError("client_ids has a client twice")
        counts = {"concurrency": concurrency, "buffer_size": buffer_size, "seed": seed}
        for name, count in counts.items():
            if not 0 <= operator.index(count) < 2**64:
                raise ValueError(f"{name} cannot be {count}")
        self._trip_fn = trip_fn
        self._native = _core.learning.FedBuffSchedule(
            len(self._ids), concurrency, buffer_size, max_staleness, seed
        )

    @property
    def seconds(self) -> float:
        """The time on the virtual clock."""
        return self._native.seconds()

    @shows_users_line
    def next(self, model_weights: Any) -> Buffer:
        """Runs the clock until the buffer is full. It takes the server's present weights.

        The buffer is short if 100 * (concurrency + buffer_size) clients were lost first.
        """

        def trip(client: int, number: int) -> tuple[float, bool]:
            outcome = self._trip_fn(self._ids[client], number)
            seconds, reports = outcome if isinstance(outcome, tuple) else (outcome, True)
            return real(seconds, "a trip's seconds"), bool(reports)

        arrivals, lost = self._native.next(_values.to_native(model_weights), trip)
        return Buffer(
            [self._ids[client] for client, _, _ in arrivals],
            [staleness for _, staleness, _ in arrivals],
            lost,
            [weights for _, _, weights in arrivals],
        )

    def get_state(self) -> Any:
        """All that later buffers depend on, as nested arrays, for a checkpoint."""
        state = self._native.state()
        return _values.from_native(state, _native_types.from_native(state.type))

    @shows_users_line
    def set_state(self, state: Any) -> None:
        """Goes on from what `get_state` gave."""
        self._native.restore(_values.to_native(state))
