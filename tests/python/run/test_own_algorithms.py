"""What `hansa.algorithm` makes gets all that a run has."""

import os
import pathlib
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import hansa
from tests.python.learning.rounds_by_hand import ditto, fed_avg, network, scaffold
from tests.python.run.commands import ROOT, command, model_bytes, needs_sites, sites

RUN = {"rounds": 4, "train": {"batch_size": 8}}
both = pytest.mark.parametrize("algorithm", [scaffold, ditto], ids=["scaffold", "ditto"])
KILLED = """
import os, sys, hansa
from tests.python.learning import rounds_by_hand
hansa.train(
    "whole", algorithm=getattr(rounds_by_hand, sys.argv[1]), out="killed",
    on_round=lambda done: done.number == 3 and os.kill(os.getpid(), 9),
)
"""


def results(folder):
    """A client's state shows in the later rounds' figures."""
    rows = [row.split(",") for row in pathlib.Path(folder, "metrics.csv").read_text().splitlines()]
    return model_bytes(folder), [row[2:] for row in rows]


def distance(first, second):
    return np.sqrt(sum(np.sum((first[name] - second[name]) ** 2) for name in first))


@both
def test_threads_and_a_kill_change_no_byte(clients, model, algorithm):
    objects = clients | {"model": model, "algorithm": algorithm, "test": clients["data"]}
    settings = {"train.clients_per_round": 2, "checkpoint.every": 1}
    hansa.train(RUN, settings, threads=1, out="whole", save_data="kept", **objects)
    hansa.train(RUN, settings, threads=3, out="three", **objects)
    path = f"{pathlib.Path(hansa.__file__).parents[1]}:{ROOT}"
    words = [sys.executable, "-c", KILLED, algorithm.__name__]
    killed = subprocess.run(words, env=os.environ | {"PYTHONPATH": path}, check=False)
    assert killed.returncode == -signal.SIGKILL
    shutil.copytree("killed", "copy")
    assert "Resuming after round 2" in command("train", "copy", "--resume")
    seen = []
    hansa.train(RUN, settings, out="killed", resume=True, on_round=seen.append, **objects)
    assert [done.number for done in seen] == [3, 4]
    assert results("three") == results("killed") == results("copy") == results("whole")


@needs_sites
@pytest.mark.parametrize("algorithm", [scaffold, ditto, "fed_dyn", "ditto"], ids=repr)
def test_sites_mask_what_they_send_and_keep_their_states(clients, model, algorithm, capsys):
    is_named = isinstance(algorithm, str)
    settings = {"train.algorithm": algorithm} if is_named else {}
    objects = {"model": model, "algorithm": None if is_named else algorithm}
    simulated = hansa.train(RUN, settings, out="simulated", **objects, **clients)
    command("certs", "new", "certs", "--host", "127.0.0.1", *[f"--site={name}" for name in "abc"])
    settings |= {"sites.names": list("abc"), "sites.patience": 60}
    for rounds in (2, 4):
        with sites("abc", "sites", "certs") as address:
            where = {"listen": address, "certs": "certs/coordinator", "out": "served"}
            served = hansa.serve(
                RUN, settings | {"rounds": rounds}, resume=True, **where, **objects
            )
    told = capsys.readouterr()
    assert "sums are masked" in told.out
    assert distance(served.weights, simulated.weights) < 1e-4
    sizes = [
        (run.folder / "checkpoints/round-000004.ckpt").stat().st_size for run in (served, simulated)
    ]
    assert sizes[0] < sizes[1]
    if algorithm in (ditto, "ditto"):
        assert "own models stay at the sites" in told.err
        with pytest.raises(ValueError, match="stayed at the sites"):
            served.weights_of("a")


@hansa.algorithm
def greatest(model, server, cohort):
    weights = cohort.map(lambda client: client.train(server.weights)).collect()
    server.weights = np.max(weights, axis=0)


@needs_sites
def test_masks_refuse_what_would_show_one_sites_value(clients, model):
    command("certs", "new", "certs", "--host", "127.0.0.1", *[f"--site={name}" for name in "abc"])
    settings = {"sites.names": list("abc"), "sites.wait": 1, "sites.patience": 1}
    with pytest.raises(hansa.ExecutionError, match="mask"):
        hansa.serve(
            RUN,
            settings,
            model=model,
            algorithm=greatest,
            listen="127.0.0.1:0",
            certs="certs/coordinator",
        )


