"""An experiment's model in JAX."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.peers.job import Job, Table

Tree = Any
EPSILON = 0.001


def lstm(x: Tree, kernel: Tree, recurrent: Tree, bias: Tree) -> Tree:
    def step(state: Tree, projected: Tree) -> Tree:
        hidden, cell = state
        i, f, g, o = jnp.split(projected + hidden @ recurrent, 4, axis=-1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros((len(x), len(recurrent)))
    return lax.scan(step, (zeros, zeros), (x @ kernel + bias).swapaxes(0, 1))[1].swapaxes(0, 1)


def gru(x: Tree, kernel: Tree, recurrent: Tree, bias: Tree) -> Tree:
    def step(hidden: Tree, projected: Tree) -> Tree:
        z, r, new = jnp.split(projected, 3, axis=-1)
        own_z, own_r, own_new = jnp.split(hidden @ recurrent + bias[1], 3, axis=-1)
        new = jnp.tanh(new + jax.nn.sigmoid(r + own_r) * own_new)
        hidden = new + jax.nn.sigmoid(z + own_z) * (hidden - new)
        return hidden, hidden

    zeros = jnp.zeros((len(x), len(recurrent)))
    return lax.scan(step, zeros, (x @ kernel + bias[0]).swapaxes(0, 1))[1].swapaxes(0, 1)


def conv(layer: Table, x: Tree, kernel: Tree) -> Tree:
    strides, padding = [layer.get("strides", 1)] * 2, layer.get("padding", "valid").upper()
    groups = x.shape[-1] if layer["kind"] == "depthwise_conv2d" else 1
    kernel = kernel.reshape(*kernel.shape[:2], x.shape[-1] // groups, -1)
    layouts = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, strides, padding, None, None, layouts, groups)


def max_pool(layer: Table, x: Tree) -> Tree:
    size, (n, h, w, c) = layer["pool_size"], x.shape
    if "strides" not in layer:
        # Its gradient is much faster on a CPU than that of `reduce_window`.
        return x.reshape(n, h // size, size, w // size, size, c).max(axis=(2, 4))
    window, strides = (1, size, size, 1), (1, layer["strides"], layer["strides"], 1)
    return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, layer["padding"].upper())


class Pass:
    """One forward pass, which trains if it has a key."""

    def __init__(self, weights: list[Tree], key: Tree) -> None:
        self._weights, self._key, self._taken = weights, key, 0
        # The batch norms' new ones, by their places among the weights.
        self.statistics: dict[int, Tree] = {}

    def take(self) -> Tree:
        self._taken += 1
        return self._weights[self._taken - 1]

    def batch_norm(self, layer: Table, x: Tree) -> Tree:
        scale, offset, *moments = (self.take() for _ in range(4))
        if self._key is not None:
            moving, moments = moments, [x.mean(axis=(0, 1, 2)), x.var(axis=(0, 1, 2))]
            for place, old, new in zip((-2, -1), moving, moments, strict=True):
                self.statistics[self._taken + place] = new + layer["momentum"] * (old - new)
        return (x - moments[0]) * (scale * lax.rsqrt(moments[1] + EPSILON)) + offset

    def layer(self, layer: Table, x: Tree) -> Tree:
        take = self.take
        match layer["kind"]:
            case "flatten":
                return x.reshape(len(x), -1)
            case "dense":
                return x @ take() + take()
            case "conv2d" | "depthwise_conv2d":
                x = conv(layer, x, take())
                return x + take() if layer.get("use_bias", True) else x
            case "max_pool2d":
                return max_pool(layer, x)
            case "global_average_pool2d":
                return x.mean(axis=(1, 2))
            case "batch_norm":
                return self.batch_norm(layer, x)
            case "group_norm":
                groups = x.reshape(*x.shape[:3], layer["groups"], -1)
                x = jax.nn.standardize(groups, (1, 2, 4), epsilon=EPSILON).reshape(x.shape)
                return x * take() + take()
            case "residual":
                return self.layers(layer["layers"], x) + self.layers(layer.get("shortcut", []), x)
            case "dropout" if self._key is not None:
                kept, key = 1 - layer["rate"], jax.random.fold_in(self._key, self._taken)
                return x * jax.random.bernoulli(key, kept, x.shape) / kept
            case "dropout" | "activation":
                return x
            case "embedding":
                return take()[x]
            case "lstm" | "gru":
                return (lstm if layer["kind"] == "lstm" else gru)(x, take(), take(), take())
        raise ValueError(f"this peer has no layer like {layer}")

    def layers(self, layers: list[Table], x: Tree) -> Tree:
        for layer in layers:
            x = self.layer(layer, x)
            x = jax.nn.relu(x) if "activation" in layer else x
        return x


def loss(job: Job, weights: Tree, x: Tree, y: Tree, key: Tree = None) -> tuple[Tree, Tree]:
    """Also gives the new statistics."""
    forward = Pass(weights, key)
    scores = jax.nn.log_softmax(forward.layers(job.layers, x))
    picked = scores * jax.nn.one_hot(y, scores.shape[-1])
    return -picked.sum() / y.size, forward.statistics
