"""Algorithms give on a Keras model what they give on the built-in layers."""

import keras
import pytest
import tensorflow as tf

from hansa.learning import models
from tests.python.learning.beside_layers import ALGORITHMS, FIRST, check


def model_fn():
    stack = [keras.layers.Conv2D(2, (3, 2), activation="tanh"), keras.layers.Flatten()]
    stack += [keras.layers.Dense(12, "tanh"), keras.layers.Dense(3)]
    network = keras.Sequential([keras.Input((4, 4, 2)), *stack])
    network.set_weights(list(FIRST.values()))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    spec = tf.TensorSpec([None, 4, 4, 2]), tf.TensorSpec([None], tf.int32)
    return models.from_keras_model(network, loss, spec)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_three_rounds(name):
    check(name, model_fn, list)
