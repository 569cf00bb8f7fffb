"""Scripts under the real mpirun. Each is a function here, which this file runs by its name."""

import asyncio
import collections
import json
import os
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

import hansa
from hansa._values import LazyClients
from hansa.learning import algorithms, layers, models, optimizers
from tests.python.learning.rounds_by_hand import ditto, scaffold

pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")

MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1"
LOCAL = "--mca btl self,vader --mca if_base_retain_loopback 1 --mca oob_tcp_if_include lo"
BATCH = collections.OrderedDict(x=(np.float32, [None, 3]), y=(np.float32, [None, 1]))
NUMBERS = hansa.type_at_clients(np.int32)
TASK = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0"))


def launch(script, ranks, folder):
    folder.mkdir(exist_ok=True)
    launcher = f"{MPIRUN} {LOCAL} -n {ranks}".split() if ranks > 1 else []
    path = f"{pathlib.Path(hansa.__file__).parents[1]}:{pathlib.Path(__file__).parents[2]}"
    return subprocess.run(
        [*launcher, sys.executable, __file__, script.__name__],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=200,
        check=False,
    )


def results(script, ranks, folder):
    """What the script returns on each rank."""
    finished = launch(script, ranks, folder)
    assert finished.returncode == 0, finished.stderr
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]


def batches(client):
    random = np.random.default_rng(int(client))
    return [{"x": random.random((4, 3), np.float32), "y": random.random((4, 1), np.float32)}] * 2


def model():
    stack = [layers.dense(8, "relu"), layers.dropout(0.2), layers.dense(1)]
    return models.sequential_model(stack, BATCH, "mean_squared_error")


def bytes_of(process, state):
    return [each.tobytes().hex() for each in process.get_model_weights(state).trainable.values()]


def training():
    hansa.backends.native.set_execution_context(seed=1)
    loaded = []

    def cohort(ids):
        return LazyClients(ids, lambda at: loaded.append(ids[at]) or batches(ids[at]))

    process = algorithms.build_scaffold(model(), 20, optimizers.build_sgdm(0.1))
    store = hansa.simulation.ClientStateStore(process.initial_client_state)
    state = process.initialize()
    for first in range(4):
        ids = [str(3 * first + client) for client in range(6)]
        state = store.run(process.next, state, cohort(ids)).state
    return {"weights": bytes_of(process, state), "loaded": loaded}


