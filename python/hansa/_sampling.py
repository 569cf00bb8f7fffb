"""Cohorts for the helpers of TFF, from the sampler that chooses those of a run."""

from __future__ import annotations

import random

from hansa import _core, _ranks


def draw(population: int, size: int, key: int, replace: bool = False) -> list[int]:
    """`size` places in a population, in a random order. All ranks draw with the `key` of rank 0."""
    key = _ranks.broadcast(key)
    if replace:
        return [_core.program.sample_cohort(population, 1, key, turn)[0] for turn in range(size)]
    places = _core.program.sample_cohort(population, size, key, 0)
    # A run's cohort is sorted, but a program may take the first few of one as a sample too.
    random.Random(key).shuffle(places)
    return places
