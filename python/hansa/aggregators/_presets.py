"""The ready-made aggregators of `hansa.learning`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hansa import _core
from hansa._errors import shows_users_line
from hansa.aggregators import _factory
from hansa.aggregators._factory import AggregationFactory, Lowering, NativeFactory, SameKind

_native = _core.aggregators
_Measure = Callable[[Any], AggregationFactory]


def _preset(
    make: Callable[..., NativeFactory], switches: tuple[bool, ...], measure: _Measure | None
) -> AggregationFactory:
    def recipe(to: Lowering) -> NativeFactory:
        def wrap(mean: NativeFactory) -> NativeFactory:
            assert measure is not None
            measured = measure(_factory.from_recipe(lambda _: mean))
            return to.factory(measured, "the result of debug_measurements_fn")

        return make(*map(bool, switches), None if measure is None else wrap)

    return _factory.from_recipe(recipe)


@shows_users_line
def robust_aggregator(
    *,
    zeroing: bool = True,
    clipping: bool = True,
    weighted: bool = True,
    debug_measurements_fn: _Measure | None = None,
) -> AggregationFactory:
    """A mean of model updates that is guarded against outliers.

    Args:
        zeroing: Zeroes an update whose largest magnitude is above twice the estimated 98th
            percentile of those, plus one.
        clipping: Then clips it to the estimated 80th percentile of the L2 norms.
        weighted: Whether the mean takes weights.
        debug_measurements_fn: Wraps the mean, as `add_debug_measurements` does.
    """
    return _preset(_native.robust_aggregator, (zeroing, clipping, weighted), debug_measurements_fn)


@shows_users_line
def compression_aggregator(
    *,
    zeroing: bool = True,
    clipping: bool = True,
    weighted: bool = True,
    debug_measurements_fn: _Measure | None = None,
) -> AggregationFactory:
    """`robust_aggregator`, with each tensor of more than 20,000 elements sent in 8 bits."""
    switches = zeroing, clipping, weighted
    return _preset(_native.compression_aggregator, switches, debug_measurements_fn)


@shows_users_line
def secure_aggregator(
    *, zeroing: bool = True, clipping: bool = True, weighted: bool = True
) -> AggregationFactory:
    """`robust_aggregator`, with every sum secure. A weight is capped at `2**20 - 1`."""
    return _preset(_native.secure_aggregator, (zeroing, clipping, weighted), None)


@shows_users_line
def add_debug_measurements(aggregation_factory: SameKind) -> SameKind:
    """Also measures the clients' norms, and the result's norm and extremes.

    The new fields are `average_client_norm`, `std_dev_client_norm`, `server_update_max`,
    `server_update_norm` and `server_update_min`. They are float32, whatever the value's dtypes.
    """
    return _factory.around(
        aggregation_factory, lambda _, inner: _native.declared("measure", {}, inner)
    )


add_debug_measurements_with_mixed_dtype = add_debug_measurements
