"""A small network in NumPy, and algorithms written with `hansa.algorithm`."""

import numpy as np

import hansa
from hansa.learning import layers, models

BATCH = {"x": (np.float32, [None, 3]), "y": (np.int32, [None])}


def network(*middle):
    stack = [layers.dense(4, activation="tanh"), *middle, layers.dense(2)]
    return models.sequential_model(stack, BATCH)


def batches(seed, sizes):
    rng = np.random.default_rng(seed)
    features = [rng.normal(size=(size, 3)).astype(np.float32) + seed / 4 for size in sizes]
    return [{"x": x, "y": (x[:, 0] > x[:, 1]).astype(np.int32)} for x in features]


CLIENTS = [batches(1, [4, 4, 1]), batches(2, [3]), batches(3, [4, 2])]


def gradient(w, batch):
    hidden = np.tanh(batch["x"] @ w["dense.kernel"] + w["dense.bias"])
    scores = np.exp(hidden @ w["dense_1.kernel"] + w["dense_1.bias"])
    outer = (scores / scores.sum(1, keepdims=True) - np.eye(2)[batch["y"]]) / len(hidden)
    inner = outer @ w["dense_1.kernel"].T * (1 - hidden**2)
    return {
        "dense.kernel": batch["x"].T @ inner,
        "dense.bias": inner.sum(0),
        "dense_1.kernel": hidden.T @ outer,
        "dense_1.bias": outer.sum(0),
    }


def each(function, *weights):
    return {name: function(*(w[name] for w in weights)) for name in weights[0]}


def descend(w, data, lr, drift=None):
    for batch in data:
        g = gradient(w, batch)
        w = each(lambda x, y: x - lr * y, w, each(np.add, g, drift) if drift else g)
    return w


def weights_of(process, state):
    return dict(process.get_model_weights(state).trainable)


def run(process, clients=CLIENTS, rounds=1, state=None):
    """The first weights, the last, and the last round's output."""
    state = state or process.initialize()
    first = weights_of(process, state)
    kept = process.initial_client_state and [process.initial_client_state()] * len(clients)
    for _ in range(rounds):
        output = process.next(state, clients, kept) if kept else process.next(state, clients)
        state, kept = output.state, kept and output.client_state
    return first, weights_of(process, state), output


def assert_close(got, wanted, tolerance=2e-6):
    assert list(got) == list(wanted)
    for name in wanted:
        np.testing.assert_allclose(got[name], wanted[name], atol=tolerance, err_msg=name)


@hansa.algorithm
def fed_avg(model, server, cohort, lr=0.1):
    def work(client):
        return client.fold(server.weights, lambda w, batch: w - lr * model.grad(w, batch))

    server.weights = cohort.map(work).mean(weight=cohort.examples)


@hansa.algorithm(server={"c": "zeros"}, client={"c": "zeros"})
def scaffold(model, server, cohort, lr=0.1):
    def work(client):
        drift = server.c - client.c
        w = client.fold(server.weights, lambda w, batch: w - lr * (model.grad(w, batch) + drift))
        change = (server.weights - w) / (client.steps * lr) - server.c
        client.c += change
        return w - server.weights, change

    delta, change = cohort.map(work)
    server.weights += delta.mean()
    server.c += change.sum() / cohort.population


@hansa.algorithm(client={"own": "weights"}, evaluate="own")
def ditto(model, server, cohort, strength=0.1):
    def work(client):
        update = server.weights - client.train(server.weights)
        client.own = client.train(
            client.own, grad=lambda v, batch: model.grad(v, batch) + strength * (v - server.weights)
        )
        return update

    server.step(cohort.map(work).mean(weight=cohort.weights))
