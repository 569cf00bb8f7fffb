"""A small network in NumPy, and algorithms written with `hansa.algorithm`."""

import numpy as np

import hansa
from hansa.learning import layers, models, optimizers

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


@hansa.algorithm(
    server={"loss": 0.0},
    client={"own": "weights"},
    evaluate=lambda server, client: (client.own + server.weights) / 2,
)
def of_everything(model, server, cohort, strength=0.1):
    def work(client):
        def near(w, batch):
            def loss(outputs, labels):
                return (outputs**2).mean() + strength * (w - server.weights).dot(w)

            return hansa.grad(model.loss)(w, batch) + model.grad(w, batch, loss=loss)

        update = server.weights - client.train(server.weights, grad=near, epochs=2)
        client.own = client.train(client.own)
        return update, client.loss(server.weights) + client.loss(client.own)

    update, loss = cohort.map(work)
    server.step(update.mean(weight=cohort.weights))
    server.loss = loss.mean()


def assert_eager_is_traced(model, clients, tolerance=1e-5):
    """Over two rounds: the weights, each client's own, the metrics and the server's state."""
    rules = optimizers.build_sgdm(0.05, 0.5), optimizers.build_sgdm(0.9, 0.5)
    results, first = [], None
    for eager in (False, True):
        process = of_everything(eager=eager).build(model, *rules, per_client_metrics=True)
        first = first or process.get_model_weights(process.initialize())
        state = process.set_model_weights(process.initialize(), first)
        kept = [process.initial_client_state()] * len(clients)
        for _ in range(2):
            output = process.next(state, clients, kept)
            state, kept = output.state, output.client_state
        kept = [*kept, process.initial_client_state()]
        weights = process.get_model_weights(state), process.get_client_weights(state, kept)
        metrics = output.metrics["client_work"], output.clients, state.client_work["loss"]
        results.append(
            hansa.structure.flatten(
                hansa.structure.from_container((weights, metrics), recursive=True)
            )
        )
    for traced, eager in zip(*results, strict=True):
        assert eager.dtype == traced.dtype
        np.testing.assert_allclose(eager, traced, atol=tolerance, rtol=tolerance)
