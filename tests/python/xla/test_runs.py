"""Algorithms, aggregators, privacy and checkpoints on the device, and what a round costs there."""

import os
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

import hansa
from hansa.learning import layers
from tests.python.learning import rounds_by_hand
from tests.python.run.commands import model_bytes
from tests.python.run.own_process import smoothed
from tests.python.test_ranks import LOCAL, MPIRUN
from tests.python.xla.beside_native import (
    assert_alike,
    compare,
    counts,
    experiment,
    noise,
    numbers,
    on_xla,
    population,
    sequential,
    since,
)


def task(sizes=None, width=16):
    objects = population(noise(40), numbers(3), *([] if sizes is None else [sizes]))
    stack = [layers.dense(width, activation="tanh"), layers.dropout(0.2), layers.dense(3)]
    return objects | {"model": sequential(stack, objects)}


TASK = task()
SETTINGS = {
    "scaffold": {"algorithm": "scaffold", "clients_per_round": 5},
    "fed_prox": {"algorithm": "fed_prox", "local_epochs": 2},
    "mime_lite": {"algorithm": "mime_lite"},
    "local tensors": {"local": ["dense_1"], "per_client_metrics": True},
    "frozen tensors": {"frozen": ["dense"]},
    "server's adam": {"server_optimizer": {"kind": "adam", "epsilon": 0.01}},
    "steps": {"local_steps": 3},
    "full batches": {"batch_size": "full"},
    "clipping": {"aggregator": {"kind": "robust_aggregator"}},
    "secure sum": {"aggregator": {"kind": "secure_sum", "bound": 4.0}},
}


@pytest.mark.parametrize("name", SETTINGS)
def test_algorithms_and_aggregators(name, capfd):
    compare(capfd, experiment(**SETTINGS[name]), **TASK)


@pytest.mark.parametrize("algorithm", [rounds_by_hand.scaffold, rounds_by_hand.ditto], ids=repr)
def test_a_round_that_is_one_function(algorithm, capfd):
    run = {"rounds": 3, "train": {"batch_size": 8, "clients_per_round": 5}}
    compare(capfd, run, algorithm=algorithm, **TASK | {"test": TASK["data"]})


SHARED = ["fed_nova", "fed_dyn", "moon", "q_fed_avg"]
PERSONAL = ["ditto", "fed_rep", "pfed_me", "fed_proto", "ifca", "local"]


@pytest.mark.parametrize("name", SHARED + PERSONAL)
def test_the_baselines_stay_on_the_device(name, capfd):
    own_tests = {"test": TASK["data"]} if name in PERSONAL else {}
    few_steps = {"personal_steps": 2} if name == "pfed_me" else {}
    compare(capfd, experiment(2, algorithm=name, **few_steps), **TASK | own_tests)


def test_per_fed_avgs_halves_of_a_batch_have_each_client_run_alone(capfd):
    run, objects = experiment(1, algorithm="per_fed_avg"), task([8, 11])
    ours = on_xla(run, out="xla", **objects)
    assert "each runs alone" in capfd.readouterr().err
    assert_alike(ours, hansa.train(run, engine="native", **objects))


def test_the_median_is_taken_on_the_host_of_clients_that_ran_together(capfd):
    run = experiment(aggregator={"kind": "median"}, weighting="uniform")
    ours = on_xla(run, out="xla", **TASK)
    told = capfd.readouterr().err
    assert "so the host does" in told
    assert "each runs alone" not in told
    assert_alike(ours, hansa.train(run, engine="native", **TASK))


@pytest.mark.parametrize("group_size", [None, 1, 100])
def test_any_size_of_group(group_size, capfd):
    compare(capfd, experiment(), group_size=group_size, **TASK)


def test_an_algorithm_of_ones_own(capfd):
    compare(capfd, {"rounds": 3, "train": {"batch_size": 8}}, algorithm=smoothed, **TASK)


PRIVATE = {"privacy": {"clip_norm": 0.1, "noise_multiplier": 1.0}}


def test_a_private_run_with_a_seed_for_its_noise(capfd):
    compare(capfd, experiment() | PRIVATE, {"privacy.seed": 7}, **TASK)


