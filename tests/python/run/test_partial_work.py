"""Stragglers that report after only some of their steps."""

import pytest

import hansa
from hansa.learning import algorithms, optimizers
from tests.python.run.commands import model_bytes

# Each of the three clients has 20 examples, and takes a second for each.
CLOCK = {"examples_per_second": 1, "speed_spread": 0, "partial_work": True}


def run(epochs, simulate=None, **train):
    keys = {"rounds": 2, "train": {"batch_size": 8, "local_epochs": epochs, **train}}
    return keys if simulate is None else {**keys, "simulate": simulate}


def from_python(model):
    return algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.1))


@pytest.mark.parametrize("name", ["fed_avg", "fed_sgd", "scaffold", "local", None])
def test_work_that_is_cut_after_an_epoch_is_that_of_one_epoch(clients, model, name):
    train, given = ({"algorithm": name}, {}) if name else ({}, {"algorithm": from_python})
    given |= {"model": model, **clients}
    cut = hansa.train(run(3, {**CLOCK, "deadline": 27}, **train), out="cut", **given)
    hansa.train(run(1, **train), out="short", **given)
    assert model_bytes("cut") == model_bytes("short")
    columns = "clients", "partial", "late", "virtual_seconds", "examples"
    assert [cut.metrics[column][-1] for column in columns] == [3, 3, 0, 20, 60]


def test_epochs_are_drawn_without_a_clock(clients, model):
    metrics = hansa.train(
        {**run(2, {"min_epochs": 1}), "rounds": 8}, model=model, out="a", **clients
    ).metrics
    assert list(metrics["examples"]) == [120 - 20 * count for count in metrics["partial"]]
    assert len(set(metrics["partial"])) > 1 and "virtual_seconds" not in metrics


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (run(2, CLOCK), "partial_work: .* unless there is a `deadline`"),
        (run(1, {**CLOCK, "deadline": 1}, batch_size="full"), "partial_work: .* is one step"),
        (run(2, {"min_epochs": 2}), "min_epochs: expected less than train.local_epochs"),
        (run(1, {"min_epochs": 1}, local_steps=4), "min_epochs: local work is by steps"),
        (run(2, {"stragglers": 0.5}), "stragglers: .* set `min_epochs` too"),
        (run(2, {"min_epochs": 1}, algorithm="fed_buff"), "at its own pace"),
        (run(2, {"min_epochs": 1}, algorithm="fed_eval"), "takes no steps"),
        (run(2, {"min_epochs": 1}, algorithm="fed_recon", local=["dense_1"]), "cut short"),
    ],
)
def test_it_is_refused_where_it_would_do_nothing(clients, model, keys, message):
    with pytest.raises(ValueError, match=message):
        hansa.train(keys, model=model, out="refused", **clients)
