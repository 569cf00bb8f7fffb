"""The operators of the federated language.

Where one expects a placed value, a container of values at one placement is zipped first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, cast

from hansa import _core, _placements, _types
from hansa._computation import PolymorphicComputation
from hansa._errors import shows_users_line, users_line
from hansa._placements import PlacementLiteral
from hansa._traced import Value, convert, wrap
from hansa._types import FunctionType, SequenceType, StructType, TensorType, Type

_language = _core.language
_P = ParamSpec("_P")


def _aggregation(operator: Callable[_P, Value]) -> Callable[_P, Value]:
    """Notes the user's line, for the checks that later read the whole computation."""

    @shows_users_line
    @functools.wraps(operator)
    def noting(*args: _P.args, **kwargs: _P.kwargs) -> Value:
        place = (users_line() or "").encode(errors="backslashreplace").decode()
        result: Any = _language.at_place(place, lambda: operator(*args, **kwargs))
        return cast(Value, result)

    return noting


def _unplaced(spec: Type) -> Type:
    """The member that `spec` has once it is zipped."""
    if isinstance(spec, StructType):
        fields = ((name, _unplaced(field)) for name, field in spec._elements())
        return _types.struct_type(fields, spec.python_container)
    return _types.member_of(spec)


def _function(fn: Any, *parameter: Type) -> tuple[_core.Expr, FunctionType]:
    """`parameter` is what a polymorphic computation is traced for."""
    if isinstance(fn, PolymorphicComputation) and parameter:
        fn = fn.fn_for_argument_type(parameter[0] if len(parameter) == 1 else StructType(parameter))
    value = convert(fn)
    if not isinstance(value.type_signature, FunctionType):
        raise TypeError(f"expected a computation, got a value of type {value.type_signature}")
    return value._native, value.type_signature


def _parameter_of(fn: Any, index: int | None = None) -> Type | None:
    signature = getattr(fn, "type_signature", None)
    parameter = signature.parameter if isinstance(signature, FunctionType) else None
    if index is None:
        return parameter
    return parameter[index] if isinstance(parameter, StructType) and len(parameter) else None


def _apply(operator: Callable[..., _core.Expr], value: Any, *others: Any) -> Value:
    """For an operator whose result is laid out as `value` is."""
    first = convert(value)
    return wrap(operator(first._native, *(convert(x)._native for x in others)), first._type)


@shows_users_line
def federated_broadcast(value: Any) -> Value:
    """Sends a value to all clients: `T@SERVER -> T@CLIENTS`."""
    return _apply(_language.federated_broadcast, value)


@shows_users_line
def federated_value(value: Any, placement: PlacementLiteral) -> Value:
    """Places an unplaced value. The clients' copies are all equal."""
    member = convert(value)
    native = _language.federated_value(member._native, _placements.checked(placement)._native)
    return wrap(native, member._type)


@shows_users_line
def federated_eval(fn: Any, placement: PlacementLiteral) -> Value:
    """Calls a computation that has no parameter at the server, or once at each client."""
    function, signature = _function(fn)
    native = _language.federated_eval(function, _placements.checked(placement)._native)
    return wrap(native, signature.result)


@shows_users_line
def federated_map(fn: Any, arg: Any) -> Value:
    """Calls a computation on the member of `arg`, at the server or at each client."""
    value = convert(arg, _parameter_of(fn))
    function, signature = _function(fn, _unplaced(value._type))
    return wrap(_language.federated_map(function, value._native), signature.result)


@shows_users_line
def federated_zip(value: Any) -> Value:
    """Turns nested containers of values at one placement into one value there."""
    return _apply(_language.federated_zip, value)


@_aggregation
def federated_sum(value: Any) -> Value:
    """Adds up the clients' values, tensor by tensor: `{T}@CLIENTS -> T@SERVER`."""
    return _apply(_language.federated_sum, value)


@_aggregation
def federated_mean(value: Any, weight: Any = None) -> Value:
    """Averages the clients' floating-point values, by a scalar weight per client if given."""
    if weight is None:
        return _apply(_language.federated_mean, value)
    return _apply(_language.federated_weighted_mean, value, weight)


@_aggregation
def federated_min(value: Any) -> Value:
    """The least of the clients' values, element by element."""
    return _apply(_language.federated_min, value)


@_aggregation
def federated_max(value: Any) -> Value:
    """The greatest of the clients' values, element by element."""
    return _apply(_language.federated_max, value)


