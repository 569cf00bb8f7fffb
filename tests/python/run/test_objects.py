"""Runs whose model, data, algorithm or aggregator are Python's objects."""

import pathlib
import shutil

import numpy as np
import pytest

import hansa
from hansa import aggregators
from hansa.learning import algorithms, optimizers, schedules, templates
from tests.python.run.commands import command, model_bytes, needs_sites, sites
from tests.python.run.own_process import smoothed

RUN = {"rounds": 4, "train": {"batch_size": 8}}
FILE = {"format": "npz", "path": "data.npz"}
LAYERS = [
    {"kind": "dense", "units": 8, "activation": "relu"},
    {"kind": "dropout", "rate": 0.25},
    {"kind": "dense", "units": 2},
]


def fed_avg(model, lr=0.01):
    return algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(lr))


def test_toml_and_python_give_the_same_bytes(clients, model):
    hansa.train({**RUN, "data": FILE, "model": {"layers": LAYERS}}, out="toml")
    hansa.train({**RUN, "model": {"layers": LAYERS}}, out="data", **clients)
    hansa.train(RUN, model=model, out="model", **clients)
    hansa.train(RUN, model=model, algorithm=fed_avg, out="algorithm", **clients)
    hansa.train(RUN, model=model, aggregator=aggregators.MeanFactory(), out="mean", **clients)
    names = "data", "model", "algorithm", "mean"
    assert [name for name in names if model_bytes(name) != model_bytes("toml")] == []


def test_decay_clipping_and_schedules_give_the_same_bytes_too(clients, model):
    client = {"kind": "sgd", "learning_rate": 0.3, "momentum": 0.5, "weight_decay": 0.1}
    client |= {"clip_norm": 0.2, "schedule": {"kind": "cosine", "rounds": 3, "warmup_rounds": 2}}
    server = {"kind": "adam", "learning_rate": 0.1, "clip_norm": 0.01, "weight_decay": 0.01}
    server |= {"schedule": {"kind": "inverse_sqrt"}}
    train = {**RUN["train"], "client_optimizer": client, "server_optimizer": server}

    def by_keys(model):
        made = (optimizers.build_optimizer(**keys) for keys in (client, server))
        return algorithms.build_weighted_fed_avg(model, *made)

    def by_values(model):
        rate = schedules.cosine(0.3, rounds=3, warmup_rounds=2)
        return algorithms.build_weighted_fed_avg(
            model,
            lambda: optimizers.build_sgdm(rate, 0.5, weight_decay=0.1, clip_norm=0.2),
            optimizers.build_adam(schedules.inverse_sqrt(0.1), clip_norm=0.01, weight_decay=0.01),
        )

    hansa.train({**RUN, "train": train}, model=model, out="toml", **clients)
    for algorithm in by_keys, by_values:
        hansa.train(RUN, model=model, algorithm=algorithm, out=algorithm.__name__, **clients)
        assert model_bytes(algorithm.__name__) == model_bytes("toml")


@pytest.mark.parametrize(
    "given",
    [
        {"algorithm": smoothed},
        {"aggregator": aggregators.clipping_factory(0.01, aggregators.MeanFactory())},
    ],
    ids=["algorithm", "aggregator"],
)
def test_the_command_line_goes_on_without_python(clients, model, given):
    whole = hansa.train(RUN, model=model, out="whole", **given, **clients)
    hansa.train(RUN, {"rounds": 2}, model=model, out="begun", save_data="kept", **given, **clients)
    shutil.move("begun", "moved")
    command("train", "moved", "--resume", "--set", "rounds=4")
    assert not pathlib.Path("moved.earlier-1").exists()
    command("train", "moved/resolved.toml", "--out", "again")
    assert model_bytes("moved") == model_bytes("again") == model_bytes("whole")
    loss = float(command("evaluate", "whole", "--data", "data.npz").split()[1])
    assert loss == pytest.approx(whole.metrics["test_loss"][-1], rel=1e-5)
    assert command("predict", "whole", "--data", "a.npz").count("\n") == 21
    assert "whole" in command("report", "whole")
    assert "from Python" in command("train", "whole", "--out", "other", fails=True)


def test_saved_data_stays_only_if_a_run_has_begun(clients, model):
    def fail(_):
        raise KeyError

    arguments = {"model": model, "out": "out", "save_data": "kept", **clients}
    with pytest.raises(ValueError, match="roundz"):
        hansa.train(RUN, {"roundz": 2}, **arguments)
    assert not pathlib.Path("kept").exists()
    with pytest.raises(KeyError):
        hansa.train(RUN, on_round=fail, **arguments)
    with pytest.raises(ValueError, match="roundz"):
        hansa.train(RUN, {"roundz": 2}, **arguments)
    assert pathlib.Path("kept").exists()


