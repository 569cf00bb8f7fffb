import numpy as np
import pytest

import hansa
from hansa import aggregators
from hansa.learning import algorithms, layers, optimizers, schedules
from tests.python.learning.rounds_by_hand import (
    CLIENTS,
    assert_close,
    batches,
    descend,
    ditto,
    each,
    fed_avg,
    gradient,
    network,
    run,
    scaffold,
    weights_of,
)

SIZES = [9, 3, 6]


@pytest.fixture(autouse=True, params=["traced", "eager"])
def mode(request, monkeypatch):
    kind = type(fed_avg)
    build, eager = kind.build, request.param == "eager"
    monkeypatch.setattr(kind, "build", lambda self, *a, **k: build(self(eager=eager), *a, **k))


only_traced = pytest.mark.parametrize("mode", ["traced"], indirect=True)


def mean_of(all_weights, factors=None):
    return each(lambda *xs: np.average(xs, axis=0, weights=factors), *all_weights)


def with_work(work, finish=lambda server, results, cohort: None, **declared):
    @hansa.algorithm(**declared)
    def one_round(model, server, cohort):
        finish(server, cohort.map(lambda client: work(model, server, client)), cohort)

    return one_round


def assign_mean(server, results, cohort):
    server.weights = results.mean()


def test_fed_avg():
    first, last, output = run(fed_avg(lr=0.3)(network()))
    assert_close(last, mean_of([descend(first, data, 0.3) for data in CLIENTS], SIZES))
    assert output.metrics["client_work"]["train"]["examples"] == sum(SIZES)


def test_scaffold_over_three_rounds():
    w, last, _ = run(scaffold(lr=0.2).build(network(), population=5), rounds=3)
    c = each(np.zeros_like, w)
    own = [c] * 3
    for _ in range(3):
        ends, changes = [], []
        for index, data in enumerate(CLIENTS):
            ends.append(descend(w, data, 0.2, each(np.subtract, c, own[index])))
            span = 0.2 * len(data)
            changes.append(each(lambda x, y, z, span=span: (x - y) / span - z, w, ends[-1], c))
            own[index] = each(np.add, own[index], changes[-1])
        w, c = mean_of(ends), each(lambda x, *ys: x + sum(ys) / 5, c, *changes)
    assert_close(last, w)


def test_a_client_with_no_batch_is_left_out_and_keeps_its_state():
    process = scaffold.build(network(), population=4, per_client_metrics=True)
    state = process.initialize()
    _, wanted, _ = run(process, state=state)
    _, got, output = run(process, [*CLIENTS, []], state=state)
    assert_close(got, wanted)
    assert not any(report["rejected"] for report in output.clients)
    assert not output.client_state[3]["c"]["dense.bias"].any()


def test_a_client_that_is_not_finite_is_rejected():
    process = scaffold.build(network(), population=4, per_client_metrics=True)
    state = process.initialize()
    broken = [{"x": np.full((2, 3), np.nan, np.float32), "y": np.zeros(2, np.int32)}]
    _, got, output = run(process, [*CLIENTS, broken], state=state)
    assert_close(got, run(process, state=state)[1])
    assert [report["rejected"] for report in output.clients] == [False, False, False, True]
    assert np.isfinite(output.metrics["client_work"]["train"]["loss"])


def test_a_round_that_is_not_finite_changes_nothing():
    def finish(server, results, cohort):
        server.count += 1
        server.weights = results.mean() / 0.0

    process = with_work(lambda m, s, c: c.train(s.weights), finish, server={"count": 0})(network())
    first, last, output = run(process)
    assert_close(last, first, 0)
    assert output.state.client_work["count"] == 0
    assert output.metrics["finalizer"]["update_non_finite"] == 1


@only_traced
def test_arguments_are_in_the_state():
    slow, fast = fed_avg(lr=0.1)(network()), fed_avg(lr=0.5)(network())
    serialize = hansa.framework.serialize_computation
    assert serialize(slow.next) == serialize(fast.next)
    state = slow.initialize()
    hparams = slow.get_hparams(state)
    hparams["client_work"]["lr"] = 0.5
    first, last, _ = run(slow, state=slow.set_hparams(state, hparams))
    assert_close(last, mean_of([descend(first, data, 0.5) for data in CLIENTS], SIZES))