@_aggregation
def federated_aggregate(value: Any, zero: Any, accumulate: Any, merge: Any, report: Any) -> Value:
    """Folds the clients' values into one at the server.

    Args:
        value: `{T}@CLIENTS`.
        zero: The first partial result, of type `U`.
        accumulate: `<U,T> -> U`. It meets the clients in the cohort's order.
        merge: `<U,U> -> U`, which combines two partial results.
        report: `U -> R`, which gives the result, `R@SERVER`.
    """
    value, zero = convert(value), convert(zero, _parameter_of(accumulate, 0))
    add, added = _function(accumulate, zero._type, _unplaced(value._type))
    combine, _ = _function(merge, added.result, added.result)
    finish, finished = _function(report, added.result)
    native = _language.federated_aggregate(value._native, zero._native, add, combine, finish)
    return wrap(native, finished.result)


def _select(
    operator: Callable[..., _core.Expr], keys: Any, bound: Any, table: Any, fn: Any
) -> Value:
    keys, bound, table = convert(keys), convert(bound), convert(table)
    function, signature = _function(fn, _unplaced(table._type), _unplaced(bound._type))
    return wrap(operator(keys._native, bound._native, table._native, function), signature.result)


@shows_users_line
def federated_select(client_keys: Any, max_key: Any, server_val: Any, select_fn: Any) -> Value:
    """Sends each client the parts of a server's value that it asks for.

    Args:
        client_keys: `{int32[n]}@CLIENTS`, each from 0 to `max_key`.
        max_key: `int32@SERVER`.
        server_val: `T@SERVER`.
        select_fn: `<T,int32> -> U`, which picks the part for one key.

    Returns:
        `{U*}@CLIENTS`, in the order of each client's keys.
    """
    return _select(_language.federated_select, client_keys, max_key, server_val, select_fn)


@shows_users_line
def federated_secure_select(
    client_keys: Any, max_key: Any, server_val: Any, select_fn: Any
) -> Value:
    """`federated_select` for keys that the server is not to learn. A simulation hides nothing."""
    return _select(_language.federated_secure_select, client_keys, max_key, server_val, select_fn)


def _bound_type(spec: Type) -> Type:
    if isinstance(spec, StructType):
        return StructType([(name, _bound_type(field)) for name, field in spec._elements()])
    return TensorType(spec.dtype) if isinstance(spec, TensorType) else spec


def _secure(operator: Callable[..., _core.Expr], value: Any, bound: Any) -> Value:
    """As in TFF, a bound that is a Python number takes the dtype of the values."""
    value = convert(value)
    expected = _bound_type(_unplaced(value._type))
    while isinstance(bound, int) and isinstance(expected, StructType) and len(set(expected)) == 1:
        expected = expected[0]
    return _apply(operator, value, convert(bound, expected))


@_aggregation
def federated_secure_sum(value: Any, max_input: Any) -> Value:
    """Adds up integers from 0 to `max_input`, which is one scalar or a struct like the value.

    A simulation checks the inputs' range, and adds no cryptography.
    """
    return _secure(_language.federated_secure_sum, value, max_input)


@_aggregation
def federated_secure_sum_bitwidth(value: Any, bitwidth: Any) -> Value:
    """`federated_secure_sum` for integers from 0 to `2**bitwidth - 1`."""
    return _secure(_language.federated_secure_sum_bitwidth, value, bitwidth)


@_aggregation
def federated_secure_modular_sum(value: Any, modulus: Any) -> Value:
    """Adds up integers modulo `modulus`, which is one scalar or a struct like the value."""
    return _secure(_language.federated_secure_modular_sum, value, modulus)


def _element(sequence: Value) -> Type:
    spec = _types.member_of(sequence._type)
    if not isinstance(spec, SequenceType):
        raise TypeError(f"expected a sequence, placed or not, got {sequence._type}")
    return spec.element


@shows_users_line
def sequence_map(fn: Any, arg: Any) -> Value:
    """Calls a computation on each element of a sequence, which may be placed."""
    sequence = convert(arg)
    function, signature = _function(fn, _element(sequence))
    return wrap(_language.sequence_map(function, sequence._native), signature.result)


@shows_users_line
def sequence_reduce(value: Any, zero: Any, op: Any) -> Value:
    """Folds a sequence `T*`, which may be placed, into `zero` with `op`, of type `<U,T> -> U`."""
    sequence, zero = convert(value), convert(zero, _parameter_of(op, 0))
    function, signature = _function(op, _unplaced(zero._type), _element(sequence))
    native = _language.sequence_reduce(sequence._native, zero._native, function)
    return wrap(native, signature.result)


@shows_users_line
def sequence_sum(value: Any) -> Value:
    """Adds up the elements of a sequence, which may be placed."""
    return _apply(_language.sequence_sum, value)