def test_a_stored_program_refuses_settings_that_it_holds(clients, model):
    hansa.train(
        {**RUN, "data": FILE}, {"train.arguments.lr": 0.5}, model=model, algorithm=fed_avg, out="a"
    )
    told = command("train", "a", "--out", "b", "--set", "train.arguments.lr=0.1", fails=True)
    assert "train.arguments was { lr = 0.5 }" in told
    assert not pathlib.Path("b").exists()


def test_another_algorithm_does_not_resume_a_run(clients, model):
    hansa.train(RUN, model=model, algorithm=fed_avg, **clients)
    with pytest.raises(ValueError, match=r"train\.program was a program with"):
        hansa.train(RUN, model=model, algorithm=lambda m: fed_avg(m, 0.5), resume=True, **clients)


def test_the_runs_aggregator_reaches_a_builder_or_the_run_is_refused(clients, model):
    clipped = {"train.aggregator": {"kind": "clip", "norm": 1e-9}}
    weights = [
        hansa.train(
            RUN, clipped | {"rounds": rounds}, model=model, algorithm=fed_avg, **clients
        ).weights
        for rounds in (1, 4)
    ]
    np.testing.assert_allclose(weights[0]["dense.kernel"], weights[1]["dense.kernel"], atol=1e-7)
    with pytest.raises(ValueError, match="does not use the run's aggregator"):
        hansa.train(RUN, clipped, model=model, algorithm=fed_avg(model), **clients)


def test_a_function_takes_the_experiments_own_model_and_the_population(clients):
    def scaffold(model, population):
        return algorithms.build_scaffold(model, population, optimizers.build_sgdm(0.01))

    experiment = {**RUN, "data": FILE, "model": {"layers": LAYERS}}
    hansa.train(experiment, {"train.algorithm": "scaffold"}, out="toml")
    hansa.train(experiment, algorithm=scaffold, out="python")
    assert model_bytes("python") == model_bytes("toml")


def test_a_process_needs_no_model_unless_it_is_tested(clients, model):
    process = fed_avg(model, 0.1)
    result = hansa.train(RUN, algorithm=process, data=clients["data"])
    assert result.metrics["train_loss"][-1] < result.metrics["train_loss"][0]
    assert result.model_weights.trainable["dense.kernel"].shape == (3, 8)
    with pytest.raises(ValueError, match="cannot be measured without the model"):
        hansa.train(RUN, algorithm=process, **clients)


def test_what_a_process_lacks_is_named_before_any_file_is_touched(clients, model):
    def stateless(model, aggregator):
        full = smoothed(model, aggregator)
        parts = full.initialize, full.next, full.get_model_weights, full.set_model_weights
        return templates.LearningProcess(*parts)

    for algorithm, overrides, error, text in [
        (stateless, {}, ValueError, "initial_client_state"),
        (lambda model: fed_avg(model).next, {}, TypeError, "must give a LearningProcess"),
        ("fed_avg", {}, TypeError, r"train\.algorithm"),
        (fed_avg, {"train.client_optimizer.learning_rate": 1}, ValueError, "no use for this key"),
        (fed_avg, {"simulate.attack.fraction": 0.5}, ValueError, r"simulate\.attack"),
    ]:
        with pytest.raises(error, match=text):
            hansa.train(RUN, overrides, model=model, algorithm=algorithm, **clients)
    assert not pathlib.Path("out").exists()


def test_no_key_is_lost_to_an_object(clients, model):
    for key, value in [("data.standardize", True), ("model.loss", "huber")]:
        for experiment in (RUN, {**RUN, "data": FILE, "model": {"layers": LAYERS}}):
            with pytest.raises(ValueError, match="takes the place of this key"):
                hansa.train(experiment, {key: value}, model=model, **clients)
        with pytest.raises(ValueError, match="takes the place of this key"):
            hansa.sweep(RUN, grid={key: [value]}, model=model, **clients)


def test_clients_from_python_are_held_out_as_those_of_a_file(clients, model):
    best = {"data.validation_clients": 1, "evaluate.best": "validation_loss"}
    hansa.train({**RUN, "data": FILE, "model": {"layers": LAYERS}}, best, out="toml")
    hansa.train(RUN, best, model=model, out="python", save_data="kept", **clients)
    command("train", "python", "--out", "again")
    assert model_bytes("python") == model_bytes("again") == model_bytes("toml")


