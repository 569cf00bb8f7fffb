"""Ways to look at what clients send: samples, and measurements."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from hansa import _context, _core, _traced
from hansa._errors import shows_users_line
from hansa._traced import Value
from hansa.aggregators import _factory
from hansa.aggregators._factory import Lowering, NativeFactory, SameKind, Unweighted, integer

_native = _core.aggregators


class UnweightedReservoirSamplingFactory(Unweighted):
    """A uniform sample of the clients' values, stacked along a new first axis.

    For each tensor, the measurements count the clients at which it was not finite.

    Args:
        sample_size: The most values that are kept.
        return_sampling_metadata: Gives `random_seed` and `random_values` beside the `samples`.
    """

    def __init__(self, sample_size: int, return_sampling_metadata: bool = False) -> None:
        super().__init__(
            lambda _: _native.reservoir_sampling(
                integer(sample_size, "sample_size"), bool(return_sampling_metadata)
            )
        )


@shows_users_line
def federated_sample(value: Any, max_num_samples: int = 100) -> Value:
    """A uniform sample of the clients' values at the server, stacked along a new first axis."""
    given = _traced.convert(value)
    sample = _native.federated_sample(given._native, integer(max_num_samples, "max_num_samples"))
    return _traced.wrap(sample, given.type_signature)


def _measurer(
    fn: Callable[..., Any] | None, count: int, what: str
) -> Callable[..., _core.Expr] | None:
    if fn is None:
        return None
    if len(inspect.signature(fn).parameters) != count:
        raise ValueError(f"{what} must take {count} arguments, but takes {inspect.signature(fn)}")

    def measure(value: _core.Expr, weight: _core.Expr | None = None) -> _core.Expr:
        weights = [] if weight is None else [_traced.wrap(weight)]
        with _context.stack.install(_traced.FederatedContext()):
            measured = _traced.convert(fn(_traced.wrap(value), *weights))
        return measured._native

    return measure


@shows_users_line
def add_measurements(
    inner_agg_factory: SameKind,
    *,
    client_measurement_fn: Callable[..., Any] | None = None,
    server_measurement_fn: Callable[..., Any] | None = None,
) -> SameKind:
    """Adds fields to an aggregator's measurements.

    Each function is traced as part of a federated computation, and gives a dictionary of values at
    the server.

    Args:
        inner_agg_factory: The new factory is weighted if this one is.
        client_measurement_fn: Takes the clients' values, and then their weights if there are any.
        server_measurement_fn: Takes the result.
    """

    def recipe(to: Lowering, inner: NativeFactory) -> NativeFactory:
        return _native.add_measurements(
            inner,
            _measurer(client_measurement_fn, 1 + inner.weighted, "client_measurement_fn"),
            _measurer(server_measurement_fn, 1, "server_measurement_fn"),
        )

    return _factory.around(inner_agg_factory, recipe)
