"""Statistics of the clients' data, as federated computations."""

from hansa.analytics import (
    count_distinct,
    data_processing,
    differential_privacy,
    heavy_hitters,
    histogram_processing,
)
from hansa.analytics._statistics import (
    build_count_distinct_computation,
    build_histogram_computation,
    build_quantiles_computation,
)

__all__ = [
    "build_count_distinct_computation",
    "build_histogram_computation",
    "build_quantiles_computation",
    "count_distinct",
    "data_processing",
    "differential_privacy",
    "heavy_hitters",
    "histogram_processing",
]
