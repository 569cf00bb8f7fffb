"""A round of federated averaging gives the weights and the loss of the same round in JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from hansa.learning import algorithms, models, optimizers

RATE = 0.3
# The sizes of each client's batches.
CLIENTS = [[4, 4, 1], [], [4], [4, 1]]


def draw(**shapes):
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}


def cross_entropy(logits, y):
    return -jax.nn.log_softmax(logits)[jnp.arange(y.shape[0]), y].mean()


def mlp(p, x):
    return jax.nn.relu(x @ p["first"] + p["bias"]) @ p["last"]


def cnn(p, x):
    convolve = functools.partial(
        lax.conv_general_dilated, padding="SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    x = jax.nn.relu(convolve(x, p["first"], (1, 1)) + p["bias"])
    x = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    x = jnp.tanh(convolve(x, p["second"], (2, 2)))
    x = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") / 4
    return x.reshape(x.shape[0], -1) @ p["last"]


def attention(p, x):
    h = p["table"][x]
    q, k, v = jnp.unstack(jnp.einsum("btd,dshe->sbthe", h, p["heads"]))
    h += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(h.shape)
    return jax.nn.gelu(jax.nn.standardize(h)).mean(1) @ p["last"]


def recurrent(p, x):
    def step(h, column):
        h = jnp.tanh(column @ p["input"] + h @ p["hidden"])
        return h, h

    first = jnp.zeros((x.shape[0], 4))
    return lax.scan(step, first, x.swapaxes(0, 1))[1].mean(0) @ p["last"]


def one_by_one(p, x):
    """Its loop is as long as the batch, so it cannot be unrolled."""
    return lax.map(lambda row: jnp.tanh(row @ p["last"]), x)


NETWORKS = {
    one_by_one: ((5,), draw(last=(5, 3))),
    mlp: ((5,), draw(first=(5, 7), bias=7, last=(7, 3))),
    cnn: ((8, 8, 2), draw(first=(3, 3, 2, 4), bias=4, second=(3, 3, 4, 5), last=(5, 3))),
    attention: ((6,), draw(table=(9, 4), heads=(4, 3, 2, 2), last=(4, 3))),
    recurrent: ((5, 2), draw(input=(2, 4), hidden=(4, 4), last=(4, 3))),
}


def make_clients(shape, tokens=False):
    random = np.random.default_rng(1)

    def batch(size):
        x = (
            random.integers(9, size=(size, *shape))
            if tokens
            else random.normal(size=(size, *shape))
        )
        return x.astype(np.int32 if tokens else np.float32), random.integers(3, size=size)

    return [list(map(batch, sizes)) for sizes in CLIENTS]


def round_in_jax(step, weights, clients):
    """`step` gives the loss and the next weights."""
    total, results, sizes = 0.0, [], [sum(len(y) for _, y in batches) for batches in clients]
    for batches in clients:
        own = weights
        for batch in batches:
            loss, own = step(own, batch)
            total += float(loss) * len(batch[1])
        results.append(own)
    mean = jax.tree.map(lambda *each: np.average(each, 0, sizes), *results)
    return mean, total / sum(sizes)


def round_in_hansa(model, clients):
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(RATE))
    state, metrics = process.next(process.initialize(), clients)
    return process.get_model_weights(state), metrics["client_work"]["train"]


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), found, expected)


def descend(params, gradients):
    return jax.tree.map(lambda w, g: w - RATE * g, params, gradients)


@functools.cache
def prepared(network):
    shape, params = NETWORKS[network]
    clients = make_clients(shape, tokens=network is attention)

    def loss(params, batch):
        return cross_entropy(network(params, batch[0]), batch[1])

    def step(params, batch):
        value, gradients = jax.value_and_grad(loss)(params, batch)
        return value, descend(params, gradients)

    model = models.from_jax(params, loss, clients[0][0])
    return model, clients, round_in_jax(jax.jit(step), params, clients)


@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: network.__name__)
def test_a_round(network, engine):
    model, clients, expected = prepared(network)
    weights, metrics = round_in_hansa(model, clients)
    assert_close((model.params_from(weights), metrics["loss"]), expected)
    assert metrics["num_examples"] == 18


def test_statistics_are_averaged(engine):
    params, first = NETWORKS[mlp][1], {"norm": {"mean": np.zeros(5, np.float32)}}
    clients = make_clients((5,))

    def loss(params, batch, state, train):
        x, y = batch
        mean = x.mean(0) if train else state["norm"]["mean"]
        following = {"norm": {"mean": 0.9 * state["norm"]["mean"] + 0.1 * mean}}
        return cross_entropy(mlp(params, x - mean), y), following

    def step(weights, batch):
        both = jax.value_and_grad(loss, has_aux=True)
        (value, state), gradients = both(weights[0], batch, weights[1], True)
        return value, (descend(weights[0], gradients), state)

    model = models.from_jax(params, loss, clients[0][0], state=first)
    weights, metrics = round_in_hansa(model, clients)
    trees = model.params_from(weights), model.state_from(weights)
    assert list(weights.non_trainable) == ["norm.mean"]
    assert_close((trees, metrics["loss"]), round_in_jax(jax.jit(step), (params, first), clients))
    whole = jax.tree.map(lambda *parts: np.concatenate(parts), *(b for c in clients for b in c))
    found = algorithms.build_evaluation(model)(weights, clients)["loss"]
    assert_close(found, loss(trees[0], whole, trees[1], False)[0])


def dropout_masks():
    """Each example moves a row of weights of its own, by its mask."""

    def loss(params, batch, key, training):
        rows = params[batch[1]]
        return -(rows * jax.random.bernoulli(key, 0.75, rows.shape) if training else rows).sum()

    batches = [(np.zeros(len(y)), np.int32(y)) for y in ([0, 1], [2], [3, 4], [5, 6])]
    clients = [batches[:2], batches[2:]]
    model = models.from_jax(np.zeros((7, 2000), np.float32), loss, batches[0])
    weights, _ = round_in_hansa(model, clients)
    moved = model.params_from(weights)
    assert_close(algorithms.build_evaluation(model)(weights, clients)["loss"], -moved.sum())
    return moved > 0


@pytest.fixture
def native_masks(_native_engine):
    return dropout_masks()


def test_dropout_differs_by_step_and_client(native_masks):
    np.testing.assert_allclose(native_masks.mean(1), 0.75, atol=0.04)
    agreement = (native_masks[:, None] == native_masks).mean(2)[np.triu_indices(7, 1)]
    np.testing.assert_allclose(agreement, 0.75**2 + 0.25**2, atol=0.05)


def test_one_seed_gives_one_dropout(native_masks, engine):
    np.testing.assert_array_equal(dropout_masks(), native_masks)