@pytest.mark.parametrize("rate", [schedules.exponential(0.4, 0.5), lambda n: 0.4 / (1 + n)])
def test_a_schedule(rate):
    w, last, _ = run(fed_avg(lr=rate)(network()), rounds=2)
    for lr in (0.4, 0.2):
        w = mean_of([descend(w, data, lr) for data in CLIENTS], SIZES)
    assert_close(last, w)


def by_train(rule, model, server, cohort):
    server.weights = cohort.map(lambda client: client.train(server.weights, rule)).mean()


def by_fold(rule, model, server, cohort):
    def work(client):
        first = rule.initialize(server.weights), server.weights
        return client.fold(first, lambda s, batch: rule.next(*s, model.grad(s[1], batch)))[1]

    server.weights = cohort.map(work).mean()


def by_two_server_steps(rule, model, server, cohort):
    slope = cohort.map(lambda client: client.grad(server.weights)).mean()
    # A plain rate is part of the state, and so is still the first round's.
    server.slots = rule.set_hparams(server.slots, rule.get_hparams(rule.initialize(slope)))
    for _ in range(2):
        server.slots, server.weights = rule.next(server.slots, server.weights, slope)


def by_gradient(rule, model, server, cohort):
    def size_after(w):
        return rule.next(rule.initialize(w), w, w)[1].norm() ** 2

    cohort.map(lambda client: client.steps)
    server.weights = hansa.grad(size_after)(server.weights)


@pytest.mark.parametrize("use", [by_train, by_fold, by_two_server_steps, by_gradient])
def test_an_optimizers_schedule_follows_the_rounds(use):
    first = fed_avg(network()).initialize().global_model_weights

    def with_rate(rate):
        def make(n):
            return optimizers.build_sgdm(rate(n), 0.5)

        @hansa.algorithm(server={"slots": make(np.float32(0)).initialize})
        def one_round(model, server, cohort):
            use(make(server.round.astype(np.float32)), model, server, cohort)

        process = one_round(network())
        return run(process, rounds=3, state=process.set_model_weights(process.initialize(), first))[
            1
        ]

    wanted = with_rate(lambda n: 0.4 * 0.5**n)
    assert_close(with_rate(lambda n: schedules.exponential(0.4, 0.5)), wanted, 1e-5)


def test_a_schedule_that_cannot_see_the_round_is_refused():
    rule = optimizers.build_sgdm(schedules.exponential(0.4, 0.5))
    shrink = hansa.arrays.local_computation(lambda x: rule.next(rule.initialize(x), x, x)[1])
    with pytest.raises(ValueError, match=r"pass in schedule\(server.round\)"):
        run(with_work(lambda model, server, client: shrink(client.steps))(network()))


def by_assignment(server, update):
    server.weights = server.weights.replace(server.weights["dense"] - update)


def by_own_optimizer(server, update):
    rule, part = optimizers.build_sgdm(1.0), server.weights["dense"]
    server.weights = server.weights.replace(rule.next(rule.initialize(part), part, update)[1])


@pytest.mark.parametrize(
    ("move", "factors"),
    [
        (lambda server, part, by: by_assignment(server, part.mean(by)), [3, 1, 2]),
        (lambda server, part, by: by_own_optimizer(server, part.mean(by)), [3, 1, 2]),
        (lambda server, part, by: server.step(part.mean(by)), [3, 1, 2]),
        (lambda server, part, by: by_assignment(server, part.sum()), SIZES),
    ],
)
def test_a_mean_that_moves_no_weights_does_not_weigh_the_statistics(move, factors):
    @hansa.algorithm
    def one_round(model, server, cohort):
        def work(client):
            update = server.weights - client.train(server.weights, optimizers.build_sgdm(0.1))
            return update, update["dense"], client.steps

        whole, part, steps = cohort.map(work)
        whole.mean(), steps.mean()
        move(server, part, steps)

    process = one_round(network(layers.batch_norm(momentum=0.5)))
    state = process.initialize()

    def statistics(clients):
        return dict(process.next(state, clients).state.global_model_weights.non_trainable)

    assert_close(statistics(CLIENTS), mean_of([statistics([x]) for x in CLIENTS], factors))


