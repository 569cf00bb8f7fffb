"""An experiment's model in JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.peers.job import Job, Table

Tree = Any


def lstm(x: Tree, kernel: Tree, recurrent: Tree, bias: Tree) -> Tree:
    def step(state: Tree, projected: Tree) -> Tree:
        hidden, cell = state
        i, f, g, o = jnp.split(projected + hidden @ recurrent, 4, axis=-1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros((len(x), len(recurrent)))
    return lax.scan(step, (zeros, zeros), (x @ kernel + bias).swapaxes(0, 1))[1].swapaxes(0, 1)


def max_pool(layer: Table, x: Tree) -> Tree:
    size, (n, h, w, c) = layer["pool_size"], x.shape
    if "strides" not in layer:
        # Its gradient is much faster on a CPU than that of `reduce_window`.
        return x.reshape(n, h // size, size, w // size, size, c).max(axis=(2, 4))
    window, strides = (1, size, size, 1), (1, layer["strides"], layer["strides"], 1)
    return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, layer["padding"].upper())


def forward(layers: list[Table], take: Callable[[], Tree], x: Tree, key: Tree) -> Tree:
    for index, layer in enumerate(layers):
        match layer["kind"]:
            case "flatten":
                x = x.reshape(len(x), -1)
            case "dense":
                x = x @ take() + take()
            case "conv2d":
                padding, strides = (
                    layer.get("padding", "valid").upper(),
                    [layer.get("strides", 1)] * 2,
                )
                layouts = ("NHWC", "HWIO", "NHWC")
                x = lax.conv_general_dilated(x, take(), strides, padding, None, None, layouts)
                x = x + take() if layer.get("use_bias", True) else x
            case "max_pool2d":
                x = max_pool(layer, x)
            case "global_average_pool2d":
                x = x.mean(axis=(1, 2))
            case "group_norm":
                groups = x.reshape(*x.shape[:3], layer["groups"], -1)
                x = jax.nn.standardize(groups, (1, 2, 4), epsilon=0.001).reshape(x.shape)
                x = x * take() + take()
            case "residual":
                main = forward(layer["layers"], take, x, key)
                x = main + forward(layer.get("shortcut", []), take, x, key)
            case "dropout" if key is not None:
                kept = 1 - layer["rate"]
                x = x * jax.random.bernoulli(jax.random.fold_in(key, index), kept, x.shape) / kept
            case "embedding":
                x = take()[x]
            case "lstm":
                x = lstm(x, take(), take(), take())
        if "activation" in layer:
            x = jax.nn.relu(x)
    return x


def loss(job: Job, weights: Tree, x: Tree, y: Tree, key: Tree = None) -> Tree:
    logits = forward(job.layers, partial(next, iter(weights)), x, key)
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[..., None], axis=-1).mean()
