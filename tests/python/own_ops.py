"""Hansa's ops that other engines run as formulas, in one function."""

import numpy as np

import hansa
from hansa.arrays._array import apply

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 5, 4, 6)).astype("f")
ANGLES = RANDOM.normal(size=(1, 5, 6)).astype("f")
MASK = (np.arange(5) < np.array([[3], [5]])).reshape(2, 1, 1, 5)


def loss(x):
    turned = apply("HansaRotate", x, np.cos(ANGLES), np.sin(ANGLES))
    shared = turned[:, :, :2], x[:, :, 2:]
    mixed = apply("HansaAttention", x, *shared, MASK, np.int64([1, 2]), causal=True, rate=0.2)
    rows = apply("HansaNormalize", mixed.reshape(-1, 6), x[0, 0, 0], x[0, 0, 1])
    grouped = apply("HansaGroupNormalize", x, x[0, 0, 2], x[0, 0, 3], groups=2)
    rows += grouped.reshape(-1, 6)
    gated = apply("HansaSilu", rows) * apply("HansaGelu", rows) + apply("HansaGeluTanh", rows)
    # Rounding must not magnify the engines' last bits, so it is of values that they share.
    square = apply("MatMul", x[0, 0], x[1, 1], transpose_b=True, _precision="bfloat16")
    return gated.sum() + square.sum()


def assert_as_on_the_native_engine(context):
    gradient = hansa.grad(loss)
    native = gradient(X)
    with hansa.framework.get_context_stack().install(context):
        np.testing.assert_allclose(gradient(X), native, rtol=1e-4, atol=1e-4)
