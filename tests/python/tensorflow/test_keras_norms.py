"""Keras's normalization layers, which are traced as one op each."""

import numpy as np
import pytest
import tensorflow as tf

import hansa
from hansa.learning import _nest, models
from tests.python.steps import Step

IMAGES = np.random.default_rng(0).normal(size=(4, 5, 5, 4)).astype("f")
LABELS = np.array([0, 1, 1, 0], np.int32)
SPEC = tf.TensorSpec([None, 5, 5, 4]), tf.TensorSpec([None], tf.int32)


def network(keras, *norms):
    keras.utils.set_random_seed(1)
    layers = keras.layers
    stack = [one for norm in norms for one in (layers.Conv2D(4, 1), norm, layers.ReLU(6))]
    return keras.Sequential([keras.Input((5, 5, 4)), *stack, layers.Flatten(), layers.Dense(2)])


def assert_all_close(found, expected):
    for mine, other in zip(_nest.flatten(found), expected, strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("axis", [-1, 1])
def test_a_step_is_that_of_keras(keras, axis):
    layers = keras.layers
    net = network(
        keras,
        layers.BatchNormalization(axis, momentum=0.5, center=False),
        layers.BatchNormalization(axis, trainable=False),
        layers.GroupNormalization(2 if axis == -1 else 1, axis, epsilon=0.1, scale=False),
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    step = Step(models.from_keras_model(net, loss, SPEC), (IMAGES, LABELS))
    result = step.result()
    with tf.GradientTape() as tape:
        expected = loss(LABELS, net(IMAGES, training=True))
    assert_all_close(result["gradients"], tape.gradient(expected, net.trainable_variables))
    assert_all_close(result["non_trainable"], [x.numpy() for x in net.non_trainable_weights])
    serialized = hansa.framework.serialize_computation(step._step).SerializeToString()
    assert (b"HansaGroupNormalizeGrad" in serialized) == (axis == -1)
    assert axis != -1 or b"FusedBatchNormGradV3" in serialized


def test_tensorflow_can_still_take_second_derivatives(keras):
    from hansa.learning._keras_norms import whole_norms

    net = network(keras, keras.layers.GroupNormalization(2), keras.layers.BatchNormalization())

    def penalty_gradients(x):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = net(x, training=True)
            penalty = tf.reduce_sum(tf.square(inner.gradient(y, x)))
        return outer.gradient(penalty, net.trainable_variables[0])

    with whole_norms():
        found = tf.function(penalty_gradients)(tf.constant(IMAGES))
    np.testing.assert_allclose(found, penalty_gradients(tf.constant(IMAGES)), rtol=2e-3, atol=1e-3)