def test_ranks_load_only_their_own_clients_and_train_as_one_process_does(tmp_path):
    (alone,) = results(training, 1, tmp_path)
    for ranks in (2, 3):
        shared = results(training, ranks, tmp_path)
        assert [rank["weights"] for rank in shared] == [alone["weights"]] * ranks
        assert [len(rank["loaded"]) for rank in shared] == [24 // ranks] * ranks
        assert sorted(name for rank in shared for name in rank["loaded"]) == sorted(alone["loaded"])


def own_algorithms():
    data = {at: (batches(at)[0]["x"], batches(at)[0]["y"]) for at in range(6)}
    run = {"rounds": 3, "train": {"clients_per_round": 4, "batch_size": 2}}
    objects = {"model": model(), "data": data, "test": data, "verbose": False}
    grid = {"train.algorithm": [scaffold, ditto]}
    swept = hansa.sweep(run, {"train.client_optimizer.momentum": 0.5}, grid=grid, **objects)
    corrected, personal = (swept.results(point)[0] for point in swept.runs)
    weights = corrected.weights, personal.weights, personal.weights_of(1), personal.weights_of(4)
    arrays = [personal.metrics["test_loss"], *(x for each in weights for x in each.values())]
    return [x.tobytes().hex() for x in arrays]


def test_a_users_algorithms_give_one_processs_bytes(tmp_path):
    assert results(own_algorithms, 2, tmp_path / "two") == results(own_algorithms, 1, tmp_path) * 2


def uneven_clients():
    sizes = {"a": 10, "b": 10, "c": 60, "d": 10, "e": 10, "f": 10, "g": 10}
    who = np.repeat(list(sizes), list(sizes.values()))
    table = {"who": who, "x": np.ones(len(who), np.float32), "y": np.arange(len(who)) % 2}
    clients = hansa.data.from_table(table, client_column="who", test_fraction=0).train
    cohort = clients.cohort(list(sizes), batch_size=10)
    batch = collections.OrderedDict(x=(np.float32, [None, 1]), y=(np.int32, [None]))
    process = algorithms.build_scaffold(
        models.sequential_model([layers.dense(2)], batch), 7, optimizers.build_sgdm(0.1)
    )
    # With no memory, the size of a rank's file tells how many clients it has run.
    store = hansa.simulation.ClientStateStore(process.initial_client_state, memory_bytes=0)
    store.run(process.next, process.initialize(), cohort)
    return store.bytes_on_disk // (4 * 4)


def test_ranks_share_a_cohort_by_its_examples(tmp_path):
    assert results(uneven_clients, 2, tmp_path) == [6, 1]


def private_training():
    """Nothing has a seed: not the first weights, the cohorts or the noise."""
    noisy = hansa.aggregators.DifferentiallyPrivateFactory.tree_aggregation(1.0, 5.0, 1.0)
    ends = []
    for aggregator in (hansa.learning.dp_aggregator(0.3, 5.0), noisy):
        process = algorithms.build_unweighted_fed_avg(
            model(), optimizers.build_sgdm(0.1), model_aggregator=aggregator
        )
        state = process.initialize()
        for _ in range(3):
            cohort = hansa.privacy.sample_poisson(20, 5)
            state = process.next(state, [batches(client) for client in cohort]).state
        ends.append(bytes_of(process, state))
    return ends


def test_secret_noise_is_the_same_on_all_ranks(tmp_path):
    first, *others = results(private_training, 3, tmp_path)
    assert others == [first, first]


def files():
    states = hansa.program.FileProgramStateManager("states")
    metrics = hansa.program.CSVFileReleaseManager("metrics.csv")
    before, version = asyncio.run(states.load_latest([0]))
    asyncio.run(states.save([hansa.ranks.rank() + 7], version + 1))
    asyncio.run(metrics.release({"rank": hansa.ranks.rank()}, version + 1))

    if hansa.ranks.rank() == 0:
        rows = [f"c{row % 4},{row % 7 - 3},{int(row % 7 > 3)}" for row in range(140)]
        pathlib.Path("data.csv").write_text("\n".join(["who,x,label", *rows]))
    experiment = {
        "rounds": 3,
        "data": {
            "format": "csv",
            "path": hansa.ranks.broadcast("data.csv"),
            "client_column": "who",
        },
        "model": {"layers": [{"kind": "dense", "units": 2}]},
    }
    weights = hansa.train(experiment).weights["dense.kernel"]
    return {"before": before and int(before[0]), "weights": weights.tobytes().hex()}


def test_rank_0_keeps_the_files_and_all_ranks_see_them(tmp_path):
    (alone,) = results(files, 1, tmp_path)
    assert results(files, 3, tmp_path) == [{"before": 7, "weights": alone["weights"]}] * 3
    assert (tmp_path / "metrics.csv").read_text().split() == ["key,rank", "1,0", "2,0"]


def one_rank_raises():
    total = hansa.federated_computation(hansa.federated_sum, NUMBERS)
    assert total([1, 2, 3]) == 6
    if hansa.ranks.rank() == 1:
        raise KeyError("only here")
    total([1, 2, 3])


def test_an_exception_on_one_rank_ends_the_job(tmp_path):
    finished = launch(one_rank_raises, 3, tmp_path)
    assert finished.returncode == 1
    assert "KeyError: 'only here'" in finished.stderr
    assert "rank 1 has ended" in finished.stderr


def too_large_a_secure_sum():
    total = hansa.federated_computation(lambda x: hansa.federated_secure_sum(x, 2**30), NUMBERS)
    assert total([2**29] * 3) == 3 * 2**29
    total([2**29] * 4)


def test_a_secure_sum_does_not_wrap_between_ranks(tmp_path):
    finished = launch(too_large_a_secure_sum, 2, tmp_path)
    assert finished.returncode == 1
    assert "would wrap in int32" in finished.stderr


def mapped_libraries():
    assert hansa.federated_computation(hansa.federated_sum, NUMBERS)([1, 2]) == 3
    return "libmpi" in pathlib.Path("/proc/self/maps").read_text()


def test_mpi_is_loaded_only_under_a_launcher(tmp_path):
    assert results(mapped_libraries, 1, tmp_path) == [False]
    assert results(mapped_libraries, 2, tmp_path) == [True, True]


def own_work(task):
    """Its program, state, data, seed and number of calls are all the task's own."""
    hansa.backends.native.set_execution_context(seed=task)
    process = algorithms.build_scaffold(model(), 4, optimizers.build_sgdm(0.1 / (1 + task)))
    store = hansa.simulation.ClientStateStore(process.initial_client_state)
    state = process.initialize()
    for _ in range(2 + task):
        cohort = LazyClients(list("abcd"), lambda at: batches(10 * task + at))
        state = store.run(process.next, state, cohort).state
    sample = hansa.simulation.build_uniform_sampling_fn(range(10 * task, 10 * task + 3))
    hansa.learning.models.save_model_file(model(), f"model{task}")
    return [bytes_of(process, state), sorted(sample(1, 3)), pathlib.Path(f"model{task}").exists()]


def separate_tasks():
    return own_work(TASK)


def separate_tasks_in_turn():
    return [own_work(task) for task in range(2)]


def test_tasks_that_do_not_ask_to_share_get_their_own_results(tmp_path):
    (expected,) = results(separate_tasks_in_turn, 1, tmp_path / "alone")
    assert expected[0] != expected[1]
    assert results(separate_tasks, 2, tmp_path / "launched") == expected


def separate_and_too_late():
    for function in (hansa.ranks.rank, hansa.ranks.size, lambda: hansa.ranks.broadcast(1)):
        with pytest.raises(ValueError, match=r"call hansa.ranks.share\(\) at the start"):
            function()
    has_mpi = mapped_libraries()
    with pytest.raises(ValueError, match="already begun to work alone"):
        hansa.ranks.share()
    return has_mpi


def test_a_script_that_needs_ranks_is_told_to_share_first(tmp_path):
    assert results(separate_and_too_late, 2, tmp_path) == [False, False]


if __name__ == "__main__":
    if not sys.argv[1].startswith("separate"):
        hansa.ranks.share()
        assert hansa.ranks.rank() == TASK
    result = globals()[sys.argv[1]]()
    pathlib.Path(f"{TASK}.json").write_text(json.dumps(result))
