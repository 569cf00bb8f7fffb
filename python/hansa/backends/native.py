"""Sets up Hansa's runtime. Nothing here need be called: it is the default."""

from __future__ import annotations

import asyncio
import inspect
import os
from typing import Any

from hansa import _containers, _context
from hansa._computation import ConcreteComputation
from hansa._execution import ExecutionContext

__all__ = [
    "ExecutionContext",
    "create_async_local_cpp_execution_context",
    "create_sync_local_cpp_execution_context",
    "set_async_local_cpp_execution_context",
    "set_execution_context",
    "set_local_cpp_execution_context",
    "set_local_execution_context",
    "set_local_python_execution_context",
    "set_sync_local_cpp_execution_context",
]


class _AsyncExecutionContext(ExecutionContext):
    def invoke(self, comp: ConcreteComputation, arg: Any) -> Any:
        return self._invoke(comp, arg)

    async def _invoke(self, comp: ConcreteComputation, arg: Any) -> Any:
        return await asyncio.to_thread(super().invoke, comp, await _awaited(arg))


async def _awaited(value: Any, depth: int = 0) -> Any:
    """The result of one call may be the argument of the next before it is ready."""
    if inspect.isawaitable(value):
        return await value
    elements = _containers.elements_of(value)
    if elements is None:
        return value
    parts = [await _awaited(element, _containers.deeper(depth)) for _, element in elements]
    return _containers.build(type(value), [name for name, _ in elements], parts)


def set_execution_context(default_num_clients: int = 0, **options: Any) -> None:
    """Runs all later calls in `ExecutionContext(default_num_clients, **options)`."""
    _context.set_default_context(ExecutionContext(default_num_clients, **options))


def create_sync_local_cpp_execution_context(
    default_num_clients: int = 0,
    max_concurrent_computation_calls: int = -1,
    stream_structs: bool = False,
) -> ExecutionContext:
    """A context that runs each call at once.

    Args:
        default_num_clients: The cohort's size in a call whose argument does not tell it.
        max_concurrent_computation_calls: If positive, the most threads to use.
        stream_structs: Has no effect, since values stay in this process.
    """
    return ExecutionContext(default_num_clients, threads=_threads(max_concurrent_computation_calls))


def create_async_local_cpp_execution_context(
    default_num_clients: int = 0,
    max_concurrent_computation_calls: int = -1,
    stream_structs: bool = False,
) -> ExecutionContext:
    """As `create_sync_local_cpp_execution_context`, but each call gives a coroutine."""
    threads = _threads(max_concurrent_computation_calls)
    return _AsyncExecutionContext(default_num_clients, threads=threads)


def _threads(most: int) -> int:
    return most if 0 < most < len(os.sched_getaffinity(0)) else 0


def set_sync_local_cpp_execution_context(
    default_num_clients: int = 0,
    max_concurrent_computation_calls: int = -1,
    stream_structs: bool = False,
) -> None:
    """Runs all later calls in `create_sync_local_cpp_execution_context(...)`."""
    set_execution_context(default_num_clients, threads=_threads(max_concurrent_computation_calls))


def set_async_local_cpp_execution_context(
    default_num_clients: int = 0,
    max_concurrent_computation_calls: int = -1,
    stream_structs: bool = False,
) -> None:
    """Runs all later calls in `create_async_local_cpp_execution_context(...)`."""
    _context.set_default_context(
        create_async_local_cpp_execution_context(
            default_num_clients, max_concurrent_computation_calls
        )
    )


def set_local_execution_context(default_num_clients: int | None = 0, **tuning: Any) -> None:
    """The spelling of older releases. Their options that tuned TFF's executors have no effect."""
    set_execution_context(tuning.get("num_clients") or default_num_clients or 0)


set_local_python_execution_context = set_local_execution_context
set_local_cpp_execution_context = set_sync_local_cpp_execution_context
