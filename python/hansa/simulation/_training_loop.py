"""A loop of rounds that evaluates, saves and resumes, and the sampler that it usually takes."""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from hansa import _sampling
from hansa.program import ProgramStateManager, ReleaseManager, _nests

_T = TypeVar("_T")

EVALUATION_METRICS_PREFIX = "evaluation/"
EVALUATION_TIME_KEY = "evaluation_time_in_seconds"
ROUND_NUMBER_KEY = "round_number"
ROUND_TIME_KEY = "round_time_in_seconds"
TRAINING_TIME_KEY = "training_time_in_seconds"


def build_uniform_sampling_fn(
    sample_range: Sequence[_T], replace: bool = False, random_seed: int | None = None
) -> Callable[[int, int], list[_T]]:
    """A function from `round_num` and `size` to that many items of `sample_range`.

    With a seed, a round's sample depends on nothing else, and is the one that TFF draws.
    """
    # Each round's seed is a step of Park and Miller's generator.
    modulus, multiplier = 2**31 - 1, 7**5
    first = int(np.random.RandomState(random_seed).randint(1, modulus - 1))

    def sample_fn(round_num: int, size: int) -> list[_T]:
        population = len(sample_range)
        if size < 0 or (size > population and not (replace and population > 0)):
            raise ValueError(f"cannot draw {size} clients from a population of {population}")
        if random_seed is None:
            drawn = _sampling.draw(population, size, secrets.randbits(64), replace)
        else:
            seed = first * pow(multiplier, int(round_num), modulus) % modulus
            drawn = np.random.RandomState(seed).choice(population, size, replace).tolist()
        return [sample_range[at] for at in drawn]

    return sample_fn


@contextlib.contextmanager
def _waiter() -> Iterator[Callable[[Awaitable[Any]], Any]]:
    """Gives a function that waits for a coroutine, even where an event loop runs, as in Jupyter."""
    with (
        contextlib.closing(asyncio.new_event_loop()) as loop,
        concurrent.futures.ThreadPoolExecutor(1) as thread,
    ):
        yield lambda work: thread.submit(loop.run_until_complete, work).result()


def _named(metrics: object) -> collections.OrderedDict[str, Any]:
    entries = _nests.children(metrics)
    if entries is None:
        raise TypeError(f"metrics must be a container, got {type(metrics).__name__}")
    return collections.OrderedDict(entries)


def run_training_process(
    training_process: Any,
    training_selection_fn: Callable[[int], Any],
    total_rounds: int,
    evaluation_fn: Callable[[Any, Any], Mapping[str, Any]] | None = None,
    evaluation_selection_fn: Callable[[int], Any] | None = None,
    rounds_per_evaluation: int = 1,
    program_state_manager: ProgramStateManager[Any] | None = None,
    rounds_per_saving_program_state: int = 1,
    metrics_managers: Iterable[ReleaseManager[Any, Any]] | None = None,
) -> Any:
    """Trains up to round `total_rounds`, from the latest saved state if there is one.

    Round 0 is the initial state, which is evaluated and saved too. A round's metrics are released
    before its state is saved, so a crash can repeat a release but not skip one.

    Args:
        training_process: Has `initialize()`, and `next(state, data)`, which gives the new state and
            the metrics.
        training_selection_fn: From a round's number to its data.
        total_rounds: The last round.
        evaluation_fn: From a state and data to metrics.
        evaluation_selection_fn: From a round's number to that data. Evaluation needs both.
        rounds_per_evaluation: Rounds that are multiples of this are evaluated.
        program_state_manager: Keeps the states, by round.
        rounds_per_saving_program_state: Rounds that are multiples of this are saved.
        metrics_managers: Each gets every round's metrics, with the round as the key.

    Returns:
        The last state.
    """
    if rounds_per_evaluation < 1 or rounds_per_saving_program_state < 1:
        raise ValueError(
            "rounds_per_evaluation and rounds_per_saving_program_state must be positive"
        )
    managers = list(metrics_managers or ())

    def train(state: Any, round_num: int) -> tuple[Any, dict[str, Any]]:
        began = time.perf_counter()
        output = _nests.children(training_process.next(state, training_selection_fn(round_num)))
        if output is None or len(output) < 2:
            raise TypeError("the process's next must give the new state and the metrics")
        metrics = _named(output[1][1])
        metrics[TRAINING_TIME_KEY] = time.perf_counter() - began
        metrics[ROUND_NUMBER_KEY] = round_num
        return output[0][1], metrics

    def evaluate(state: Any, round_num: int) -> dict[str, Any]:
        if not evaluation_fn or not evaluation_selection_fn or round_num % rounds_per_evaluation:
            return {}
        began = time.perf_counter()
        metrics = _named(evaluation_fn(state, evaluation_selection_fn(round_num)))
        metrics[EVALUATION_TIME_KEY] = time.perf_counter() - began
        return {f"{EVALUATION_METRICS_PREFIX}{name}": value for name, value in metrics.items()}

    with _waiter() as wait:
        state, first_round = training_process.initialize(), 0
        if program_state_manager is not None:
            saved, version = wait(program_state_manager.load_latest(state))
            if saved is not None:
                state, first_round = saved, version + 1
        for round_num in range(first_round, total_rounds + 1):
            metrics: dict[str, Any] = collections.OrderedDict()
            if round_num > 0:
                state, metrics = train(state, round_num)
            metrics.update(evaluate(state, round_num))
            for manager in managers if metrics else ():
                wait(manager.release(metrics, key=round_num))
            if program_state_manager and round_num % rounds_per_saving_program_state == 0:
                wait(program_state_manager.save(state, round_num))
    return state
