"""A user's algorithm under [privacy], which is checked on its compiled stages."""

import pathlib

import numpy as np
import pytest

import hansa
from hansa.aggregators import DifferentiallyPrivateFactory, UnweightedMeanFactory
from hansa.learning import algorithms, optimizers
from tests.python.run.commands import command, model_bytes
from tests.python.run.own_process import smoothed

SGD = optimizers.build_sgdm(0.01)
RUN = {
    "rounds": 12,
    "train": {"batch_size": 8, "sampling": "poisson", "clients_per_round": 1},
    "privacy": {"clip_norm": 0.5, "noise_multiplier": 2.0},
}


def with_noise(model, multiplier=2.0, clients=1, clip=0.5):
    noise = DifferentiallyPrivateFactory.gaussian_fixed(multiplier, clients, clip)
    return algorithms.build_unweighted_fed_avg(model, SGD, model_aggregator=noise)


@pytest.mark.parametrize(
    "algorithm",
    [smoothed, with_noise, lambda model: algorithms.build_unweighted_fed_avg(model, SGD)],
)
def test_it_has_the_epsilon_of_a_built_in_one_and_shows_nothing_exact(clients, model, algorithm):
    seen = []
    own = hansa.train(RUN, model=model, algorithm=algorithm, on_round=seen.append, **clients)
    built_in = hansa.train(RUN, model=model, out="built-in", **clients)
    np.testing.assert_equal(own.metrics["epsilon"], built_in.metrics["epsilon"])
    assert (
        set(own.metrics) - {"round"}
        == set(seen[0].metrics)
        == {"test_loss", "test_accuracy", "epsilon"}
    )
    assert "rounds_spent = 12" in (own.folder / "privacy.ledger").read_text()


@pytest.mark.parametrize("mechanism", ["gaussian", "adaptive", "tree"])
def test_its_noise_has_the_stated_size(clients, mechanism):
    settings = {"clip_norm": 0.5, "noise_multiplier": 2.0, "mechanism": mechanism}
    if mechanism == "adaptive":
        settings["clipped_count_stddev"] = 100
    layers = [{"kind": "dense", "units": 4000}, {"kind": "dense", "units": 2}]
    experiment = {"rounds": 1, "model": {"layers": layers}, "privacy": settings}
    result = hansa.train(experiment, {"train.arguments.lr": 0.0}, algorithm=smoothed, **clients)
    assert result.weights["dense.bias"].std() == pytest.approx(2.0 * 0.5 / 3, rel=0.1)


def test_a_way_past_the_noise_is_refused_with_the_value_and_its_line(clients, model):
    with pytest.raises(ValueError, match="would bypass the privacy noise") as refusal:
        hansa.train(
            RUN, {"train.arguments.leaks": True}, model=model, algorithm=smoothed, **clients
        )
    assert "state.weights.trainable.dense.kernel" in str(refusal.value)
    assert "exact = hansa.federated_mean(sent)" in str(refusal.value)
    assert not pathlib.Path("out").exists()


@pytest.mark.parametrize(
    ("algorithm", "text"),
    [
        (lambda model: smoothed(model, UnweightedMeanFactory()), "would bypass the privacy noise"),
        (lambda model: with_noise(model, multiplier=0.1), "not what epsilon is counted for"),
        (lambda model: with_noise(model, clip=5.0), "clips at 5"),
        (lambda model: algorithms.build_weighted_fed_avg(model, SGD), "weighting by examples"),
    ],
)
def test_other_noise_than_the_runs_is_refused(clients, model, algorithm, text):
    with pytest.raises(ValueError, match=text):
        hansa.train(RUN, model=model, algorithm=algorithm, **clients)


def test_an_aggregator_and_a_choice_of_cohorts_cannot_void_the_guarantee(clients, model):
    with pytest.raises(ValueError, match="would bypass the privacy noise"):
        hansa.train(RUN, model=model, aggregator=UnweightedMeanFactory(), **clients)
    with pytest.raises(ValueError, match="rests on its own sampling"):
        hansa.train({**RUN, "train": {}}, model=model, cohort=lambda _, ids: ids, **clients)


def test_a_stored_program_keeps_its_noise(clients, model):
    seeded = {"privacy.seed": 1}
    hansa.train(RUN, seeded, model=model, algorithm=smoothed, out="a", save_data="kept", **clients)
    command("train", "a", "--out", "b")
    assert model_bytes("b") == model_bytes("a")
    told = command("train", "a", "--out", "c", "--set", "privacy.noise_multiplier=9", fails=True)
    assert "privacy.noise_multiplier was 2, and is now 9" in told


def test_noise_without_privacy_is_not_taken_for_it(clients, model, capsys):
    result = hansa.train({"rounds": 1}, model=model, algorithm=with_noise, **clients)
    assert "epsilon" not in result.metrics
    assert "counts no epsilon" in capsys.readouterr().err