def test_counts_and_any_structure_as_state():
    def work(model, server, client):
        before = client.steps, client.examples
        state = client.fold(
            {"rows": 0, "most": [-np.inf, None]},
            lambda s, b: {
                "most": [np.maximum(s["most"][0], b.x.max()), None],
                "rows": s["rows"] + b["y"].size,
            },
        )
        return {"counts": np.stack(before), "rows": state["rows"], "most": state["most"][0]}

    def finish(server, results, cohort):
        server.counts, server.rows = results["counts"].sum(), results["rows"].sum()
        server.most, server.size = results["most"].collect().max(), cohort.size

    state = {"counts": np.zeros(2, np.float32), "rows": 0, "most": -np.inf, "size": 0.0}
    kept = run(with_work(work, finish, server=state)(network()), [*CLIENTS, []])[
        2
    ].state.client_work
    assert (list(kept["counts"]), kept["rows"], kept["size"]) == ([6, 18], 18, 3)
    assert kept["most"] == max(batch["x"].max() for data in CLIENTS for batch in data)


def test_collect_gives_a_row_for_each_client_that_counts():
    def finish(server, results, cohort):
        server.weights = np.median(results.collect(), axis=0)

    work = lambda m, s, c: c.train(s.weights, optimizers.build_sgdm(0.1))  # noqa: E731
    first, last, _ = run(with_work(work, finish)(network()), [[], *CLIENTS])
    ends = [descend(first, data, 0.1) for data in CLIENTS]
    assert_close(last, each(lambda *xs: np.median(xs, axis=0), *ends))


def test_two_maps_in_a_round():
    @hansa.algorithm(client={"g": "zeros"})
    def corrected(model, server, cohort):
        def measure(client):
            client.g = client.grad(server.weights)
            return client.g

        mean = cohort.map(measure).mean()

        def work(client):
            return client.fold(
                server.weights, lambda w, b: w - 0.1 * (model.grad(w, b) + mean - client.g)
            )

        server.weights = cohort.map(work).mean()

    first, last, _ = run(corrected(network()))
    own = [
        mean_of([gradient(first, b) for b in data], [len(b["y"]) for b in data]) for data in CLIENTS
    ]
    drifts = [each(np.subtract, mean_of(own), g) for g in own]
    assert_close(
        last,
        mean_of([descend(first, *pair) for pair in zip(CLIENTS, [0.1] * 3, drifts, strict=True)]),
    )


def test_a_draw_has_one_value_wherever_it_is_read():
    def work(model, server, client):
        drawn = hansa.arrays.random_normal()
        seen = client.fold(0.0, lambda _, batch: drawn)
        return np.stack([abs(seen - drawn), abs(drawn)])

    def finish(server, results, cohort):
        server.sums = results.sum()

    process = with_work(work, finish, server={"sums": np.zeros(2, np.float32)})(network())
    difference, size = run(process)[2].state.client_work["sums"]
    assert difference == 0 < size


def test_parts_of_the_weights():
    def work(model, server, client):
        head = client.train(server.weights, optimizers.build_sgdm(0.1), only="dense_1.*")["dense_1"]
        assert list(head) == ["dense_1.kernel", "dense_1.bias"]
        assert list(server.weights.without(head)) == ["dense.kernel", "dense.bias"]
        assert head["dense_1.kernel"].shape == (4, 2)
        return head

    def finish(server, results, cohort):
        server.weights = server.weights.replace(results.mean()).replace({"dense.bias": 7})

    first, last, _ = run(with_work(work, finish)(network()), CLIENTS[1:2])
    step = descend(first, CLIENTS[1], 0.1)
    assert_close(last, {**step, "dense.kernel": first["dense.kernel"], "dense.bias": np.full(4, 7)})


def test_numpy_on_weights():
    def finish(server, results, cohort):
        w = results.mean()
        server.weights = (
            np.where(w > 0, np.sign(w), np.clip(w, -0.1, 0.1)) / w.norm() + np.max(w) + w.dot(w)
        )

    first, last, _ = run(with_work(lambda m, s, c: s.weights, finish)(network()))
    squares = sum((x**2).sum() for x in first.values())
    shaped = each(
        lambda x: np.where(x > 0, 1, np.clip(x, -0.1, 0.1)) / squares**0.5 + x.max() + squares,
        first,
    )
    assert_close(last, shaped, 1e-5)


