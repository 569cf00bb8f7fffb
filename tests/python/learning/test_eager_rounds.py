"""What only `eager=True` does. test_round_functions.py has what both forms do."""

import io
import pdb
import threading

import numpy as np
import pytest

import hansa
from hansa import aggregators, arrays
from hansa.learning import layers, optimizers
from tests.python.learning.rounds_by_hand import (
    CLIENTS,
    assert_close,
    assert_eager_is_traced,
    descend,
    fed_avg,
    network,
    run,
)


def with_work(work, **declared):
    @hansa.algorithm(eager=True, **declared)
    def one_round(model, server, cohort):
        server.weights = cohort.map(lambda client: work(model, server, client)).mean()

    return one_round


def test_each_round_client_and_batch_in_order_on_this_thread():
    seen = []

    @hansa.algorithm(eager=True)
    def watched(model, server, cohort):
        def step(w, batch):
            assert type(w["dense.kernel"]) is type(batch.x) is np.ndarray
            assert threading.current_thread() is threading.main_thread()
            seen.append(len(batch.x))
            return w

        seen.append(f"round {server.round}")
        cohort.map(lambda client: seen.append("client") or client.fold(server.weights, step))

    run(watched(network()), [*CLIENTS, []], rounds=2)
    each = ["client", 4, 4, 1, "client", 3, "client", 4, 2]
    assert seen == ["round 0", *each, "round 1", *each]


def test_if_and_float():
    def work(model, server, client):
        def step(w, batch):
            assert 0 < float(model.loss(w, batch)) < 10
            return w - 0.1 * model.grad(w, batch) if len(batch.y) > 1 else w

        return client.fold(server.weights, step)

    first, last, _ = run(with_work(work)(network()), CLIENTS[:1])
    assert_close(last, descend(first, CLIENTS[0][:2], 0.1))


def test_the_debugger_stops_in_a_step():
    commands = io.StringIO("p 'rows', model.apply(w, batch).shape\ncontinue\n")
    shown = io.StringIO()

    def work(model, server, client):
        def step(w, batch):
            pdb.Pdb(stdin=commands, stdout=shown, nosigint=True, readrc=False).set_trace()
            return w - model.grad(w, batch)

        return client.fold(server.weights, step)

    run(with_work(work)(network()), CLIENTS[1:2])
    assert "('rows', (3, 2))" in shown.getvalue()


def test_float32_stays_float32():
    def work(model, server, client):
        w = server.weights * (0.5 / (1 + server.round))
        client.rate = client.rate * server.round
        values = [w["dense.bias"], np.where(w > 0, 1.0, 0.0)["dense.bias"], w.norm(), client.rate]
        assert {x.dtype for x in [*values, client.steps]} == {np.dtype(np.float32)}
        return w

    first, last, _ = run(with_work(work, client={"rate": 1.0})(network()))
    assert_close(last, {name: x / 2 for name, x in first.items()})


def test_nothing_is_changed_in_place():
    def work(model, server, client):
        before = client.seen
        client.seen += 1
        assert (before == 0).all()
        with pytest.raises(ValueError, match="read-only"):
            client.seen[0] = 5
        with pytest.raises(ValueError, match="read-only"):
            server.weights["dense.bias"][0] = 5
        for _ in range(2):
            most = client.fold(0.0, lambda _, batch: np.add(batch.x, 100, out=batch.x).max())
            assert most < 150
        return server.weights

    output = run(with_work(work, client={"seen": np.zeros(2, np.int32)})(network()))[2]
    assert [list(own["seen"]) for own in output.client_state] == [[1, 1]] * 3


def test_the_functions_of_arrays_give_values():
    def work(model, server, client):
        x, images = np.float32([[-1, 2]]), np.arange(4, dtype=np.float32).reshape(1, 2, 2, 1)
        for got, wanted in (
            (arrays.relu(x), [[0, 2]]),
            (arrays.stop_gradient(x), x),
            (arrays.softmax_cross_entropy(x, np.int32([1])), [np.log1p(np.exp(-3))]),
            (arrays.one_hot([2, 0], depth=3), [[0, 0, 1], [1, 0, 0]]),
            (arrays.max_pool(images, 2), [[[[3]]]]),
            (arrays.asarray([0.5]), [0.5]),
        ):
            assert type(got) is np.ndarray and got.dtype == np.float32
            np.testing.assert_allclose(got, wanted, rtol=1e-5)
        assert (arrays.random_normal((3,)) != arrays.random_normal((3,))).all()
        return server.weights

    run(with_work(work)(network()), CLIENTS[:1])


@pytest.mark.parametrize("clients", [[], [[], []]])
def test_a_round_in_which_no_client_has_a_batch(clients):
    first, last, output = run(fed_avg(eager=True)(network()), clients)
    assert_close(last, first, 0)
    assert output.metrics["finalizer"]["update_non_finite"] == 1
    assert output.metrics["client_work"]["train"]["examples"] == 0


def test_both_forms_agree_with_statistics():
    assert_eager_is_traced(network(layers.batch_norm(momentum=0.5)), CLIENTS)


def test_clients_must_return_the_same_structure():
    def work(model, server, client):
        return server.weights if client.steps > 1 else None

    with pytest.raises(TypeError, match="Every client must return the same structure"):
        run(with_work(work)(network()))


def test_options_that_need_the_trace_are_refused():
    clipping = aggregators.clipping_factory(1.0, aggregators.MeanFactory())
    with pytest.raises(ValueError, match="leave out the aggregator, or eager=True"):
        fed_avg(eager=True).build(network(), model_aggregator=clipping)
    with pytest.raises(ValueError, match="eager=True cannot keep tensors local"):
        fed_avg(eager=True).build(network(), optimizers.build_sgdm(), roles={"*.bias": "local"})
