"""The shuffles, crops and subsets of a cohort of hansa.data."""

import multiprocessing

import numpy as np
import pytest

import hansa
from hansa.backends import native

COUNT = 30


def twins(x):
    """Two clients with the same examples."""
    table = {
        "who": np.repeat(["a", "b"], len(x)),
        "x": np.concatenate([x, x]).astype(np.float32),
        "y": np.zeros(2 * len(x), int),
    }
    return hansa.data.from_table(table, client_column="who", test_fraction=0).train


NUMBERS = twins(np.arange(COUNT))
IMAGES = twins(np.tile(np.arange(36).reshape(6, 6, 1), (COUNT, 1, 1, 1)))
DRAWS = [
    (NUMBERS, {}),
    (NUMBERS, {"steps": 1, "batch_size": 10}),
    (IMAGES, {"crop": 2, "shuffle": False}),
    (IMAGES, {"flip": True}),
]


def seen(cohort):
    return [[float(x) for batch in own for x in np.ravel(batch["x"])] for own in cohort]


def through_a_call(clients, cohort):
    spec = hansa.type_at_clients(hansa.SequenceType(clients.batch_type))
    return seen(hansa.federated_computation(lambda batches: batches, spec)(cohort))


def context(**options):
    return hansa.framework.get_context_stack().install(native.ExecutionContext(**options))


@pytest.mark.parametrize(("clients", "options"), DRAWS)
def test_draws_differ_by_round_and_client_and_repeat_with_the_contexts_seed(clients, options):
    def program(**settings):
        with context(**settings):
            kept = clients.cohort(**options)
            sliced = kept[:]
            rounds = [through_a_call(clients, cohort) for cohort in (kept, kept, sliced, sliced)]
            rounds += [seen(clients.cohort(**options)) for _ in range(2)]
        return [tuple(own) for cohort in rounds for own in cohort]

    first = program(seed=1, threads=1)
    assert len(set(first)) == len(first)
    assert program(seed=1, threads=2) == first
    assert program(seed=2) != first


@pytest.mark.parametrize(("clients", "options"), DRAWS)
def test_a_cohorts_own_seed_fixes_its_draws(clients, options):
    cohort = clients.cohort(seed=4, **options)
    assert through_a_call(clients, cohort) == seen(clients.cohort(seed=4, **options))
    assert seen(cohort) != seen(clients.cohort(seed=5, **options))


def test_few_steps_reach_every_example_and_order_can_be_kept():
    cohort = NUMBERS.cohort(["a"], steps=1, batch_size=10)
    with context(seed=0):
        assert len({x for _ in range(30) for x in through_a_call(NUMBERS, cohort)[0]}) == COUNT
    assert seen(cohort) == seen(cohort)
    assert through_a_call(NUMBERS, NUMBERS.cohort(shuffle=False)) == [list(range(COUNT))] * 2


def draws():
    cohort = NUMBERS.cohort(["a"])
    return seen(cohort), through_a_call(NUMBERS, cohort), hansa.privacy.sample_poisson(200, 100)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_repeat_its_parents_draws():
    with context(threads=1):
        draws()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert all(own != other for own, other in zip(draws(), pool.apply(draws), strict=True))