def test_an_optimizer_as_a_value_and_as_the_servers_state():
    adam = optimizers.build_adam(0.05)

    @hansa.algorithm(server={"slots": adam.initialize})
    def by_hand(model, server, cohort, lr=0.1):
        momentum = optimizers.build_sgdm(lr, 0.9)

        def work(client):
            first = momentum.initialize(server.weights), server.weights
            _, w = client.fold(first, lambda s, b: momentum.next(*s, model.grad(s[1], b)))
            return server.weights - w

        update = cohort.map(work).mean(weight=cohort.examples)
        server.slots, server.weights = adam.next(server.slots, server.weights, update)

    process = by_hand(network())
    built_in = algorithms.build_weighted_fed_avg(network(), optimizers.build_sgdm(0.1, 0.9), adam)
    state = process.initialize()
    other = built_in.set_model_weights(built_in.initialize(), process.get_model_weights(state))
    assert_close(run(process, rounds=3, state=state)[1], run(built_in, rounds=3, state=other)[1])


def test_another_loss_and_a_tap():
    def work(model, server, client):
        assert model.taps == ["dense", "dense_1"]

        def loss(logits, y, hidden):
            return hansa.arrays.softmax_cross_entropy(logits, y).mean() + 0.5 * (hidden**2).sum()

        def objective(w, batch):
            own, hidden = model.loss(w, batch, tap="dense")
            return own + 0.25 * (hidden * model.apply(w, batch.x, tap="dense")).sum() * 2

        def step(w, batch):
            return (
                w
                - (model.grad(w, batch, loss=loss, tap="dense") + hansa.grad(objective)(w, batch))
                / 2
            )

        return client.fold(server.weights, step)

    (batch,) = CLIENTS[1]
    first, last, _ = run(with_work(work, assign_mean)(network()), [[batch]])
    hidden = np.tanh(batch["x"] @ first["dense.kernel"] + first["dense.bias"])
    inner = hidden * (1 - hidden**2)
    wanted = descend(first, [batch], 1)
    wanted["dense.kernel"] -= batch["x"].T @ inner
    wanted["dense.bias"] -= inner.sum(0)
    assert_close(last, wanted)


def test_a_gradient_through_a_fold_of_gradients():
    def work(model, server, client):
        def after_training(w):
            end = client.fold(w, lambda w, batch: w - 0.3 * model.grad(w, batch))
            return end.dot(end)

        return hansa.grad(after_training)(server.weights)

    first, got, _ = run(with_work(work, assign_mean)(network()), CLIENTS[:1])

    def value(name, index, shift):
        w = each(lambda x: x.astype(float), first)
        w[name][index] += shift
        return sum((x**2).sum() for x in descend(w, CLIENTS[0], 0.3).values())

    for name, tensor in got.items():
        for index in np.ndindex(tensor.shape):
            slope = (value(name, index, 1e-5) - value(name, index, -1e-5)) / 2e-5
            assert tensor[index] == pytest.approx(slope, abs=2e-5)


def test_statistics_are_averaged_beside_the_weights():
    model = network(layers.batch_norm(momentum=0.5))
    process, built_in = (
        fed_avg(model),
        algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.1)),
    )
    state = process.initialize()
    other = built_in.set_model_weights(built_in.initialize(), process.get_model_weights(state))
    got, wanted = (
        dict(x.next(s, CLIENTS).state.global_model_weights.non_trainable)
        for x, s in ((process, state), (built_in, other))
    )
    assert got["batch_norm.moving_mean"].any()
    assert_close(got, wanted)


def test_a_clients_own_model_has_its_own_statistics_and_starts_as_the_first_weights():
    model = network(layers.batch_norm(momentum=0.5))
    sgd = optimizers.build_sgdm(0.1)
    process = ditto(strength=0).build(model, sgd)
    alone = algorithms.build_weighted_fed_avg(model, sgd)
    start = process.initialize()
    fresh = [process.initial_client_state()]
    late = process.next(process.next(start, CLIENTS[:1], fresh).state, CLIENTS[2:], fresh)
    other = alone.set_model_weights(alone.initialize(), process.get_model_weights(start))
    wanted = alone.get_model_weights(alone.next(other, CLIENTS[2:]).state)
    own, untrained = process.get_client_weights(late.state, [*late.client_state, *fresh])
    assert_close(
        {**own.trainable, **own.non_trainable}, {**wanted.trainable, **wanted.non_trainable}
    )
    assert_close(dict(untrained.trainable), weights_of(process, late.state), 0)


