"""Clients' own models, after a run."""

import json
import pathlib
import shutil

import numpy as np
import pytest

import hansa
from tests.python.learning.rounds_by_hand import ditto, network
from tests.python.run.commands import command

RUN = {"rounds": 3, "train": {"batch_size": 8, "client_optimizer": {"learning_rate": 0.3}}}


@hansa.algorithm(client={"own": "weights"}, evaluate="own")
def alone(model, server, cohort):
    def work(client):
        client.own = client.train(client.own)

    cohort.map(work)


NAMES = "ditto", "fed_rep", "per_fed_avg", "pfed_me", "fed_proto", "ifca", "local"
KINDS = {name: ({"train.algorithm": name}, None) for name in NAMES} | {
    "local tensors": ({"train.local": ["dense_1"]}, None),
    "fed_buff": ({"train.algorithm": "fed_buff", "train.local": ["dense_1"]}, None),
    "a user's": ({}, ditto),
    "a user's, alone": ({}, alone),
}


@pytest.fixture
def objects(clients):
    """The last client has the opposite labels. Each is tested on its training examples."""
    x, y = clients["data"]["c"]
    data = clients["data"] | {"c": (x, 1 - y)}
    x, y = (np.concatenate(parts) for parts in zip(*data.values(), strict=True))
    np.savez("all.npz", x=x, y=y, client=np.repeat(list(data), 20))
    return {"model": network(), "data": data, "test": data, "verbose": False}


def scores_of(w, x):
    hidden = np.tanh(x @ w["dense.kernel"] + w["dense.bias"])
    return hidden @ w["dense_1.kernel"] + w["dense_1.bias"]


def loss_of(weights, x, y):
    scores = scores_of(weights, x)
    return np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(len(y)), y])


def own_loss(result, data):
    return np.mean([loss_of(result.weights_of(name), *data[name]) for name in data])