def test_privacy_noise_does_not_follow_from_the_runs_seed():
    first, second = (on_xla(experiment(1) | PRIVATE, out=out, **TASK).weights for out in "ab")
    gaps = np.concatenate([np.ravel(first[name] - second[name]) for name in first])
    assert gaps.std() == pytest.approx(np.sqrt(2) * 0.1 / len(TASK["data"]), rel=0.15)


def test_the_bytes_repeat_and_a_checkpoint_moves_between_engines():
    run = experiment(4, algorithm="scaffold", clients_per_round=4)
    whole = on_xla(run, out="whole", **TASK)
    on_xla(run, out="again", **TASK)
    on_xla(run, {"rounds": 2}, out="resumed", **TASK)
    shutil.copytree("resumed", "moved")
    on_xla(run, out="resumed", resume=True, **TASK)
    assert model_bytes("whole") == model_bytes("again") == model_bytes("resumed")
    hansa.train(run, {"rounds": 3}, out="moved", resume=True, engine="native", **TASK)
    assert_alike(on_xla(run, out="moved", resume=True, **TASK), whole)


@pytest.mark.parametrize(("batch_size", "epochs"), [(10, 1), ("full", 2)])
def test_500_rounds_on_a_dirichlet_split_compile_few_programs(batch_size, epochs):
    random = np.random.default_rng(0)
    np.savez("data.npz", x=noise(40)(random, 6000), y=numbers(10)(random, 6000))
    partition = {"kind": "dirichlet", "clients": 100, "alpha": 0.1}
    run = experiment(500, clients_per_round=10, batch_size=batch_size, local_epochs=epochs) | {
        "data": {"format": "npz", "path": "data.npz", "partition": partition, "test_fraction": 0.1},
        "model": {"layers": [{"kind": "dense", "units": 10}]},
        "evaluate": {"every": 50},
    }
    before = counts()
    result = on_xla(run, verbose=False)
    assert len(set(result.metrics["examples"])) > 100
    assert 1 <= since(before)["programs"] <= 8


def test_poisson_cohorts_of_a_small_model_share_programs():
    before = counts()
    run = experiment(40, sampling="poisson", clients_per_round=6) | {"evaluate": {"every": 0}}
    result = on_xla(run, **task(sizes=range(9, 69)))
    assert len(set(result.metrics["clients"])) > 6
    assert since(before)["programs"] <= 8


@pytest.mark.parametrize("settings", ["server's adam", "frozen tensors", "clipping"])
def test_a_steady_round_moves_only_indices_and_metrics(settings):
    sizes = np.random.default_rng(0).integers(40, size=30)
    marks = []
    run = experiment(8, clients_per_round=10, **SETTINGS[settings])
    on_xla(run, on_round=lambda *_: marks.append(counts()), **task(sizes, width=4000))
    # The smallest matrix has 48,000 bytes, and a cohort's examples about 32,000.
    assert marks[6]["bytes_to_device"] - marks[5]["bytes_to_device"] < 12_000
    assert marks[6]["bytes_to_host"] - marks[5]["bytes_to_host"] < 200


# The second folds its clients in order.
ON_RANKS = {
    "scaffold": experiment(algorithm="scaffold"),
    "top": experiment(aggregator={"kind": "top_k", "fraction": 0.5}),
}


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_two_ranks_share_the_cohort():
    folders = pathlib.Path(hansa.__file__).parents[1], pathlib.Path(__file__).parents[3]
    subprocess.run(
        [*f"{MPIRUN} {LOCAL} -n 2".split(), sys.executable, __file__],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))},
        stdin=subprocess.DEVNULL,
        timeout=300,
        check=True,
    )
    for name, run in ON_RANKS.items():
        shared = hansa.train(run, out=name, resume=True, engine="native", **TASK)
        assert_alike(shared, hansa.train(run, engine="native", **TASK))


if __name__ == "__main__":
    hansa.ranks.share()
    for name, run in ON_RANKS.items():
        before = counts()
        on_xla(run, out=name, **TASK)
        # Client by client, each batch would be a run.
        assert 3 <= since(before)["runs"] <= 15
