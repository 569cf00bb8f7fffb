"""The best model, checkpoints' models and the baselines, in runs made of Python's objects."""

import pathlib

import pytest

import hansa
from hansa import aggregators
from tests.python.run.commands import command, model_bytes
from tests.python.run.own_process import smoothed

RUN = {"rounds": 9, "train": {"batch_size": 8}}


def test_a_process_of_ones_own_keeps_its_best_model(clients, model):
    given = {"model": model, "algorithm": smoothed, **clients}
    worst = {"best": {"column": "test_loss", "goal": "highest"}, "patience": 2}
    result = hansa.train({**RUN, "evaluate": worst}, out="kept", **given)
    losses = list(result.metrics["test_loss"])
    best = losses.index(max(losses)) + 1
    assert len(losses) == best + 2 < RUN["rounds"]
    hansa.train(RUN, {"rounds": best}, out="short", **given)
    assert model_bytes("kept") == model_bytes("short")


def test_an_unfinished_runs_checkpoint_needs_no_python(clients, model):
    def stop(*_):
        raise KeyboardInterrupt

    given = {"model": model, "algorithm": smoothed, **clients}
    short = hansa.train(RUN, {"rounds": 1}, out="short", **given)
    with pytest.raises(KeyboardInterrupt):
        hansa.train(RUN, out="begun", on_round=stop, **given)
    command("export", "begun", "--round", "last", "--out", "first.safetensors")
    assert pathlib.Path("first.safetensors").read_bytes() == model_bytes("short")
    loss = float(command("evaluate", "begun", "--round", 1, "--data", "data.npz").split()[1])
    assert loss == pytest.approx(short.metrics["test_loss"][-1], rel=1e-5)


@pytest.mark.parametrize("algorithm", ["local", "central"])
def test_a_baseline_takes_a_model_from_python_but_no_aggregator(clients, model, algorithm):
    settings = {"train.algorithm": algorithm}
    result = hansa.train(RUN, settings, model=model, out="run", **clients)
    loss = float(command("evaluate", "run", "--data", "data.npz").split()[1])
    assert loss == pytest.approx(result.metrics["test_loss"][-1], rel=1e-5)
    with pytest.raises(ValueError, match="takes no aggregator"):
        hansa.train(RUN, settings, model=model, aggregator=aggregators.MeanFactory(), **clients)