def evaluated(*arguments):
    return json.loads(command("evaluate", *arguments, "--json").splitlines()[0])["test_loss"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_clients_model_is_the_one_that_the_run_measured(objects, kind):
    settings, algorithm = KINDS[kind]
    result = hansa.train(RUN, settings, algorithm=algorithm, out="run", save_data="kept", **objects)
    last = pytest.approx(result.metrics["test_loss"][-1], rel=1e-5)
    data = objects["data"]
    assert own_loss(result, data) == last
    assert np.mean([loss_of(result.weights, *pair) for pair in data.values()]) != last
    assert evaluated("run") == last
    pathlib.Path("kept").unlink()
    assert evaluated("run", "--data", "all.npz") == last

    command("export", "run", "--client", "c", "--out", "c.safetensors")
    rows = command("predict", "run", "--model", "c.safetensors", "--data", "c.npz").splitlines()
    wanted = scores_of(result.weights_of("c"), data["c"][0]).argmax(1)
    assert [int(row.split(",")[1]) for row in rows[1:]] == list(wanted)
    is_shared = kind not in ("fed_rep", "fed_proto", "ifca", "local", "a user's, alone")
    assert "export --client" in command("predict", "run", "--data", "c.npz", fails=not is_shared)


def test_a_process_that_was_built_keeps_its_clients_models(objects):
    run = {"rounds": 2, "train": {"batch_size": 8}}
    result = hansa.train(run, algorithm=lambda model: ditto.build(model), **objects)
    direct = hansa.train(run, algorithm=ditto, out="direct", **objects)
    np.testing.assert_allclose(result.metrics["test_loss"], direct.metrics["test_loss"], 1e-6)


@pytest.mark.parametrize("name", ["ditto", "ifca"])
def test_they_are_those_of_the_best_round_or_of_any_checkpoint(objects, name):
    worst = {"evaluate.best": {"column": "test_loss", "goal": "highest"}}
    result = hansa.train(RUN, {"train.algorithm": name, **worst}, out="run", **objects)
    losses = result.metrics["test_loss"]
    assert losses.argmax() < 2
    assert own_loss(result, objects["data"]) == pytest.approx(losses.max(), rel=1e-5)
    assert evaluated("run", "--data", "all.npz") == pytest.approx(losses.max(), rel=1e-5)
    assert evaluated("run", "--data", "all.npz", "--round", 3) == pytest.approx(losses[2], rel=1e-5)
    shutil.copy("run/checkpoints/round-000003.ckpt", "copy.ckpt")
    command("export", "copy.ckpt", "--client", "c", "--out", "first.safetensors")
    command("export", "run", "--round", 3, "--client", "c", "--out", "second.safetensors")
    first, second = (pathlib.Path(f"{x}.safetensors").read_bytes() for x in ("first", "second"))
    assert first == second


def test_a_model_that_is_not_there_is_refused(objects):
    result = hansa.train(RUN, algorithm=alone, out="run", **objects)
    with pytest.raises(ValueError, match='no client "z"'):
        result.weights_of("z")
    with pytest.raises(ValueError, match="weights_of"):
        result.assign_weights_to(None)
    shared = hansa.train(RUN, out="run", **objects)
    with pytest.raises(ValueError, match="share one model"):
        shared.weights_of("a")
    with pytest.raises(ValueError, match="another run has taken"):
        result.weights_of("a")
    result = hansa.train(RUN, algorithm=alone, out="bare", **objects)
    shutil.rmtree("bare/checkpoints")
    with pytest.raises(ValueError, match="gone"):
        result.weights_of("a")
    assert "gone" in command("evaluate", "bare", "--data", "all.npz", fails=True)


@pytest.mark.parametrize(
    ("kind", "met"),
    [
        ("a user's", "the server's model, and no client's own"),
        ("a user's, alone", "each client's model meets all"),
        ("fed_rep", "each client's model meets all"),
        ("local tensors", "with the local tensors untrained"),
    ],
)
def test_a_run_says_which_model_meets_examples_that_are_nobodys(objects, kind, met, capsys):
    settings, algorithm = KINDS[kind]
    hansa.train(RUN, settings, algorithm=algorithm, **objects)
    assert "test examples" not in capsys.readouterr().err
    test = objects["data"]["a"]
    result = hansa.train(RUN, settings, algorithm=algorithm, **objects | {"test": test})
    told = capsys.readouterr().err
    assert met in told
    assert "data.test_at_clients" in told
    models = [result.weights] if "each" not in met else [result.weights_of(name) for name in "abc"]
    wanted = np.mean([loss_of(weights, *test) for weights in models])
    assert result.metrics["test_loss"][-1] == pytest.approx(wanted, rel=1e-5)


def test_an_algorithm_that_leaves_no_trained_model_is_told_so(objects, capsys):
    unnamed = hansa.algorithm(client={"own": "weights"})(alone.__wrapped__)
    hansa.train(RUN, algorithm=unnamed, **objects)
    assert "never changes server.weights" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["ditto", "fed_proto", "local tensors", "a user's"])
def test_a_private_run_shows_no_figure_of_a_model_without_noise(objects, kind, capsys):
    settings, algorithm = KINDS[kind]
    with np.load("all.npz") as file:
        arrays = {f"{name}_{split}": file[name] for name in file for split in ("train", "test")}
    np.savez("owned.npz", **arrays)
    run = RUN | {
        "data": {"format": "npz", "path": "owned.npz", "public_test": True, "classes": 2},
        "privacy": {"clip_norm": 1, "noise_multiplier": 1, "diagnostics": True},
    }
    given = {"model": network(), "algorithm": algorithm, "verbose": False}
    result = hansa.train(run, settings, out="run", **given)
    assert set(result.metrics) == {"round", "epsilon"}
    assert "own models get no noise" in capsys.readouterr().err
    assert "test_loss" in pathlib.Path("run/diagnostics.NOT-PRIVATE.csv").read_text()
    wanted = own_loss(result, objects["data"])
    assert "epsilon does not cover it" in capsys.readouterr().err
    assert evaluated("run") == pytest.approx(wanted, rel=1e-5)
    assert evaluated("run", "--data", "all.npz") == pytest.approx(wanted, rel=1e-5)
    with pytest.raises(ValueError, match="epsilon would not cover the choice"):
        hansa.train(run, settings | {"evaluate.best": "test_loss"}, **given)
    apart = hansa.train(run, settings | {"data.path": "data.npz"}, **given)
    assert ("test_loss" in apart.metrics) == (kind != "fed_proto")
