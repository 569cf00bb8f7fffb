"""An algorithm with `eager=True` on a Keras model."""

import keras
import tensorflow as tf

from hansa.learning import models
from tests.python.learning.rounds_by_hand import CLIENTS, assert_eager_is_traced


def model_fn():
    keras.utils.set_random_seed(0)
    stack = [
        keras.layers.Dense(4, "tanh", kernel_constraint=keras.constraints.MaxNorm(0.5)),
        keras.layers.BatchNormalization(momentum=0.5),
        keras.layers.SpectralNormalization(keras.layers.Dense(2)),
    ]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    spec = {"x": tf.TensorSpec([None, 3]), "y": tf.TensorSpec([None], tf.int32)}
    return models.from_keras_model(keras.Sequential([keras.Input((3,)), *stack]), loss, spec)


def test_both_forms_agree_with_constraints_statistics_and_weights_that_a_pass_changes():
    assert_eager_is_traced(model_fn, CLIENTS)
