"""Hansa's own gradients through the step of a model from JAX, against JAX's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hansa.learning import _nest, models
from tests.python.steps import Step

RANDOM = np.random.default_rng(0)
PARAMS = {
    "bias": np.zeros(3, "f"),
    "filter": RANDOM.normal(size=(2, 2, 2, 2)).astype("f"),
    "matrix": RANDOM.normal(size=(3, 3)).astype("f"),
}
# The zeros put some activations just at their corners.
X = RANDOM.normal(size=(4, 2, 3)).astype("f") * np.array([1, 0, 1, 1], "f")[:, None, None]
BATCH = X, RANDOM.normal(size=(4, 3)).astype("f")


def corners(params, x):
    hidden = x[:, 0] @ params["matrix"] + params["bias"]
    return jax.nn.relu(hidden) + jax.nn.softplus(hidden) + jnp.maximum(hidden, 0) * 3


def recurrent(params, x):
    def step(state, item):
        state = jnp.tanh(state @ params["matrix"] + item + params["bias"])
        state = jax.lax.cond(params["matrix"][0, 0] > 0, jnp.sin, jnp.cos, state)
        return state, state

    return jax.lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1))[1].mean(0)


def convolved(params, x):
    images = x[..., None] * jnp.array([1, -2, 0.5]) + jnp.sin(jnp.arange(18.0)).reshape(2, 3, 3)
    images = jnp.tanh(jax.lax.conv(images, params["filter"], (1, 1), "SAME"))
    pooled = jax.lax.reduce_window(images, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1,) * 4, "SAME")
    return pooled.mean((1, 2)) @ params["matrix"]


def stopped(params, x):
    hidden = x[:, 0] @ params["matrix"]
    return hidden * jax.lax.stop_gradient(hidden)


def loss_of(predict):
    return lambda params, batch: jnp.mean((predict(params, batch[0]) - batch[1]) ** 2)


def squared_norm(gradients):
    return sum((x * x).sum() for x in _nest.flatten(gradients))


def assert_same(found, expected):
    for mine, other in zip(found, jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("predict", [corners, recurrent, convolved, stopped])
def test_first_and_second_derivatives(predict):
    loss = loss_of(predict)
    step = Step(models.from_jax(PARAMS, loss, BATCH, predict=predict), BATCH)
    first = jax.jit(jax.grad(loss))(PARAMS, BATCH)
    assert_same(step.gradients(lambda result: result["loss"]), first)
    assert_same(step.gradients(lambda result: ((result["outputs"] - BATCH[1]) ** 2).mean()), first)
    second = jax.jit(jax.grad(lambda p: squared_norm(jax.grad(loss)(p, BATCH))))(PARAMS)
    assert_same(step.gradients(lambda result: squared_norm(result["gradients"])), second)


@pytest.mark.parametrize("field", ["loss", "outputs"])
def test_a_custom_rule_holds_in_the_step_and_is_refused_beyond(field):
    rounded = jax.custom_vjp(lambda x: jnp.round(x))
    rounded.defvjp(lambda x: (jnp.round(x), None), lambda _, grad: (grad,))

    def predict(params, x):
        return jax.jit(rounded)(x[:, 0] @ params["matrix"])

    step = Step(models.from_jax(PARAMS, loss_of(predict), BATCH, predict=predict), BATCH)
    expected = jax.grad(loss_of(predict))(PARAMS, BATCH)
    assert_same(_nest.flatten(step.result()["gradients"]), expected)
    with pytest.raises(ValueError, match="a gradient of its own"):
        step.gradients(lambda result: result[field].sum())
