"""Learning rates that change from round to round, as an experiment file's `schedule` has them.

A schedule takes the number of rounds done, from 0, and gives the rate. With `warmup_rounds`, that
is also multiplied by `min(1, (round + 1) / warmup_rounds)`.
"""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from hansa import _core
from hansa._computation import ConcreteComputation, wrap
from hansa._errors import shows_users_line
from hansa.arrays import Array
from hansa.learning._tracing import call, keeps_python, run_now

__all__ = ["Schedule", "constant", "cosine", "exponential", "inverse_sqrt"]


class Schedule:
    """The schedule that an experiment file calls `kind`, with the same keys and defaults."""

    kind: str
    learning_rate: float
    keys: dict[str, Any]
    _computation: ConcreteComputation

    @shows_users_line
    def __init__(self, kind: str, learning_rate: float, **keys: Any) -> None:
        if not isinstance(learning_rate, numbers.Real):
            raise TypeError(f"a schedule starts from a plain number, got {learning_rate!r}")
        self.kind, self.learning_rate, self.keys = kind, float(learning_rate), keys
        native = _core.learning.declared_schedule(kind, self.learning_rate, keys)
        self._computation = wrap(native)

    @keeps_python
    @shows_users_line
    def __call__(self, round_number: Any) -> Any:
        """A `float` for a plain number, and a float32 scalar for a traced one."""
        if isinstance(round_number, Array):
            return self._computation(round_number.astype(np.int32))
        if isinstance(round_number, np.ndarray):
            round_number = round_number.item()
        if not isinstance(round_number, numbers.Real):
            return call(self._computation, round_number)
        if not (float(round_number) >= 0 and float(round_number).is_integer()):
            raise ValueError(f"rounds are counted in whole numbers from 0, got {round_number}")
        return float(run_now(self._computation, int(float(round_number))))

    def __repr__(self) -> str:
        keys = "".join(f", {name}={value!r}" for name, value in self.keys.items())
        return f"{self.kind}({self.learning_rate!r}{keys})"


def constant(learning_rate: float, *, warmup_rounds: int = 0) -> Schedule:
    """The same rate in every round, after the warm-up."""
    return Schedule("constant", learning_rate, warmup_rounds=warmup_rounds)


def exponential(
    learning_rate: float, decay: float, every: int = 1, *, warmup_rounds: int = 0
) -> Schedule:
    """`learning_rate * decay ** (round // every)`."""
    return Schedule(
        "exponential", learning_rate, decay=decay, every=every, warmup_rounds=warmup_rounds
    )


def cosine(
    learning_rate: float, rounds: int, final_fraction: float = 0.0, *, warmup_rounds: int = 0
) -> Schedule:
    """Half a cosine down to `final_fraction` of the rate, which holds from `rounds` on."""
    return Schedule(
        "cosine",
        learning_rate,
        rounds=rounds,
        final_fraction=final_fraction,
        warmup_rounds=warmup_rounds,
    )


def inverse_sqrt(learning_rate: float, every: int = 1, *, warmup_rounds: int = 0) -> Schedule:
    """`learning_rate / sqrt(1 + round / every)`."""
    return Schedule("inverse_sqrt", learning_rate, every=every, warmup_rounds=warmup_rounds)