@only_traced
def test_the_aggregator_takes_the_update_whatever_the_order_and_guards_the_rest():
    def finish(server, results, cohort):
        side, update = results
        server.side = side.sum()
        server.weights += update.mean()

    def work(model, server, client):
        return server.weights * 0 + client.examples**4, server.weights * 0 + 1

    definition = with_work(work, finish, server={"side": "zeros"})
    clipping = aggregators.clipping_factory(1.0, aggregators.MeanFactory())
    clients = [batches(0, [2]), batches(0, [2]), batches(0, [50])]
    first, last, output = run(definition.build(network(), model_aggregator=clipping), clients)
    assert_close(last, each(lambda x: x + 26**-0.5, first))
    # The outlier is zeroed.
    np.testing.assert_allclose(output.state.client_work["side"]["dense.bias"], 32, rtol=1e-6)


@only_traced
def test_an_aggregator_clips_the_change_of_weights_that_are_returned_whole():
    clipping = aggregators.clipping_factory(0.01, aggregators.MeanFactory())
    first, last, _ = run(fed_avg.build(network(), model_aggregator=clipping), CLIENTS[:1])
    change = each(np.subtract, descend(first, CLIENTS[0], 0.1), first)
    norm = np.sqrt(sum((x**2).sum() for x in change.values()))
    assert_close(last, each(lambda x, y: x + 0.01 * y / norm, first, change))


@only_traced
def test_weights_that_a_fold_moves_are_a_model_wherever_their_gradient_is_taken():
    def ahead(model, server, client):
        return client.fold(server.weights, lambda w, batch: w - 0.1 * model.grad(w * 1.5, batch))

    clipping = aggregators.clipping_factory(0.01, aggregators.MeanFactory())
    first, last, _ = run(
        with_work(ahead, assign_mean).build(network(), model_aggregator=clipping), CLIENTS[:1]
    )
    assert sum((x**2).sum() for x in each(np.subtract, last, first).values()) == pytest.approx(
        1e-4, 1e-3
    )

    changed = with_work(lambda m, s, c: np.clip(c.train(s.weights), -1, 1), assign_mean)
    with pytest.raises(ValueError, match="return their weights minus the server's"):
        changed.build(network(), model_aggregator=clipping)


@only_traced
def test_an_update_in_parts_is_clipped_as_one():
    def work(model, server, client):
        return server.weights["dense"] * 0 + 1, server.weights["dense_1"] * 0 + 1

    def finish(server, results, cohort):
        body, head = results.mean()
        server.weights += server.weights.replace(body).replace(head)

    clipping = aggregators.clipping_factory(1.0, aggregators.MeanFactory())
    first, last, _ = run(with_work(work, finish).build(network(), model_aggregator=clipping))
    assert_close(last, each(lambda x: x + 26**-0.5, first))


@only_traced
def test_ifca_refuses_an_aggregator():
    clipping = aggregators.clipping_factory(1.0, aggregators.MeanFactory())
    with pytest.raises(ValueError, match="ifca takes no aggregator"):
        algorithms.build_baseline("ifca", network(), model_aggregator=clipping)


@only_traced
def test_the_aggregator_takes_the_update_and_not_an_earlier_maps_gradient():
    @hansa.algorithm
    def corrected(model, server, cohort):
        mean = cohort.map(lambda client: client.grad(server.weights)).mean()
        server.weights -= cohort.map(lambda client: mean + client.grad(server.weights)).mean()

    clipping = aggregators.clipping_factory(0.01, aggregators.MeanFactory())
    first, last, _ = run(corrected.build(network(), model_aggregator=clipping), CLIENTS[:1])
    assert sum((x**2).sum() for x in each(np.subtract, last, first).values()) == pytest.approx(
        1e-4, 1e-3
    )


def test_a_metric_of_ones_own():
    def finish(server, results, cohort):
        server.report(steps=results[1].mean(), size=cohort.size)

    process = with_work(lambda m, s, c: (c.train(s.weights), c.steps), finish)(network())
    metrics = run(process)[2].metrics["client_work"]["train"]
    assert (metrics["steps"], metrics["size"], metrics["examples"]) == (2, 3, 18)


@only_traced
@pytest.mark.parametrize("name", ["per_fed_avg", "pfed_me"])
def test_a_model_that_is_first_kept_after_training_has_its_statistics(name):
    process = algorithms.build_baseline(name, network(layers.batch_norm()))
    output = run(process)[2]
    own = process.get_client_weights(output.state, output.client_state)
    means = [model.non_trainable["batch_norm.moving_mean"] for model in own]
    np.testing.assert_array_equal(
        means, [kept["own"]["batch_norm.moving_mean"] for kept in output.client_state]
    )
    assert (means[0] != means[1]).all()


