"""HyperLogLog with 32 registers. `build_count_distinct_computation` is far more accurate."""

from __future__ import annotations

from hansa import _computation, _core
from hansa._computation import Computation

__all__ = [
    "build_client_hyperloglog_computation",
    "build_federated_secure_max_computation",
    "create_federated_hyperloglog_computation",
]


def build_client_hyperloglog_computation() -> Computation:
    """`(int64* -> int64[32])`: the registers for one client's hashes, of 32 bits each."""
    return _computation.wrap(_core.analytics.client_hyperloglog())


def build_federated_secure_max_computation() -> Computation:
    """`({int64[32]}@CLIENTS -> int64[32]@SERVER)`: each register's maximum, by a secure sum."""
    return _computation.wrap(_core.analytics.secure_register_max())


def create_federated_hyperloglog_computation(*, use_secagg: bool = False) -> Computation:
    """`({str*}@CLIENTS -> int64@SERVER)`: about how many different strings there are.

    The standard error is 18%, and counts below about 80 come out too high.
    """
    return _computation.wrap(_core.analytics.hyperloglog(bool(use_secagg)))
