"""A script under `mpirun` or `srun`, whose processes are to share the clients of each call.

Each process works alone, on its own arguments, unless the script calls `share`. Without a launcher
there is one rank, and MPI is never loaded.
"""

from __future__ import annotations

from typing import TypeVar

from hansa import _core, _ranks

__all__ = ["broadcast", "rank", "share", "size"]

_T = TypeVar("_T")


def share() -> None:
    """Makes the launcher's processes the ranks of one job. Call it first, and on all of them.

    They must then make the same calls on clients, in the same order and with the same cohorts, and
    each gets the result that rank 0 would get alone. Without a launcher it does nothing.
    """
    _core.ranks.share()


def _check_shared(name: str) -> None:
    if _core.ranks.is_lone_task():
        raise ValueError(
            f"hansa.ranks.{name}() needs ranks, but each of the launcher's tasks works alone; to "
            "have them share every round, call hansa.ranks.share() at the start of the script. For "
            "separate tasks, tell them apart by OMPI_COMM_WORLD_RANK or SLURM_PROCID"
        )


def rank() -> int:
    """This process's number, from 0. Print, and write your own files, only on rank 0."""
    _check_shared("rank")
    return _ranks.rank()


def size() -> int:
    """The number of ranks."""
    _check_shared("size")
    return _ranks.size()


def broadcast(value: _T) -> _T:
    """Rank 0's `value`, such as a cohort that was sampled without a seed. All ranks must call it.

    The value travels as a pickle.
    """
    _check_shared("broadcast")
    return _ranks.broadcast(value)
