"""Runs on XLA beside the same runs on the native engine."""

import os

import numpy as np

import hansa
from hansa import _core
from hansa.learning import models

DEVICE = os.environ.get("HANSA_TEST_DEVICE", "/CPU:0")
# For a Python that has PyTorch or TensorFlow, but no plugin of its own.
PLUGIN = os.environ.get("HANSA_TEST_PLUGIN")
# Some have one batch, some several, most a short last one, and one has none.
SIZES = (19, 8, 0, 3, 26, 16, 10)


def counts():
    found = _core.xla_counts()
    return found | {"programs": found["compiled"] + found["loaded"]}


def since(before):
    return {name: count - before[name] for name, count in counts().items()}


def noise(*shape):
    return lambda random, count: random.normal(size=(count, *shape)).astype(np.float32)


def numbers(below, *shape):
    return lambda random, count: random.integers(below, size=(count, *shape), dtype=np.int32)


def population(x, y, sizes=SIZES):
    random = np.random.default_rng(0)
    data = {f"c{at}": (x(random, size), y(random, size)) for at, size in enumerate(sizes)}
    return {"data": data, "test": (x(random, 13), y(random, 13)), "verbose": False}


def sequential(stack, objects):
    spec = [(array.dtype, [None, *array.shape[1:]]) for array in objects["test"]]
    return models.sequential_model(stack, dict(zip("xy", spec, strict=True)))


def experiment(rounds=3, **train):
    optimizer = {"kind": "sgd", "learning_rate": 0.05, "momentum": 0.9}
    return {"rounds": rounds, "train": {"batch_size": 8, "client_optimizer": optimizer} | train}


def on_xla(run, *overrides, **objects):
    return hansa.train(run, *overrides, engine="xla", device=DEVICE, xla_plugin=PLUGIN, **objects)


def assert_alike(ours, native, tolerance=2e-5):
    assert list(ours.weights) == list(native.weights)
    for name, weight in native.weights.items():
        np.testing.assert_allclose(ours.weights[name], weight, tolerance, tolerance, err_msg=name)
    assert list(ours.metrics) == list(native.metrics)
    for name, column in native.metrics.items():
        if "seconds" not in name:
            np.testing.assert_allclose(ours.metrics[name], column, 1e-4, 1e-5, err_msg=name)


def compare(capfd, run, *overrides, group_size=4, tolerance=2e-5, **objects):
    """Fails too if anything had to leave the device."""
    native = hansa.train(run, *overrides, engine="native", out="native", **objects)
    before = counts()
    ours = on_xla(run, *overrides, out="xla", group_size=group_size, **objects)
    told = capfd.readouterr().err
    assert "XLA cannot" not in told, told
    assert since(before)["runs"] >= len(native.metrics["round"])
    assert_alike(ours, native, tolerance)
    return ours
