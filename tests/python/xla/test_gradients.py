"""Gradients of gradients, and through loops, on the device."""

import numpy as np

import hansa
from hansa import _core, arrays
from hansa.arrays._array import Array, current_graph
from tests.python.own_ops import assert_as_on_the_native_engine
from tests.python.xla.beside_native import DEVICE, counts, since

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(2, 5, 5, 2)).astype("f")
FILTER = RANDOM.normal(size=(2, 2, 2, 2)).astype("f")


def loss(weights):
    def step(symbols):
        done, images, held = map(Array, symbols)
        images = np.tanh(arrays.conv2d(images, held, padding="same"))
        return [x._symbol for x in (done + 1, images, held)]

    first = [arrays.asarray(x)._symbol for x in (np.int32(0), IMAGES, weights)]
    last = _core.local.loop(current_graph(), first, lambda now: [(Array(now[0]) < 2)._symbol], step)
    return (arrays.max_pool(Array(last[1]), 3, 2, padding="same") ** 2).sum()


def test_the_second_derivative_of_a_loop_of_convolutions_and_a_pooling(capfd):
    second = hansa.grad(lambda weights: (hansa.grad(loss)(weights) ** 2).sum())
    native, before = second(FILTER), counts()
    context = hansa.backends.native.ExecutionContext(engine="xla", device=DEVICE)
    with hansa.framework.get_context_stack().install(context):
        np.testing.assert_allclose(second(FILTER), native, rtol=1e-3)
    assert "XLA cannot" not in capfd.readouterr().err
    assert since(before)["runs"] == 1


def test_the_ops_that_have_formulas(capfd):
    before = counts()
    context = hansa.backends.native.ExecutionContext(engine="xla", device=DEVICE)
    assert_as_on_the_native_engine(context)
    assert "XLA cannot" not in capfd.readouterr().err
    assert since(before)["runs"] == 1