@hansa.algorithm
def telltale(model, server, cohort):
    """All that the server learns goes into its weights."""

    def work(client):
        change = client.train(server.weights) - server.weights
        return change, 2 * change, client.loss(server.weights)

    first, second, loss = cohort.map(work)
    numbers = loss.mean() + cohort.examples.sum() + cohort.size
    server.weights += first.mean() + second.sum() + 0.01 * numbers


def test_privacy_lets_nothing_exact_reach_the_server(clients, model):
    (x, y), data = clients["data"]["a"], clients["data"]
    neighbours = data, data | {"a": (x[:9], 1 - y[:9])}, data | {"a": (x[:0], y[:0])}

    def weights(data, **privacy):
        tables = {"privacy": {"seed": 1, "noise_multiplier": 1, **privacy}} if privacy else {}
        objects = clients | {"data": data, "model": model, "algorithm": telltale}
        return hansa.train(RUN | {"rounds": 1} | tables, **objects).weights

    exact, *others = (weights(each) for each in neighbours)
    assert min(distance(exact, other) for other in others) > 0.5
    noised, *others = (weights(each, clip_norm=1e-4) for each in neighbours)
    # One client moves the joint mean by at most two clips over three, and a sum is three means.
    assert all(0 < distance(noised, other) < 3e-4 for other in others)
    assert distance(noised, weights(data, clip_norm=1e-4, seed=2)) > 3e-4


@hansa.algorithm
def twice(model, server, cohort):
    for _ in range(2):
        server.weights = cohort.map(lambda client: client.train(server.weights)).mean()


@hansa.algorithm
def peeking(model, server, cohort):
    weights = cohort.map(lambda client: client.train(server.weights))
    server.weights = weights.mean() + np.max(weights.collect(), axis=0)


@pytest.mark.parametrize(
    ("algorithm", "text"),
    [
        (peeking, "of one map"),
        (fed_avg, "mean\\(\\) without one"),
        (twice, "of one map"),
        (greatest, "no mean\\(\\) or sum"),
    ],
)
def test_privacy_refuses_what_one_draw_of_noise_does_not_cover(clients, model, algorithm, text):
    private = {"privacy": {"clip_norm": 1, "noise_multiplier": 1}}
    with pytest.raises(ValueError, match=text):
        hansa.train(RUN | private, model=model, algorithm=algorithm, **clients)


SOUND = "fed_dyn", "moon", "ditto", "fed_rep", "per_fed_avg", "pfed_me", "fed_proto"


@pytest.mark.parametrize("algorithm", [scaffold, ditto, *SOUND], ids=repr)
def test_a_private_server_depends_on_a_client_no_more_than_the_clip_allows(clients, algorithm):
    is_named = isinstance(algorithm, str)
    run = RUN | {"rounds": 2, "privacy": {"clip_norm": 1e-5, "noise_multiplier": 1, "seed": 1}}
    objects = {"model": network(), "algorithm": None if is_named else algorithm, "verbose": False}
    (x, y), data = clients["data"]["a"], clients["data"]
    first, second = (
        hansa.train(run, {"train.algorithm": algorithm} if is_named else {}, data=each, **objects)
        for each in (data, data | {"a": (x[:9], 1 - y[:9])})
    )
    assert set(first.metrics) - {"test_loss", "test_accuracy"} == {"round", "epsilon"}
    assert distance(first.weights, second.weights) < 4e-5


@pytest.mark.parametrize("name", ["scaffold", "fed_nova", "q_fed_avg", "ifca"])
def test_the_other_baselines_refuse_privacy(clients, model, name):
    private = {"privacy": {"clip_norm": 1, "noise_multiplier": 1}}
    with pytest.raises(ValueError, match="bypass the noise"):
        hansa.train(RUN | private, {"train.algorithm": name}, model=model, **clients)


