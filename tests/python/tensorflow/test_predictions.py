"""The probabilities of `hansa predict` for Keras's models, against the models' own outputs."""

import csv
import functools
import importlib

import numpy as np
import pytest
import tensorflow as tf

import hansa
from hansa.learning import models
from tests.python.run.commands import command

X = np.random.default_rng(0).normal(size=(12, 2)).astype(np.float32) * 4
CLASSES = np.arange(12) % 3
ONE_HOT = np.eye(3, dtype=np.float32)[CLASSES]


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return importlib.import_module(request.param)


def predict(network, loss, y):
    """The columns for the trained model, which `network` becomes."""
    spec = tf.nest.map_structure(lambda a: tf.TensorSpec([None, *a.shape[1:]], a.dtype), (X, y))
    model = functools.partial(models.from_keras_model, network, loss, spec)
    result = hansa.train({"rounds": 1}, model=model, data={"a": (X, y)}, out="out", verbose=False)
    result.assign_weights_to(network)
    np.savez("new.npz", x=X)
    text = command("predict", "out", "--data", "new.npz", "--probabilities")
    rows = csv.reader(text.splitlines())
    return {name: np.array(cells, float) for name, *cells in zip(*rows, strict=True)}


def chances(columns, stem=""):
    return np.stack([columns[f"probability{stem}_{at}"] for at in range(3)], 1)


def test_each_output_is_read_as_its_loss_reads_it(keras):
    x, losses = keras.Input((2,)), keras.losses
    heads = {
        "sparse": ("softmax", "sparse_categorical_crossentropy", CLASSES, tf.identity),
        "hot": ("softmax", "categorical_crossentropy", ONE_HOT, tf.identity),
        "hotter": (None, losses.CategoricalCrossentropy(from_logits=True), ONE_HOT, tf.nn.softmax),
        "tags": ("sigmoid", "binary_crossentropy", ONE_HOT, tf.identity),
        "logits": (None, losses.BinaryCrossentropy(from_logits=True), ONE_HOT, tf.sigmoid),
        "amounts": (None, "mse", ONE_HOT, None),
    }
    outputs = {name: keras.layers.Dense(3, head[0], name=name)(x) for name, head in heads.items()}
    network = keras.Model(x, outputs)
    loss, y = ({name: head[part] for name, head in heads.items()} for part in (1, 2))
    columns = predict(network, loss, y)
    for name, output in network(X).items():
        if expected := heads[name][3]:
            np.testing.assert_allclose(chances(columns, f"_{name}"), expected(output), atol=1e-5)
    assert [name for name in columns if "amounts" in name] == [
        f"prediction_amounts_{at}" for at in range(3)
    ]


@pytest.mark.parametrize(
    ("last", "loss"), [("sigmoid", "binary_crossentropy"), ("softmax", "categorical_crossentropy")]
)
def test_a_lone_output_of_probabilities_stays_as_it_is(keras, last, loss):
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, last)])
    np.testing.assert_allclose(chances(predict(network, loss, ONE_HOT)), network(X), atol=1e-5)


def test_a_bare_model_is_told_its_wrapper(keras):
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3)])
    with pytest.raises(TypeError, match=r"a function .*from_keras_model\(model, loss"):
        hansa.train({"rounds": 1}, model=network, data={"a": (X, CLASSES)})
