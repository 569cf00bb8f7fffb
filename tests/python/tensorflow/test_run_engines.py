"""The command line, with a model file that has an op which only TensorFlow has."""

import os
import pathlib
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from hansa.learning import models

HANSA = pathlib.Path(__file__).parents[3] / "build" / "bin" / "hansa"
NOTICE = "TensorFlow runs the graphs with these ops, which the native engine lacks: Dawsn"
X = np.random.default_rng(0).random((12, 3), np.float32)
Y = np.arange(12) % 2


def hansa(*arguments):
    path = f"{pathlib.Path(sys.executable).parent}:{os.environ['PATH']}"
    return subprocess.run(
        [HANSA, *arguments],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.fixture
def network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=X, y=Y, client=np.zeros(12, int))
    pathlib.Path("net.toml").write_text(
        'rounds = 2\ndata = { format = "npz", path = "data.npz", test_fraction = 0 }\n'
        'model.path = "model.hansa"\n'
        'train = { batch_size = "full", client_optimizer = { learning_rate = 0.5 } }\n'
    )
    stack = [keras.layers.Lambda(tf.math.special.dawsn), keras.layers.Dense(2, "softmax")]
    network = keras.Sequential([keras.Input((3,)), *stack])
    loss = keras.losses.SparseCategoricalCrossentropy()
    spec = (tf.TensorSpec([None, 3]), tf.TensorSpec([None], tf.int64))
    models.save_model_file(models.from_keras_model(network, loss, spec), "model.hansa")
    network.compile(keras.optimizers.SGD(0.5), loss)
    return network


def test_each_command_says_once_what_goes_to_tensorflow(network):
    network.fit(X, Y, batch_size=12, epochs=2, verbose=0)
    trained = hansa("train", "net.toml", "--out", "out")
    measured = hansa("evaluate", "out", "--data", "data.npz")
    predicted = hansa("predict", "out", "--data", "data.npz", "--probabilities")
    for outcome in (trained, measured, predicted, hansa("sweep", "net.toml", "--seeds", "1,2")):
        assert outcome.returncode == 0, outcome.stderr
        assert outcome.stderr.count(NOTICE) == 1
    assert float(measured.stdout.split()[1]) == pytest.approx(
        network.evaluate(X, Y, verbose=0), 1e-4
    )
    rows = np.loadtxt(predicted.stdout.splitlines()[1:], delimiter=",", usecols=(-2, -1))
    np.testing.assert_allclose(rows, network(X), atol=1e-4)

    forced = hansa("train", "net.toml", "--engine", "tensorflow", "--device", "/CPU:0")
    assert (forced.returncode, forced.stderr.count(NOTICE)) == (0, 0), forced.stderr
    refused = hansa("train", "net.toml", "--engine", "native")
    assert refused.returncode == 1
    assert "Dawsn" in refused.stderr