@pytest.mark.parametrize(
    "settings",
    [
        {"train.aggregator": {"kind": "clip", "norm": 0.001}},
        {"train.aggregator": {"kind": "median"}, "train.weighting": "uniform"},
        {"simulate.attack": {"fraction": 0.34, "scale": -5}},
        {"simulate.dropout": 0.4},
        {"train.frozen": ["dense"]},
        {"train.client_optimizer": {"kind": "adam", "schedule": {"kind": "inverse_sqrt"}}},
        {"train.server_optimizer": {"kind": "sgd", "momentum": 0.9}},
        {"train.class_weight": [1.0, 3.0]},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_setting_does_to_it_what_it_does_to_the_built_in_one(clients, settings):
    layers = [{"kind": "dense", "units": 4, "activation": "tanh"}, {"kind": "dense", "units": 2}]
    run, objects = RUN | {"model": {"layers": layers}}, clients | {"test": clients["data"]}
    own = hansa.train(run, settings, algorithm=ditto, out="own", **objects)
    named = hansa.train(run, settings | {"train.algorithm": "ditto"}, out="named", **objects)
    plain = hansa.train(run, algorithm=ditto, out="plain", **objects)
    assert distance(own.weights, named.weights) < 1e-6 < 1e-3 < distance(own.weights, plain.weights)
    np.testing.assert_allclose(own.metrics["test_loss"], named.metrics["test_loss"], 1e-5)


def test_an_aggregator_and_an_attack_reach_an_algorithm_that_steps_by_hand(clients):
    def moved(settings):
        objects = clients | {"model": network(), "algorithm": scaffold}
        return hansa.train(RUN | {"rounds": 1}, settings, **objects).weights

    first, usual = moved({"simulate.attack": {"fraction": 1, "scale": 0}}), moved({})
    opposite = moved({"simulate.attack": {"fraction": 1, "scale": -1}})
    assert distance(first, usual) > 0.01
    assert distance(opposite, usual) == pytest.approx(2 * distance(first, usual), rel=1e-4)
    clipped = moved({"train.aggregator": {"kind": "clip", "norm": 0.001}})
    assert 0 < distance(first, clipped) <= 0.001


@pytest.mark.parametrize(
    "settings",
    [
        {"simulate.attack": {"fraction": 0.34, "scale": -5}},
        {"train.aggregator": {"kind": "clip", "norm": 0.001}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_they_act_on_the_change_where_clients_return_whole_weights(clients, settings):
    @hansa.algorithm
    def whole(model, server, cohort):
        weights = cohort.map(lambda client: client.train(server.weights))
        server.weights = weights.mean(weight=cohort.weights)

    objects = clients | {"model": network()}
    own = hansa.train(RUN, settings, algorithm=whole, **objects).weights
    named, plain = (hansa.train(RUN, each, **objects).weights for each in (settings, {}))
    assert distance(own, named) < 1e-5 < 1e-3 < distance(own, plain)


def test_local_tensors_stay_with_its_clients(clients):
    @hansa.algorithm
    def averaged(model, server, cohort):
        updates = cohort.map(lambda client: server.weights - client.train(server.weights))
        server.step(updates.mean(weight=cohort.weights))

    objects = clients | {"model": network()}
    own, named = (
        hansa.train(RUN, {"train.local": ["dense_1"]}, algorithm=algorithm, out=out, **objects)
        for algorithm, out in [(averaged, "own"), (None, "named")]
    )
    assert distance(own.weights_of("b"), named.weights_of("b")) < 1e-6
    assert distance(own.weights_of("b"), own.weights) > 1e-3


@pytest.mark.parametrize(
    ("key", "value", "text"),
    [
        ("client_optimizer", {"kind": "adam"}, r"which is for client\.train"),
        ("server_optimizer", {"kind": "adam"}, r"which is for server\.step"),
        ("weighting", "uniform", r"which is for cohort\.weights"),
        ("local", ["dense"], "cannot keep tensors local"),
        ("arguments", {"rate": 1}, "no argument 'rate'"),
    ],
)
def test_a_key_that_it_would_not_apply_is_refused(clients, model, key, value, text):
    with pytest.raises((ValueError, TypeError), match=text):
        hansa.train(RUN, {f"train.{key}": value}, model=model, algorithm=fed_avg, **clients)


def test_local_tensors_and_a_servers_state_like_the_weights_are_explained(clients):
    with pytest.raises(ValueError, match=r"local tensors need client\.train(.|\n)*dense_1\.bias"):
        hansa.train(
            RUN, {"train.local": ["dense_1"]}, model=network(), algorithm=scaffold, **clients
        )


def test_state_that_starts_as_the_weights_follows_the_initial_ones(clients):
    objects = clients | {"model": network()}
    start = hansa.train(RUN, {"seed": 7}, out="start", **objects)
    still = {"model.initial_weights": "start", "train.client_optimizer.learning_rate": 0}
    result = hansa.train(RUN, still, algorithm=ditto, **objects)
    np.testing.assert_equal(result.weights_of("a"), start.weights)
