"""The ranks that share this process's calls. A process that shares none is rank 0 of 1."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import TypeVar

from hansa import _core, _errors

_T = TypeVar("_T")


def rank() -> int:
    return _core.ranks.rank()


def size() -> int:
    return _core.ranks.size()


def broadcast(value: _T) -> _T:
    """Rank 0's `value`, on all ranks."""
    if size() == 1:
        return value
    if rank() == 0:
        _core.ranks.broadcast(pickle.dumps(value))
        return value
    shared: _T = pickle.loads(_core.ranks.broadcast(b""))
    return shared


def on_first(work: Callable[[], _T]) -> _T:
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
