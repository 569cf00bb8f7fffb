"""Assertions and contexts for tests of computations."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from hansa import _computation, _context, _core, _transformations, _types
from hansa._computation import Computation, ConcreteComputation
from hansa._types import Type
from hansa.framework import Call, Intrinsic

__all__ = [
    "assert_contains_secure_aggregation",
    "assert_contains_unsecure_aggregation",
    "assert_not_contains_secure_aggregation",
    "assert_not_contains_unsecure_aggregation",
    "assert_type_assignable_from",
    "assert_types_equivalent",
    "assert_types_identical",
    "create_runtime_error_context",
    "set_no_default_context",
    "with_context",
    "with_contexts",
]

_Test = Callable[..., Any]
_Environment = Callable[[], Iterable[contextlib.AbstractContextManager[Any]]]

_AGGREGATIONS = {
    "secure": {
        "federated_secure_modular_sum",
        "federated_secure_sum",
        "federated_secure_sum_bitwidth",
    },
    "unsecure": {
        "federated_aggregate",
        "federated_collect",
        "federated_max",
        "federated_mean",
        "federated_min",
        "federated_sum",
        "federated_weighted_mean",
    },
}


def _aggregations(comp: Computation, kind: str) -> list[Call]:
    """One of nothing but empty structs reveals nothing, and does not count."""
    block = _transformations.to_call_dominant(_computation.checked(comp).to_building_block())
    return [
        call
        for call in _transformations.walk(block)
        if isinstance(call, Call)
        and isinstance(call.function, Intrinsic)
        and call.function.uri in _AGGREGATIONS[kind]
        and call.argument is not None
        and call.argument.type_signature._native.contains(_core.TypeKind.TENSOR)
    ]


def _assert_some(comp: Computation, kind: str) -> None:
    if not _aggregations(comp, kind):
        raise AssertionError(f"expected {kind} aggregation, but the computation has none")


def _assert_none(comp: Computation, kind: str) -> None:
    if calls := _aggregations(comp, kind):
        raise AssertionError(f"expected no {kind} aggregation, got {', '.join(map(str, calls))}")


def assert_contains_secure_aggregation(comp: Computation) -> None:
    """Raises an `AssertionError` unless the result depends on a secure sum."""
    _assert_some(comp, "secure")


def assert_not_contains_secure_aggregation(comp: Computation) -> None:
    """Raises an `AssertionError` if the result depends on a secure sum."""
    _assert_none(comp, "secure")


def assert_contains_unsecure_aggregation(comp: Computation) -> None:
    """Raises an `AssertionError` unless the result depends on an aggregation in the clear."""
    _assert_some(comp, "unsecure")


def assert_not_contains_unsecure_aggregation(comp: Computation) -> None:
    """Raises an `AssertionError` if the result depends on an aggregation in the clear."""
    _assert_none(comp, "unsecure")


@contextlib.contextmanager
def _as_assertion() -> Iterator[None]:
    try:
        yield
    except (
        _types.TypeNotAssignableError,
        _types.TypesNotEquivalentError,
        _types.TypesNotIdenticalError,
    ) as error:
        raise AssertionError(str(error)) from None


def assert_type_assignable_from(target_type: Type, source_type: Type) -> None:
    """Raises an `AssertionError` unless `target_type.is_assignable_from(source_type)`."""
    with _as_assertion():
        target_type.check_assignable_from(source_type)


def assert_types_equivalent(first_type: Type, second_type: Type) -> None:
    """Raises an `AssertionError` unless each type is assignable from the other."""
    with _as_assertion():
        first_type.check_equivalent_to(second_type)


def assert_types_identical(first_type: Type, second_type: Type) -> None:
    """Raises an `AssertionError` unless the types are equal, in their containers too."""
    with _as_assertion():
        first_type.check_identical_to(second_type)


class _RuntimeErrorContext(_context.SyncContext):
    def invoke(self, comp: ConcreteComputation, arg: Any) -> NoReturn:
        raise RuntimeError("no default context is installed, so a computation cannot be run")


def create_runtime_error_context() -> _context.SyncContext:
    """A context in which each call raises a `RuntimeError`."""
    return _RuntimeErrorContext()


def set_no_default_context() -> None:
    """Makes each call raise a `RuntimeError`, unless a test has installed a context."""
    _context.set_default_context(_RuntimeErrorContext())


def with_context(
    context_fn: Callable[[], _context.SyncContext], environment_fn: _Environment | None = None
) -> Callable[[_Test], _Test]:
    """Decorates a test to run in a new context, inside the managers that `environment_fn` gives."""

    @contextlib.contextmanager
    def installed() -> Iterator[None]:
        with _context.stack.install(context_fn()), contextlib.ExitStack() as stack:
            for manager in () if environment_fn is None else environment_fn():
                stack.enter_context(manager)
            yield

    def decorate(test: _Test) -> _Test:
        if not inspect.iscoroutinefunction(test):
            return installed()(test)

        @functools.wraps(test)
        async def run(*args: Any, **kwargs: Any) -> Any:
            with installed():
                return await test(*args, **kwargs)

        return run

    return decorate


def with_contexts(*named_contexts: tuple[Any, ...]) -> Callable[[_Test], _Test]:
    """Decorates a `unittest.TestCase`'s method to run once in each context, as a subtest.

    Each context is a tuple of a name and the arguments of `with_context`.
    """
    if not named_contexts:
        raise ValueError("expected at least one named context")

    def decorate(test: _Test) -> _Test:
        tests = [(name, with_context(*rest)(test)) for name, *rest in named_contexts]

        @functools.wraps(test)
        def run(self: Any) -> None:
            for name, each in tests:
                with self.subTest(name):
                    each(self)

        @functools.wraps(test)
        async def run_async(self: Any) -> None:
            for name, each in tests:
                with self.subTest(name):
                    await each(self)

        return run_async if inspect.iscoroutinefunction(test) else run

    return decorate
