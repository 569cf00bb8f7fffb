"""Accounting for differential privacy, and the ways to draw cohorts that it models.

The guarantee is (epsilon, delta) for one whole client, and the size of the population is public. A
`protocol` says which noise goes with which cohorts:

- `"poisson"`: `gaussian_fixed` or `gaussian_adaptive`, with `sample_poisson`.
- `"cyclic"`: the same noise, with a `CyclicSampler`.
- `"tree"`: `tree_aggregation`, with a `CyclicSampler`.

The `accountant` is `"rdp"`, or `"pld"`, which is tighter.
"""

from __future__ import annotations

import enum
from typing import Literal, TypeVar

from hansa import _core, _ranks
from hansa.aggregators._factory import integer, real

__all__ = ["Accountant", "CyclicSampler", "noise_multiplier_for", "sample_poisson"]

_native = _core.privacy
_Accounting = Literal["rdp", "pld"]
_Protocol = Literal["poisson", "cyclic", "tree"]
_Choice = TypeVar("_Choice", bound=enum.Enum)


def _choose(kind: type[_Choice], name: str) -> _Choice:
    if name not in kind.__members__:
        raise ValueError(f"expected one of {', '.join(kind.__members__)}, got {name!r}")
    return kind[name]


def _count(number: object, what: str) -> int:
    count = integer(number, what)
    if count < 0:
        raise ValueError(f"{what} must be at least 0, got {count}")
    return count


def _sizes(population: int, clients_per_round: int) -> tuple[int, int]:
    return _count(population, "population"), _count(clients_per_round, "clients_per_round")


class Accountant:
    """Gives the epsilon of a run, cheaply enough to ask after every round."""

    def __init__(
        self,
        noise_multiplier: float,
        population: int,
        clients_per_round: int,
        delta: float,
        *,
        accountant: _Accounting = "rdp",
        protocol: _Protocol = "poisson",
    ) -> None:
        mechanism = _native.Mechanism(
            real(noise_multiplier, "noise_multiplier"),
            *_sizes(population, clients_per_round),
            _choose(_native.Protocol, protocol),
        )
        self._native = _native.Accountant(
            mechanism, real(delta, "delta"), _choose(_native.Accounting, accountant)
        )

    def epsilon(self, rounds: int, lost_rounds: int = 0) -> float:
        """An upper bound. `lost_rounds` were run, and then run again from an earlier state."""
        return self._native.epsilon(_count(rounds, "rounds"), _count(lost_rounds, "lost_rounds"))


def noise_multiplier_for(
    epsilon: float,
    population: int,
    clients_per_round: int,
    delta: float,
    rounds: int,
    *,
    accountant: _Accounting = "rdp",
    protocol: _Protocol = "poisson",
) -> float:
    """The least noise multiplier, to four decimals, that keeps so many rounds within `epsilon`."""
    sizes = _sizes(population, clients_per_round)
    return _native.noise_multiplier_for(
        _native.Mechanism(1, *sizes, _choose(_native.Protocol, protocol)),
        real(epsilon, "epsilon"),
        real(delta, "delta"),
        _count(rounds, "rounds"),
        _choose(_native.Accounting, accountant),
    )


def sample_poisson(population: int, clients_per_round: int) -> list[int]:
    """The indices of a cohort that has each client with chance `clients_per_round / population`.

    The draw is cryptographic and has no seed, since the guarantee needs the cohort kept secret. It
    may be empty: run that round all the same.
    """
    return _ranks.broadcast(_native.sample_poisson(*_sizes(population, clients_per_round), 0, None))


class CyclicSampler:
    """Clients take turns, in one shuffled order that starts again when it ends."""

    def __init__(self, population: int, clients_per_round: int, seed: int = 0) -> None:
        sizes = _sizes(population, clients_per_round)
        self._native = _native.CyclicSampler(*sizes, _count(seed, "seed"))

    def __call__(self, round_number: int) -> list[int]:
        """The indices of the cohort of a round, counted from 1."""
        return self._native(integer(round_number, "round_number"))
