"""Sums through the secure intrinsics. A simulation adds no cryptography."""

from __future__ import annotations

import numbers
from typing import Any

from hansa import _core, _traced, _types
from hansa._errors import shows_users_line
from hansa._intrinsics import federated_value
from hansa._placements import SERVER
from hansa._traced import Value
from hansa.aggregators._factory import Lowering, NativeEstimate, Unweighted, integer
from hansa.templates import EstimationProcess

_native = _core.aggregators


def _bound(to: Lowering, bound: object, what: str) -> int | float | NativeEstimate:
    return integer(bound, what) if isinstance(bound, numbers.Integral) else to.bound(bound, what)


class SecureSumFactory(Unweighted):
    """Clips each element to two bounds, and sums securely. NaN counts as zero.

    It never wraps: a round whose sum would is an `ExecutionError`.

    Args:
        upper_bound_threshold: An integer, for integer values. For floating-point values a float,
            or a process that estimates one from the clients' largest elements.
        lower_bound_threshold: Of the same kind. By default, minus the upper bound.
        bits: A float becomes one of `2**bits` levels between the bounds.
        most_clients: The largest cohort, if it is known. It lets clients send narrower integers.
    """

    def __init__(
        self,
        upper_bound_threshold: float | EstimationProcess,
        lower_bound_threshold: float | EstimationProcess | None = None,
        *,
        bits: int = 32,
        most_clients: int | None = None,
    ) -> None:
        lower = lower_bound_threshold
        super().__init__(
            lambda to: _native.secure_sum(
                _bound(to, upper_bound_threshold, "upper_bound_threshold"),
                None if lower is None else _bound(to, lower, "lower_bound_threshold"),
                integer(bits, "bits", 32),
                None if most_clients is None else integer(most_clients, "most_clients"),
            )
        )


class SecureModularSumFactory(Unweighted):
    """The secure sum of integers modulo `modulus`.

    With `symmetric_range` it is modulo `2 * modulus - 1`, and its magnitude is below `modulus`.
    """

    def __init__(self, modulus: int, symmetric_range: bool = False) -> None:
        super().__init__(
            lambda _: _native.secure_modular_sum(integer(modulus, "modulus"), bool(symmetric_range))
        )


@shows_users_line
def secure_quantized_sum(client_value: Any, lower_bound: Any, upper_bound: Any) -> Value:
    """Clips the clients' values to two bounds and sums them securely, with 32 bits for a float.

    The bounds are both constants, or both at the server. Each is one tensor for all of the value's,
    or a struct like the value.
    """
    value = _traced.convert(client_value)
    member = _types.member_of(value.type_signature)
    if isinstance(lower_bound, Value) != isinstance(upper_bound, Value):
        raise TypeError("the bounds must both be constants, or both be values at the server")

    def placed(bound: Any) -> Value:
        if isinstance(bound, Value):
            return bound
        expected = member
        while (
            isinstance(bound, numbers.Real)
            and isinstance(expected, _types.StructType)
            and len(expected)
        ):
            expected = expected[0]
        return federated_value(_traced.convert(bound, expected), SERVER)

    bounds = placed(lower_bound)._native, placed(upper_bound)._native
    return _traced.wrap(_native.secure_quantized_sum(value._native, *bounds), member)
