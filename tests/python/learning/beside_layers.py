"""Runs an algorithm on a framework's network and on the same of built-in layers, and compares."""

import numpy as np

from hansa.learning import algorithms, layers, models, optimizers
from tests.python.learning.cohorts import run_cohorts
from tests.python.learning.rounds_by_hand import scaffold

ALGORITHMS = ["scaffold", "moon", "per_fed_avg", "fed_rep"]
COHORTS = [[0, 1], [2, 1], [0, 2]]
RANDOM = np.random.default_rng(0)

# A convolution with tanh, a flatten, a square dense layer with tanh, and the head.
SHAPES = {
    "conv2d.kernel": (3, 2, 2, 2),
    "conv2d.bias": (2,),
    "dense.kernel": (12, 12),
    "dense.bias": (12,),
    "dense_1.kernel": (12, 3),
    "dense_1.bias": (3,),
}
FIRST = {name: RANDOM.normal(0, 0.3, shape).astype(np.float32) for name, shape in SHAPES.items()}


def _batch(size):
    x = RANDOM.normal(size=(size, 4, 4, 2)).astype(np.float32)
    return x, RANDOM.integers(3, size=size, dtype=np.int32)


CLIENTS = [[_batch(size) for size in sizes] for sizes in ([4, 4, 3], [4, 3], [3])]


def _process(name, model):
    if name == "scaffold":
        return scaffold(lr=0.2).build(model, population=len(CLIENTS))
    keys = {"per_fed_avg": {"personal_learning_rate": 0.3}}.get(name)
    return algorithms.build_baseline(name, model, optimizers.build_sgdm(0.2), keys=keys)


def _trained(process, state=None):
    """The server's weights, and then any of the clients' own."""
    state, kept = run_cohorts(process, CLIENTS, COHORTS, state)
    own = process.get_client_weights(state, kept) if process.get_client_weights else []
    return [weights.trainable for weights in (process.get_model_weights(state), *own)]


def _from_layers(name):
    stack = [layers.conv2d(2, (3, 2), activation="tanh"), layers.flatten()]
    stack += [layers.dense(12, "tanh"), layers.dense(3)]
    batch = (np.float32, [None, 4, 4, 2]), (np.int32, [None])
    process = _process(name, models.sequential_model(stack, batch))
    state = process.initialize()
    first = models.ModelWeights(FIRST, process.get_model_weights(state).non_trainable)
    return _trained(process, process.set_model_weights(state, first))


def check(name, model, in_order):
    """`model` starts as `FIRST`, in whose order `in_order` lists its trainable tensors."""
    wanted, averaged = _from_layers(name), _from_layers("fed_avg")[0]
    for found, expected in zip(_trained(_process(name, model)), wanted, strict=True):
        for key, tensor in zip(FIRST, in_order(found), strict=True):
            np.testing.assert_allclose(tensor, expected[key], rtol=0, atol=2e-6, err_msg=key)
    assert max(np.abs(wanted[0][key] - averaged[key]).max() for key in FIRST) > 2e-3
