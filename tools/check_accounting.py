"""Compares `hansa privacy` with Google's dp-accounting over a grid. They must agree within 1%."""

import argparse
import itertools
import logging
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

import dp_accounting

POPULATION = 100_000
TOLERANCE = 0.01


class Run(NamedTuple):
    accountant: str
    protocol: str
    cohort: int
    rounds: int
    delta: float

    def ask_hansa(self, program: str, option: str, value: float) -> float:
        command = [program, "privacy", f"--population={POPULATION}", f"{option}={value}"]
        command += [f"--clients-per-round={self.cohort}", f"--rounds={self.rounds}"]
        command += [f"--delta={self.delta}", f"--accountant={self.accountant}"]
        command += [f"--protocol={self.protocol}"]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def reference_epsilon(self, multiplier: float) -> float:
        if self.protocol == "tree":
            accountant = dp_accounting.rdp.RdpAccountant(
                neighboring_relation=dp_accounting.NeighboringRelation.REPLACE_SPECIAL
            )
            accountant.compose(
                dp_accounting.SingleEpochTreeAggregationDpEvent(multiplier, self.rounds)
            )
            return float(accountant.get_epsilon(self.delta))
        event = dp_accounting.GaussianDpEvent(multiplier)
        if self.cohort < POPULATION:
            event = dp_accounting.PoissonSampledDpEvent(self.cohort / POPULATION, event)
        accountants = [dp_accounting.rdp.RdpAccountant()]
        # Where a round's loss is finer than the PLD's grid, RDP is tighter, and Hansa gives that.
        if self.accountant == "pld":
            accountants.append(dp_accounting.pld.PLDAccountant())
        return min(
            float(a.compose(event, self.rounds).get_epsilon(self.delta)) for a in accountants
        )


def grid() -> Iterator[tuple[Run, float]]:
    deltas = itertools.cycle([1e-5, 1e-8, 1e-3, 1e-6, 1e-9])
    for accountant, cohort, rounds, multiplier in itertools.product(
        ["rdp", "pld"], [10, 100, 1000, 10_000, 50_000, POPULATION], [1, 30, 1000, 10_000],
        [0.6, 1.0, 2.0, 8.0],
    ):  # fmt: skip
        # The reference's table of losses takes gigabytes where epsilon is in the thousands.
        if accountant == "rdp" or rounds * (cohort / POPULATION / multiplier) ** 2 < 300:
            yield Run(accountant, "poisson", cohort, rounds, next(deltas)), multiplier
    for rounds, multiplier in itertools.product([1, 7, 8, 1000, 10_000], [0.6, 2.0, 20.0]):
        yield Run("rdp", "tree", 10, rounds, next(deltas)), multiplier


def comparisons(program: str) -> Iterator[tuple[str, float, float]]:
    """Gives what is compared, Hansa's epsilon and the reference's."""
    for run, multiplier in grid():
        epsilon = run.ask_hansa(program, "--noise-multiplier", multiplier)
        yield f"{run} at {multiplier}", epsilon, run.reference_epsilon(multiplier)
    for accountant, cohort, epsilon in itertools.product(["rdp", "pld"], [300, 10_000], [0.5, 8]):
        run = Run(accountant, "poisson", cohort, 500, 1e-6)
        multiplier = run.ask_hansa(program, "--epsilon", epsilon)
        yield f"{run} at the multiplier found", epsilon, run.reference_epsilon(multiplier)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hansa", default="build/bin/hansa", help="the program to check")
    logging.disable(logging.WARNING)
    differences = []
    for what, ours, theirs in comparisons(parser.parse_args().hansa):
        differences.append(abs(ours - theirs) / max(ours, theirs, 1e-9))
        if not differences[-1] <= TOLERANCE:
            print(f"FAIL {what}: {ours} against {theirs}", flush=True)
    print(f"{len(differences)} epsilons; the largest difference is {max(differences):.3%}")
    return 0 if all(difference <= TOLERANCE for difference in differences) else 1


if __name__ == "__main__":
    sys.exit(main())
