"""Sweeps over `train.algorithm`, with a user's algorithms beside the built-in ones."""

import functools
import pathlib

import pytest

import hansa
from tests.python.learning.rounds_by_hand import ditto, scaffold
from tests.python.run.commands import model_bytes
from tests.python.run.own_process import smoothed

RUN = {"rounds": 2, "train": {"batch_size": 8}}


def test_each_run_is_the_one_that_its_own_keys_give(clients, model, capsys):
    optimizer = {"train.client_optimizer.learning_rate": 0.2}
    strength, lr = {"train.proximal_strength": 0.5}, {"train.arguments.lr": 0.3}
    wanted = {
        "fed_avg": (optimizer, None),
        "fed_prox": (optimizer | strength | {"train.algorithm": "fed_prox"}, None),
        "scaffold": (optimizer | {"train.algorithm": "scaffold"}, None),
        "scaffold()": (lr, scaffold),
        "ditto()": (optimizer, ditto),
        "ditto(strength=0.05)": (optimizer, ditto(strength=0.05)),
        "smoothed()": (lr, smoothed),
    }
    grid = {"train.algorithm": [own or name for name, (_, own) in wanted.items()]}
    objects = {"model": model, **clients}
    swept = hansa.sweep(RUN, optimizer | strength | lr, grid=grid, **objects)
    assert list(swept.runs) == [f"train.algorithm={name}" for name in wanted]
    told = capsys.readouterr().err
    assert "=fed_prox runs without train.arguments.lr, which" in told
    for (point, [folder]), (keys, own) in zip(swept.runs.items(), wanted.values(), strict=True):
        hansa.train(RUN, keys, algorithm=own, out="alone", **objects)
        assert model_bytes(folder) == model_bytes("alone"), point
        assert point in swept.report.read_text()

    seen = []
    longer = optimizer | strength | lr | {"rounds": 3}
    hansa.sweep(RUN, longer, grid=grid, on_round=seen.append, **objects)
    assert [done.number for done in seen] == [3] * len(wanted)


def test_an_axis_multiplies_only_the_algorithms_that_take_it(clients, model):
    grid = {"train.algorithm": ["fed_avg", scaffold], "train.arguments.lr": [0.1, 0.2]}
    swept = hansa.sweep(RUN, grid=grid, model=model, **clients)
    assert list(swept.runs) == [
        "train.algorithm=fed_avg",
        "train.algorithm=scaffold(), train.arguments.lr=0.1",
        "train.algorithm=scaffold(), train.arguments.lr=0.2",
    ]
    assert len({model_bytes(folder) for [folder] in swept.runs.values()}) == 3


@pytest.mark.parametrize("plain", [scaffold, scaffold(eager=True), smoothed])
def test_train_arguments_replace_those_of_the_call_and_say_so(clients, model, capsys, plain):
    bound = functools.partial(plain, lr=0.05) if plain is smoothed else plain(lr=0.05)
    objects = {"model": model, **clients}
    swept = hansa.sweep(RUN, grid={"train.arguments.lr": [0.1, 0.2]}, algorithm=bound, **objects)
    assert capsys.readouterr().err.count("takes the place of the algorithm's lr=0.05") == 1
    alone = hansa.train(RUN, {"train.arguments.lr": 0.2}, algorithm=plain, **objects)
    assert "takes the place" not in capsys.readouterr().err
    assert model_bytes(swept.runs["train.arguments.lr=0.2"][0]) == model_bytes(alone.folder)


def test_an_eager_algorithm_on_the_axis_runs_its_rounds(clients, model):
    keys, objects = {"train.client_optimizer.learning_rate": 0.2}, {"model": model, **clients}
    swept = hansa.sweep(RUN, keys, grid={"train.algorithm": [ditto(eager=True)]}, **objects)
    alone = hansa.train(RUN, keys, algorithm=ditto(eager=True), **objects)
    assert model_bytes(swept.runs["train.algorithm=ditto()"][0]) == model_bytes(alone.folder)


def test_local_tensors_go_only_to_a_built_in_one_that_can_keep_them(clients, model, capsys):
    grid = {"train.algorithm": ["fed_avg", "ditto", "fed_sgd"]}
    hansa.sweep(RUN, {"train.local": ["dense_1"]}, grid=grid, model=model, **clients)
    told = capsys.readouterr().err
    assert "=ditto runs without train.local" in told
    assert "=fed_avg runs without" not in told


@pytest.mark.parametrize(
    ("algorithms", "key", "text"),
    [
        (["fed_avg", scaffold], "train.arguments.rate", "none of the sweep's"),
        (["fed_avg", scaffold(lr=0.2)], "train.arguments.lr", r"name scaffold\(lr=0.2\) shows"),
        ([scaffold, functools.partial(smoothed, lr=0.2)], "train.arguments.lr", "one place only"),
        (["local", scaffold], "train.server_optimizer.momentum", "none of the sweep's"),
        (["fed_avg", ditto], "train.proximal_strength", "none of the sweep's"),
        ([ditto, "fed_avg"], "train.batch_sise", "batch_size"),
        ([ditto, ditto()], "train.arguments.strength", "two algorithms are called ditto"),
    ],
)
def test_a_mistake_stops_the_sweep_before_any_run(clients, model, algorithms, key, text):
    with pytest.raises(ValueError, match=text):
        hansa.sweep(RUN, {key: 0.5}, grid={"train.algorithm": algorithms}, model=model, **clients)
    assert not pathlib.Path("out").exists()
