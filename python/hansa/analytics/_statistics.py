"""The statistics that TFF lacks."""

from __future__ import annotations

from collections.abc import Iterable

from hansa import _computation, _core
from hansa._computation import Computation
from hansa._errors import shows_users_line
from hansa.aggregators._factory import integer, real

_native = _core.analytics


def optional_integer(number: object, what: str) -> int | None:
    return None if number is None else integer(number, what)


def contribution(most: int | None, noise_multiplier: float) -> _core.analytics.Contribution:
    return _native.Contribution(
        optional_integer(most, "max_per_client"), real(noise_multiplier, "noise_multiplier")
    )


def _bins(lower: float, upper: float, count: int) -> _core.analytics.Bins:
    bounds = real(lower, "lower_bound"), real(upper, "upper_bound")
    return _native.Bins(*bounds, integer(count, "num_bins"))


@shows_users_line
def build_histogram_computation(
    lower_bound: float,
    upper_bound: float,
    num_bins: int = 10,
    *,
    max_per_client: int | None = None,
    noise_multiplier: float = 0.0,
) -> Computation:
    """`({float32[?]*}@CLIENTS -> <edges,counts>@SERVER)`, with the bins of `numpy.histogram`.

    A client with more than `max_per_client` values gives an evenly spaced sample. Noise needs that
    bound, and spends what one round of `hansa.privacy.Accountant` with every client does. Noisy
    counts may be negative.
    """
    bins = _bins(lower_bound, upper_bound, num_bins)
    return _computation.wrap(
        _native.histogram(bins, contribution(max_per_client, noise_multiplier))
    )


@shows_users_line
def build_quantiles_computation(
    quantiles: Iterable[float],
    lower_bound: float,
    upper_bound: float,
    num_bins: int = 256,
    *,
    max_per_client: int | None = None,
    noise_multiplier: float = 0.0,
) -> Computation:
    """`({float32[?]*}@CLIENTS -> <quantiles,values>@SERVER)`, right to within a bin.

    It interpolates in the histogram of `build_histogram_computation`, but a value past a bound
    counts as being on it. With no values, the result is NaN.
    """
    native = _native.quantiles(
        [real(quantile, "a quantile") for quantile in quantiles],
        _bins(lower_bound, upper_bound, num_bins),
        contribution(max_per_client, noise_multiplier),
    )
    return _computation.wrap(native)


@shows_users_line
def build_count_distinct_computation(
    *, max_per_client: int | None = None, noise_multiplier: float = 0.0, secure_sum: bool = False
) -> Computation:
    """`({str[?]*}@CLIENTS -> <distinct=int64>@SERVER)`, with a standard error of about 2%.

    A client with more than `max_per_client` different strings gives its commonest. Noise is as in
    `build_histogram_computation`.
    """
    bound = contribution(max_per_client, noise_multiplier)
    return _computation.wrap(_native.count_distinct(bound, bool(secure_sum)))