@only_traced
def test_what_a_trace_would_freeze_or_cannot_have_is_refused():
    noisy = lambda m, s, c: s.weights + np.random.normal()  # noqa: E731
    with pytest.raises(ValueError, match="random_normal"):
        with_work(noisy, assign_mean)(network())
    tuned = with_work(
        lambda m, s, c: s.weights, assign_mean, evaluate=lambda s, c: c.train(s.weights)
    )
    with pytest.raises(ValueError, match="no training batches when it is measured"):
        tuned(network())


def error_of(work, finish=assign_mean, kinds=(TypeError, ValueError), **declared):
    with pytest.raises(kinds) as caught:
        run(with_work(work, finish, **declared)(network()))
    return str(caught.value)


@only_traced
def test_an_if_on_a_traced_value():
    def work(model, server, client):
        if client.steps > 1:
            return server.weights
        return -server.weights

    message = error_of(work)
    assert "np.where" in message and "eager=True" in message and "if client.steps > 1:" in message


def test_a_value_that_is_not_reduced():
    def add(server, results, cohort):
        server.weights += results

    def assign(server, results, cohort):
        server.weights = results

    for finish, line in ((add, "server.weights += results"), (assign, "server.weights = results")):
        message = error_of(lambda m, s, c: s.weights, finish)
        assert "sum(), mean() or collect()" in message and line in message


@only_traced
def test_a_value_that_is_smuggled_out():
    smuggled = []

    def finish(server, results, cohort):
        server.weights = server.weights * smuggled[0]

    message = error_of(lambda m, s, c: smuggled.append(c.steps), finish)
    assert "reaches the server unreduced" in message and "smuggled[0]" in message

    def work(model, server, client):
        client.fold(0.0, lambda state, batch: smuggled.append(batch.x.sum()) or state)
        return smuggled[-1] + 1

    message = error_of(work)
    assert "part of the fold's state" in message and "smuggled[-1] + 1" in message


def test_a_state_that_changes_its_shape():
    def in_fold(model, server, client):
        return client.fold((0.0,), lambda state, batch: (batch.x.sum(0),))

    def of_client(model, server, client):
        client.c = client.c["dense"]

    def of_server(server, results, cohort):
        server.n = results.mean()

    message = error_of(in_fold)
    assert (
        "state[0] was float32[], and would become float32[3]" in message
        and "client.fold(" in message
    )
    assert 'client.c = client.c["dense"]' in error_of(of_client, client={"c": "zeros"})
    message = error_of(lambda m, s, c: c.steps, of_server, server={"n": 0})
    assert "server.n was int32[], and would become float32[]" in message and "0.0" in message


def test_a_write_in_the_wrong_place():
    def to_server(model, server, client):
        server.weights = client.train(server.weights)

    def in_step(model, server, client):
        client.fold(0, lambda state, batch: setattr(client, "n", state))

    def undeclared(model, server, client):
        client.momentum = server.weights

    message = error_of(to_server)
    assert "return the value" in message and "server.weights = client.train" in message
    assert "carry the value in the fold's state" in error_of(in_step, client={"n": 0})
    assert 'client={"momentum": "zeros"}' in error_of(undeclared)


@only_traced
def test_a_gradient_through_dropout_in_a_fold_is_refused():
    def work(model, server, client):
        return hansa.grad(lambda w: client.train(w).norm())(server.weights)

    with pytest.raises(ValueError, match="draws random numbers"):
        with_work(work, assign_mean)(network(layers.dropout(0.5)))


def test_bad_declarations_and_arguments():
    with pytest.raises(ValueError, match='"zeros", "weights" or a value'):
        hansa.algorithm(server={"c": "zero"})
    with pytest.raises(ValueError, match="'steps' is taken"):
        hansa.algorithm(client={"steps": 0})
    with pytest.raises(ValueError, match="evaluate= is a function, or one of"):
        hansa.algorithm(client={"v": "weights"}, evaluate="w")
    with pytest.raises(TypeError, match="has no argument 'rate'; it has lr"):
        fed_avg(rate=1)
    with pytest.raises(ValueError, match="give it the population"):
        run(scaffold(network()))
    with pytest.raises(ValueError, match="no use for client_optimizer_fn"):
        run(fed_avg.build(network(), optimizers.build_sgdm(0.1)))