def test_no_part_of_a_stored_program_goes_unasked(clients, model):
    mean = aggregators.MeanFactory()
    hansa.train(RUN, model=model, algorithm=fed_avg, out="a", **clients)
    hansa.train(RUN, model=model, aggregator=mean, out="b", **clients)
    with pytest.raises(ValueError, match="give algorithm= too"):
        hansa.train("a", aggregator=mean, out="c", **clients)
    with pytest.raises(ValueError, match="give aggregator= too"):
        hansa.train("b", algorithm=fed_avg, out="c", **clients)


@needs_sites
def test_sites_drop_nothing_of_an_aggregator(clients, model):
    secure = hansa.learning.secure_aggregator()
    noise = {"sites.noise": {"clip_norm": 1, "multiplier": 1}}
    for aggregator, more, text in [(secure, {}, "use --certs"), (secure, noise, "ordinary mean")]:
        with pytest.raises(hansa.ExecutionError, match=text):
            hansa.serve(
                RUN,
                {"sites.names": list("abc"), **more},
                model=model,
                aggregator=aggregator,
                listen="127.0.0.1:0",
                insecure=True,
            )


@needs_sites
def test_the_command_line_goes_on_with_a_run_that_python_served(clients, model):
    hansa.train(RUN, model=model, out="simulated", **clients)
    with sites("abc", "sites") as address:
        begin = {"sites.names": list("abc"), "rounds": 2}
        hansa.serve(RUN, begin, model=model, listen=address, insecure=True, out="served")
    with sites("abc", "sites") as address:
        told = command(
            "serve", "served", "--resume", "--set", "rounds=4", "--listen", address, "--insecure"
        )
    assert "Resuming after round 2" in told
    assert model_bytes("served") == model_bytes("simulated")


def test_clients_drop_out_of_a_users_process(clients, model):
    result = hansa.train(RUN, {"simulate.dropout": 0.4}, model=model, algorithm=smoothed, **clients)
    assert result.metrics["dropped"].sum() > 0
    np.testing.assert_equal(result.metrics["examples"], 20 * (3 - result.metrics["dropped"]))


def test_callbacks_choose_each_cohort_and_see_each_round(clients, model):
    seen = []
    result = hansa.train(
        RUN,
        model=model,
        cohort=lambda number, ids: ids[: 1 + number % 2],
        on_round=seen.append,
        **clients,
    )
    assert [(one.number, one.metrics["examples"]) for one in seen] == [
        (1, 40),
        (2, 20),
        (3, 40),
        (4, 20),
    ]
    np.testing.assert_equal(seen[-1].weights, result.weights)
    assert not np.array_equal(seen[0].weights["dense.kernel"], result.weights["dense.kernel"])
    with pytest.raises(ValueError, match='"z", which is no training client'):
        hansa.train(RUN, model=model, cohort=lambda *_: ["z"], out="z", **clients)
    with pytest.raises(ValueError, match="sampling"):
        hansa.train(RUN, {"rounds": 5}, model=model, resume=True, **clients)


def test_an_error_in_a_callback_loses_no_round(clients, model):
    def stop(done):
        if done.number == 2:
            raise StopIteration

    with pytest.raises(StopIteration):
        hansa.train(RUN, model=model, algorithm=smoothed, on_round=stop, out="a", **clients)
    seen = []
    hansa.train(
        RUN, model=model, algorithm=smoothed, on_round=seen.append, out="a", resume=True, **clients
    )
    hansa.train(RUN, model=model, algorithm=smoothed, out="b", **clients)
    assert [one.number for one in seen] == [3, 4]
    assert model_bytes("a") == model_bytes("b")


def test_a_sweep_varies_an_algorithms_arguments(clients, model):
    grid = {"train.arguments.lr": [0.01, 0.5]}
    swept = hansa.sweep(RUN, seeds=[0, 1], grid=grid, model=model, algorithm=smoothed, **clients)
    alone = hansa.train(
        RUN, {"train.arguments.lr": 0.5, "seed": 1}, model=model, algorithm=smoothed, **clients
    )
    np.testing.assert_equal(swept.results("train.arguments.lr=0.5")[1].weights, alone.weights)
    assert all(point in swept.report.read_text() for point in swept.runs)
    assert len({model_bytes(run) for runs in swept.runs.values() for run in runs}) == 4


@needs_sites
def test_a_simulated_runs_folder_is_served(clients, model):
    hansa.train(RUN, model=model, algorithm=smoothed, out="simulated", **clients)
    with sites("abc", "sites") as address:
        names = "sites.names=['a','b','c']"
        command(
            "serve",
            "simulated",
            "--set",
            names,
            "--listen",
            address,
            "--insecure",
            "--out",
            "served",
        )
    assert model_bytes("served") == model_bytes("simulated")
    assert "test_loss" in command("evaluate", "served", "--data", "a.npz")
