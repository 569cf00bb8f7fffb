"""What a model from JAX gives an algorithm that has a loss of its own."""

import jax
import jax.numpy as jnp
import numpy as np

from hansa import _core
from hansa.learning import algorithms, models, optimizers
from tests.python.steps import Step

RANDOM = np.random.default_rng(0)
PARAMS = {
    "filter": RANDOM.normal(size=(2, 2, 2, 2)).astype("f"),
    "head": RANDOM.normal(size=(8, 3)).astype("f"),
}
BATCH = RANDOM.normal(size=(5, 2, 3, 3)).astype("f"), np.zeros((5, 3), "f")


def inner(params, x, key, training):
    images = jax.lax.conv(x, params["filter"], (1, 1), "VALID")
    flat = jnp.tanh(images).reshape(x.shape[0], -1)
    if training:
        flat = flat * jax.random.bernoulli(key, 0.5, flat.shape)
    return {"images": images, "flat": flat}


def predict(params, x, key, training):
    return inner(params, x, key, training)["flat"] @ params["head"]


def loss(params, batch, key, training):
    return ((predict(params, batch[0], key, training) - batch[1]) ** 2).mean()


def test_outputs_and_taps_are_those_of_the_steps_own_loss():
    model = models.from_jax(PARAMS, loss, BATCH, predict=predict, taps=inner)
    result = Step(model, BATCH).result()
    assert list(result["taps"]) == ["images", "flat"]
    assert (result["taps"]["flat"] == 0).any()
    np.testing.assert_allclose((result["outputs"] ** 2).mean(), result["loss"], rtol=1e-5)

    def own(params):
        taps = inner(params, BATCH[0], None, False)
        return (taps["images"] ** 2).sum() + (taps["flat"] @ params["head"]).sum()

    step = Step(model, BATCH, False)
    ours = step.gradients(lambda x: (x["taps"]["images"] ** 2).sum() + x["outputs"].sum())
    for found, expected in zip(ours, jax.grad(own)(PARAMS).values(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_filter_that_the_kernels_read_in_another_order_trains_in_jaxs():
    def steady(params, batch):
        return loss(params, batch, None, False)

    model = models.from_jax(PARAMS, steady, BATCH)
    layouts = _core.learning.layouts_read_by(model._native.step(True))
    assert [layout.order for layout in layouts] == [[2, 3, 1, 0], []]
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.01))
    state, expected = process.next(process.initialize(), [[BATCH, BATCH]]).state, PARAMS
    for _ in range(2):
        gradients = jax.grad(steady)(expected, BATCH)
        expected = jax.tree.map(lambda w, g: w - 0.01 * g, expected, gradients)
    for name, weight in process.get_model_weights(state).trainable.items():
        np.testing.assert_allclose(weight, expected[name], atol=1e-5)
