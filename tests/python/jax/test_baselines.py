"""Algorithms give on a JAX model what they give on the built-in layers."""

import jax
import jax.numpy as jnp
import pytest

from hansa.learning import algorithms, models
from tests.python.learning.beside_layers import ALGORITHMS, CLIENTS, FIRST, check


def taps(params, x):
    conv, dense, head = (params[name] for name in ("conv2d", "dense", "dense_1"))
    x = jax.lax.conv_general_dilated(
        x, conv["kernel"], (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    z = jnp.tanh(jnp.tanh(x + conv["bias"]).reshape(-1, 12) @ dense["kernel"] + dense["bias"])
    return {"dense": z, "dense_1": z @ head["kernel"] + head["bias"]}


def loss(params, batch):
    x, y = batch
    return -jnp.take_along_axis(
        jax.nn.log_softmax(taps(params, x)["dense_1"]), y[:, None], 1
    ).mean()


def converted(**options):
    params = {}
    for name, tensor in FIRST.items():
        layer, kind = name.split(".")
        params.setdefault(layer, {})[kind] = tensor
    return models.from_jax(params, loss, CLIENTS[0][0], **options)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_three_rounds(name):
    check(name, converted(taps=taps), lambda tensors: [tensors[key] for key in FIRST])


def test_without_taps_the_head_must_be_named():
    model = converted()
    with pytest.raises(ValueError, match="does not tell which layer runs last; name the head"):
        algorithms.build_baseline("fed_rep", model)
    process = algorithms.build_baseline("fed_rep", model, keys={"head": "dense_1"})
    assert [x.shape for x in process.initial_client_state()["head"]] == [(3,), (12, 3)]
