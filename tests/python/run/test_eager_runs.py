"""Runs whose algorithm has `eager=True`."""

import threading

import numpy as np
import pytest

import hansa
from hansa import aggregators
from hansa.learning import layers
from tests.python.learning.rounds_by_hand import ditto, fed_avg, network, of_everything, scaffold
from tests.python.run.commands import model_bytes

RUN = {"rounds": 3, "train": {"batch_size": 8, "clients_per_round": 2}}
OPTIMIZERS = {
    "train.client_optimizer": {"kind": "adam", "schedule": {"kind": "inverse_sqrt"}},
    "train.server_optimizer": {"kind": "sgd", "learning_rate": 0.8, "momentum": 0.5},
}


@pytest.mark.parametrize(
    ("algorithm", "overrides"),
    [
        (scaffold, {"train.arguments.lr": 0.2}),
        (fed_avg, {"simulate.dropout": 0.8, "rounds": 6}),
        (of_everything, {**OPTIMIZERS, "train.weighting": "uniform"}),
        (ditto, {"train.frozen": ["dense.*"], "train.per_client_metrics": True}),
    ],
)
def test_it_gives_what_the_traced_run_gives(clients, algorithm, overrides):
    model = network(layers.batch_norm(momentum=0.5))
    given = {**clients, "test": clients["data"], "model": model, "algorithm": algorithm}
    traced, eager = (
        hansa.train(RUN, overrides, eager=flag, out=str(flag), **given) for flag in (False, True)
    )
    assert list(eager.metrics) == list(traced.metrics)
    for name in set(traced.metrics) - {"seconds", "bytes_down", "bytes_up"}:
        np.testing.assert_allclose(
            eager.metrics[name], traced.metrics[name], atol=1e-4, err_msg=name
        )
    pairs = [(eager.weights, traced.weights)]
    if algorithm in (ditto, of_everything):
        pairs.append((eager.weights_of("a"), traced.weights_of("a")))
    for got, wanted in pairs:
        for name, tensor in wanted.items():
            np.testing.assert_allclose(got[name], tensor, atol=1e-4, err_msg=name)


def test_it_resumes_to_the_same_bytes_after_an_error(clients, model):
    fails = [True]

    @hansa.algorithm(client={"own": "weights"}, server={"noise": 0.0}, eager=True)
    def fragile(model, server, cohort):
        def work(client):
            if server.round == 2 and fails and fails.pop():
                raise KeyboardInterrupt
            client.own = client.train(client.own)
            return client.own

        server.noise += hansa.arrays.random_normal()
        server.weights = cohort.map(work).mean() + server.noise / 100

    given = {**clients, "model": model, "algorithm": fragile}
    with pytest.raises(KeyboardInterrupt):
        hansa.train(RUN, out="stopped", **given)
    rounds = []
    hansa.train(RUN, out="stopped", resume=True, on_round=rounds.append, **given)
    assert len(rounds) == 1
    hansa.train(RUN, out="whole", **given)
    assert model_bytes("stopped") == model_bytes("whole")


def test_an_error_names_the_round_and_the_client(clients, model):
    @hansa.algorithm(eager=True)
    def broken(model, server, cohort):
        cohort.map(lambda client: 1 / 0)

    with pytest.raises(ZeroDivisionError, match="round 1: client 'b': division by zero"):
        hansa.train(
            {"rounds": 1}, model=model, algorithm=broken, cohort=lambda *_: ["b"], **clients
        )


def test_other_arguments_do_not_resume_it(clients, model):
    hansa.train(RUN, model=model, algorithm=fed_avg(eager=True), **clients)
    with pytest.raises(ValueError, match="resume"):
        hansa.train(RUN, model=model, algorithm=fed_avg(lr=0.2, eager=True), resume=True, **clients)


def test_a_sweep(clients, model):
    seen = []

    @hansa.algorithm
    def watched(model, server, cohort, lr=0.1):
        seen.append((lr, threading.current_thread()))
        fed_avg.__wrapped__(model, server, cohort, lr)

    grid = {"train.arguments.lr": [0.5, 0.25]}
    hansa.sweep(
        RUN, {"rounds": 2}, grid=grid, model=model, algorithm=watched, eager=True, **clients
    )
    assert seen == [(lr, threading.current_thread()) for lr in (0.5, 0.5, 0.25, 0.25)]


PRIVATE = {"privacy": {"noise_multiplier": 1.0, "clip_norm": 1.0, "delta": 1e-5}}


@pytest.mark.parametrize(
    ("overrides", "arguments", "message"),
    [
        ({**PRIVATE, "train.clients_per_round": 3}, {}, r"eager=True cannot go with \[privacy\]"),
        ({"simulate.attack": {"fraction": 0.4}}, {}, "eager=True cannot go with simulate.attack"),
        ({"train.local": ["dense_1.*"]}, {}, "eager=True cannot keep tensors local"),
        ({"train.aggregator": {"kind": "median"}}, {}, "leave out the aggregator"),
        (
            {},
            {"aggregator": aggregators.zeroing_factory(1.0, aggregators.MeanFactory())},
            "leave out the aggregator",
        ),
        (OPTIMIZERS, {}, "no use for this key, which is for client.train"),
        ({}, {"algorithm": None}, "eager=True goes with an algorithm that hansa.algorithm made"),
    ],
)
def test_what_it_cannot_do_is_refused(clients, model, overrides, arguments, message):
    given = {"model": model, "algorithm": fed_avg, "on_round": pytest.fail, **clients, **arguments}
    with pytest.raises((TypeError, ValueError), match=message):
        hansa.train(RUN, overrides, eager=True, **given)


def test_sites_and_ranks_are_refused(clients, model, monkeypatch):
    given = {"model": model, "algorithm": fed_avg(eager=True)}
    with pytest.raises(ValueError, match="eager=True cannot go with sites"):
        hansa.serve(RUN, listen="127.0.0.1:0", insecure=True, **given)
    monkeypatch.setattr(hansa._ranks, "size", lambda: 2)
    with pytest.raises(ValueError, match="start it without ranks"):
        hansa.train(RUN, algorithm=given["algorithm"], **clients)


def test_its_folder_does_not_go_on_without_the_function(clients, model):
    hansa.train(
        RUN, model=model, algorithm=fed_avg(eager=True), out="run", save_data="d", **clients
    )
    with pytest.raises(ValueError, match="ran with eager=True, so the folder lacks its rounds"):
        hansa.train("run", {"rounds": 4}, out="run", resume=True)
    more = hansa.train("run", {"rounds": 4}, algorithm=fed_avg(eager=True), out="run", resume=True)
    assert len(more.metrics["train_loss"]) == 4
