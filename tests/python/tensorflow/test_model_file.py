"""Keras's models, saved to a file and trained by an experiment, against Keras's own steps."""

import importlib

import numpy as np
import pytest
import tensorflow as tf

import hansa
from hansa.learning import models

SPEC = {"y": tf.TensorSpec([None], tf.int64), "x": tf.TensorSpec([None, 3])}
X = np.random.default_rng(0).random((12, 3), np.float32)
Y = np.arange(12) % 2


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=X, y=Y, client=np.zeros(12, int))
    return importlib.import_module(request.param)


def train(**settings):
    experiment = {
        "rounds": 3,
        "data": {"format": "npz", "path": "data.npz"},
        "model": {"path": "model.hansa"},
        "train": {"batch_size": "full", "client_optimizer": {"learning_rate": 0.5}, **settings},
    }
    return hansa.train(experiment, verbose=False)


@pytest.mark.parametrize("is_functional", [False, True])
def test_rounds_of_one_client_are_kerass_steps(keras, is_functional):
    middle = [] if is_functional else [keras.layers.BatchNormalization()]
    stack = [keras.layers.Dense(4, "tanh"), *middle, keras.layers.Dense(2, "softmax")]
    network = keras.Sequential([keras.Input((3,)), *stack])
    loss = keras.losses.SparseCategoricalCrossentropy()
    if is_functional:
        model = models.functional_model_from_keras(network, loss, SPEC)
    else:
        accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
        model = models.from_keras_model(network, loss, SPEC, metrics=[accuracy])
    models.save_model_file(model, "model.hansa")
    result = train()

    network.compile(keras.optimizers.SGD(0.5), loss)
    history = network.fit(X, Y, batch_size=12, epochs=3, verbose=0).history
    np.testing.assert_allclose(result.metrics["train_loss"], history["loss"], rtol=1e-4)
    assert ("train_accuracy" in result.metrics) != is_functional
    names = hansa.learning.models._lowered.lower_model(model).native.weight_names
    weights = [*network.trainable_weights, *network.non_trainable_weights]
    for name, weight in zip(names, weights, strict=True):
        np.testing.assert_allclose(result.weights[name], weight.numpy(), atol=1e-5)


def test_a_layer_is_frozen_by_its_name(keras):
    stack = [keras.layers.Dropout(0.5), keras.layers.Dense(4, name="body"), keras.layers.Dense(2)]
    network = keras.Sequential([keras.Input((3,)), *stack])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    models.save_model_file(lambda: models.from_keras_model(network, loss, SPEC), "model.hansa")
    weights = train(frozen=["*body/*"]).weights
    (body,) = (weights[name] for name in weights if name.endswith("body/kernel"))
    (head,) = (weight for weight in weights.values() if weight.shape == (4, 2))
    np.testing.assert_array_equal(body, stack[1].kernel.numpy())
    assert not np.array_equal(head, stack[2].kernel.numpy())


def test_a_model_of_two_inputs_takes_kerass_steps(keras):
    inputs = [keras.Input((3,)), keras.Input((3,))]
    network = keras.Model(inputs, keras.layers.Dense(2)(keras.layers.Add()(inputs)))
    spec = ((SPEC["x"], SPEC["x"]), SPEC["y"])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    models.save_model_file(models.from_keras_model(network, loss, spec), "model.hansa")
    np.savez("data.npz", x0=X, x1=X**2, y=Y, client=np.zeros(12, int))
    result = train()

    network.compile(keras.optimizers.SGD(0.5), loss)
    history = network.fit([X, X**2], Y, batch_size=12, epochs=3, verbose=0).history
    np.testing.assert_allclose(result.metrics["train_loss"], history["loss"], rtol=1e-4)


def test_a_file_has_the_ignored_class_and_holds_an_unused_weight_still(keras):
    class Spare(keras.layers.Layer):
        def build(self, _):
            self.spare = self.add_weight(name="spare", shape=[2], initializer="ones")

        def call(self, x):
            return x

    head = keras.layers.Dense(2, bias_initializer=keras.initializers.Constant([0, 99]))
    network = keras.Sequential([keras.Input((3,)), Spare(), head])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
    models.save_model_file(models.from_keras_model(network, loss, SPEC), "model.hansa")
    np.savez("data.npz", x_train=X, y_train=Y, x_test=X, y_test=Y)
    experiment = {
        "rounds": 1,
        "data": {"format": "npz", "path": "data.npz", "partition": {"kind": "iid", "clients": 2}},
        "model": {"path": "model.hansa"},
        "train": {"client_optimizer": {"kind": "adamw", "weight_decay": 0.5}},
        "evaluate": {"metrics": ["precision"]},
    }
    result = hansa.train(experiment, verbose=False)
    # Every prediction is 1, as is every label that counts.
    assert result.metrics["test_precision"][0] == 1
    assert [list(x) for name, x in result.weights.items() if name.endswith("spare")] == [[1, 1]]
