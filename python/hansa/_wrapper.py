"""What the decorators that trace share: their call forms, and the packing of parameters."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from hansa import _computation, _containers, _core, _errors, _types
from hansa._computation import ConcreteComputation, PolymorphicComputation
from hansa._types import StructType, Type

_R = TypeVar("_R")

Tracer = Callable[[Callable[[Any], Any], Type | None, str], ConcreteComputation]
"""Called with a body, the parameter's type and a name. It calls the body once, with a stand-in for
the whole parameter (`None` if there is none), and makes a computation of what that gives."""


def callback(fn: Callable[..., _R]) -> Callable[..., _R]:
    """Decorates a function that C++ calls while it traces."""
    return cast(Callable[..., _R], functools.partial(_core.call_back, fn))


def _parameter_names(fn: Callable[..., Any]) -> list[str]:
    names = []
    for parameter in inspect.signature(fn).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.name in getattr(
            fn, "keywords", ()
        ):
            continue  # `functools.partial` has bound it.
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"a computation has a fixed list of parameters, but got `{parameter}`")
        if parameter.default is not parameter.empty:
            raise TypeError(f"a computation's parameters have no defaults, but got `{parameter}`")
        names.append(parameter.name)
    return names


def _check_fields(names: Sequence[str], parameter: Type) -> StructType:
    if not isinstance(parameter, StructType) or len(parameter) != len(names):
        raise TypeError(
            f"the function has {len(names)} parameters, so it needs as many types; got {parameter}"
        )
    if any(parameter._names) and not (
        set(parameter._names) == set(names)
        or all(given in (None, name) for given, name in zip(parameter._names, names, strict=True))
    ):
        raise TypeError(f"the function's parameters are {list(names)}, but its type is {parameter}")
    return parameter


def _trace(
    tracer: Tracer, fn: Callable[..., Any], names: Sequence[str], parameter: Type | None
) -> ConcreteComputation:
    name = getattr(fn, "__name__", "fn")
    fields = None if parameter is None or len(names) == 1 else _check_fields(names, parameter)

    def body(whole: Any) -> Any:
        values = [whole] if names else []
        if fields is not None:
            elements = _containers.elements_of(whole)
            values = list(whole) if elements is None else [x for _, x in elements]
            values = [values[fields._indices.get(n, index)] for index, n in enumerate(names)]
        signature = inspect.signature(fn).parameters
        by_name = [n for n in names if signature[n].kind is inspect.Parameter.KEYWORD_ONLY]
        count = len(names) - len(by_name)
        result = fn(*values[:count], **dict(zip(by_name, values[count:], strict=True)))
        if result is None:
            code = getattr(fn, "__code__", None)
            where = f" ({code.co_filename}:{code.co_firstlineno})" if code else ""
            raise _errors.ComputationReturnedNoneError(
                f"{name}{where} returned None; for an empty result, return ()"
            )
        return result

    computation = tracer(body, parameter, name)
    computation.__doc__ = getattr(fn, "__doc__", None)
    return computation


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, type)


@_errors.shows_users_line
def _make(tracer: Tracer, specs: Sequence[Any], fn: Callable[..., Any]) -> Any:
    if not _is_function(fn):
        raise TypeError(f"expected a function to trace, got {type(fn).__name__}")
    if isinstance(fn, _computation.Computation):
        names = [] if fn.type_signature.parameter is None else ["arg"]
        return _make(tracer, specs, (lambda arg: fn(arg)) if names else (lambda: fn()))
    names = _parameter_names(fn)
    if not specs or (len(specs) == 1 and specs[0] is None):
        if not names:
            return _trace(tracer, fn, names, None)
        polymorphic = PolymorphicComputation(functools.partial(_trace, tracer, fn, names), names)
        polymorphic.__doc__ = getattr(fn, "__doc__", None)
        return polymorphic
    parameter = _types.to_type(specs[0]) if len(specs) == 1 else StructType(list(specs))
    if len(names) != 1:
        fields = _check_fields(names, parameter)
        if not any(fields._names):
            named = zip(names, fields, strict=True)
            parameter = _types.struct_type(named, collections.OrderedDict)
    return _trace(tracer, fn, names, parameter)


def decorate(tracer: Tracer, args: Sequence[Any]) -> Any:
    """Carries out `@decorator`, `@decorator(*types)` or `decorator(fn, *types)`.

    With no types, a function that has parameters becomes a polymorphic computation.
    """
    if args and _is_function(args[0]):
        return _make(tracer, args[1:], args[0])
    return functools.partial(_make, tracer, args)
