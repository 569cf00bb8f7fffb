"""What a Keras model gives an algorithm that has a loss of its own."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from hansa.learning import models
from tests.python.steps import Step

X = np.sin(np.arange(24, dtype=np.float32)).reshape(4, 2, 3)
BATCH = X, np.array([0, 1, 1, 0], np.int32)
SPEC = tf.TensorSpec([None, 2, 3]), tf.TensorSpec([None], tf.int32)


def layers_of(library):
    layers = library.layers
    return [
        layers.SimpleRNN(4, name="memory"),
        layers.Dense(3, "tanh", name="hidden"),
        layers.Dense(2, "softmax", name="head"),
    ]


def sequential(library, layers):
    return library.Sequential([library.Input((2, 3)), *layers])


def functional(library, layers):
    x = library.Input((2, 3))
    return library.Model(x, layers[2](layers[1](layers[0](x))))


def subclassed(library, layers):
    class Net(library.Model):
        def __init__(self):
            super().__init__()
            self.parts = layers

        def call(self, x):
            for part in self.parts:
                x = part(x)
            return x

    network = Net()
    network(X)
    return network


@pytest.mark.parametrize("library", [keras, tf_keras])
@pytest.mark.parametrize("make", [sequential, functional, subclassed])
def test_outputs_taps_and_their_gradients_are_kerass(library, make):
    layers = layers_of(library)
    network = make(library, layers)
    loss = library.losses.SparseCategoricalCrossentropy()
    step = Step(lambda: models.from_keras_model(network, loss, SPEC), BATCH)
    result = step.result()
    with tf.GradientTape() as tape:
        hidden = layers[1](layers[0](tf.constant(X)))
        outputs = layers[2](hidden)
        own = tf.reduce_sum(hidden**2) + tf.reduce_sum(outputs**2)
    assert list(result["taps"]) == ["memory", "hidden", "head"]
    np.testing.assert_allclose(result["taps"]["hidden"], hidden, atol=1e-5)
    np.testing.assert_allclose(result["outputs"], outputs, atol=1e-5)
    ours = step.gradients(lambda x: (x["taps"]["hidden"] ** 2).sum() + (x["outputs"] ** 2).sum())
    for found, expected in zip(ours, tape.gradient(own, network.trainable_weights), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_layers_of_one_name_are_told_apart_by_those_around_them():
    blocks = [keras.Sequential([keras.layers.Dense(2, name="dense")], name=x) for x in "ab"]
    network = sequential(keras, [keras.layers.Flatten(name="flat"), *blocks])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    result = Step(models.functional_model_from_keras(network, loss, SPEC), BATCH, False).result()
    assert list(result["taps"]) == ["flat", "a/dense", "a", "b/dense", "b"]
    np.testing.assert_allclose(result["outputs"], network(X), atol=1e-5)
