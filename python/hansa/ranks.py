"""A script under `mpirun` or `srun`: every rank runs it, and they share the clients of each call.

All ranks must make the same calls on clients, in the same order, with the same cohorts. Without a
launcher there is one rank, and MPI is never loaded.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import TypeVar

from hansa import _core, _errors

__all__ = ["broadcast", "rank", "size"]

_T = TypeVar("_T")


def rank() -> int:
    """This process's number, from 0. Print, and write your own files, only on rank 0."""
    return _core.ranks.rank()


def size() -> int:
    """The number of ranks."""
    return _core.ranks.size()


def broadcast(value: _T) -> _T:
    """Rank 0's `value`, such as a cohort that was sampled without a seed. All ranks must call it.

    The value travels as a pickle.
    """
    if size() == 1:
        return value
    if rank() == 0:
        _core.ranks.broadcast(pickle.dumps(value))
        return value
    shared: _T = pickle.loads(_core.ranks.broadcast(b""))
    return shared


def _on_first(work: Callable[[], _T]) -> _T:
    """Rank 0 does the work. All ranks get its result, or all raise."""
    if rank() != 0:
        result: _T
        result, failure = broadcast((None, None))  # type: ignore[assignment]
        if failure is not None:
            raise _errors.ExecutionError(f"rank 0: {failure}")
        return result
    try:
        result = work()
    except Exception as error:
        broadcast((None, str(error)))
        raise
    broadcast((result, None))
    return result
