"""Hansa's own gradients through a Keras model's step, against TensorFlow's tapes."""

import numpy as np
import pytest
import tensorflow as tf

import hansa
from hansa.learning import _nest, models
from tests.python.steps import Step

RANDOM = np.random.default_rng(0)
LABELS = np.array([0, 1, 1, 0], np.int32)
IMAGES = RANDOM.normal(size=(4, 5, 5, 2)).astype("f")
WORDS = np.array([[1, 2, 3], [4, 1, 0], [2, 0, 0], [3, 3, 4]], np.int32)

NETWORKS = {
    "dense": (IMAGES, lambda k: [k.Flatten(), k.Dense(3, "elu"), k.LayerNormalization()]),
    "conv": (
        IMAGES,
        lambda k: [
            k.Conv2D(3, 2, use_bias=False),
            k.BatchNormalization(),
            k.Activation("tanh"),
            k.MaxPooling2D(strides=1, padding="same"),
            k.Flatten(),
        ],
    ),
    "group_norm": (IMAGES, lambda k: [k.Conv2D(4, 2), k.GroupNormalization(2), k.Flatten()]),
    "lstm": (WORDS, lambda k: [k.Embedding(5, 2), k.LSTM(3)]),
    "gru": (WORDS, lambda k: [k.Embedding(5, 2), k.GRU(3)]),
    "masked_gru": (WORDS, lambda k: [k.Embedding(5, 2, mask_zero=True), k.GRU(3)]),
}


def network(keras, x, layers):
    keras.utils.set_random_seed(1)
    return keras.Sequential(
        [keras.Input(x.shape[1:], dtype=x.dtype), *layers, keras.layers.Dense(2)]
    )


def cross_entropy(keras):
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def step_of(keras, net, x):
    spec = tf.TensorSpec([None, *x.shape[1:]], x.dtype), tf.TensorSpec([None], tf.int32)
    return Step(models.from_keras_model(net, cross_entropy(keras), spec), (x, LABELS))


def squared_norm(result):
    return sum((x * x).sum() for x in _nest.flatten(result["gradients"]))


def assert_same(found, expected):
    assert all(np.abs(x).max() > 0 for x in expected)
    for mine, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(mine, other, rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("name", NETWORKS)
def test_first_and_second_derivatives(keras, name):
    x, layers = NETWORKS[name]
    net = network(keras, x, layers(keras.layers))
    step = step_of(keras, net, x)
    own = _nest.flatten(step.result()["gradients"])
    assert_same(step.gradients(lambda result: result["loss"]), own)

    weights = net.trainable_variables
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            loss = cross_entropy(keras)(LABELS, net(x, training=True))
        norm = sum(tf.reduce_sum(tf.square(one)) for one in inner.gradient(loss, weights))
    expected = list(map(tf.convert_to_tensor, outer.gradient(norm, weights)))
    assert_same(step.gradients(squared_norm), expected)


def test_dropout_is_the_same_in_both_passes(keras):
    layers = keras.layers
    recurrent = layers.SimpleRNN(8, dropout=0.3, recurrent_dropout=0.3)
    net = network(keras, WORDS, [layers.Embedding(5, 4), recurrent, layers.Dropout(0.3)])
    found, own = step_of(keras, net, WORDS).gradients(lambda result: result["loss"], with_own=True)
    assert_same(found, own)


def test_a_custom_gradient_is_refused(keras):
    @tf.custom_gradient
    def rounded(x):
        return tf.round(x), lambda grad: grad

    layers = keras.layers
    net = network(keras, IMAGES, [layers.Flatten(), layers.Dense(2), layers.Lambda(rounded)])
    step = step_of(keras, net, IMAGES)
    with pytest.raises(ValueError, match="a gradient of its own"):
        step.gradients(lambda result: result["loss"])


def test_the_gradients_that_a_train_step_applies_are_not_taken_for_constants(keras):
    class Own(keras.Sequential):
        def train_step(self, batch):
            with tf.GradientTape() as tape:
                loss = cross_entropy(keras)(batch[1], self(batch[0], training=True))
            weights = self.trainable_variables
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
            return {"loss": loss}

    net = Own([keras.Input(IMAGES.shape[1:]), keras.layers.Flatten(), keras.layers.Dense(2)])
    with pytest.raises(ValueError, match="a gradient of its own"):
        step_of(keras, net, IMAGES).gradients(squared_norm)


@pytest.mark.parametrize("name", ["conv", "masked_gru"])
def test_tensorflow_runs_the_second_derivative_too(name):
    x, layers = NETWORKS[name]
    step = step_of(tf.keras, network(tf.keras, x, layers(tf.keras.layers)), x)
    native = step.gradients(squared_norm)
    context = hansa.backends.native.ExecutionContext(engine="tensorflow")
    with hansa.framework.get_context_stack().install(context):
        assert_same(step.gradients(squared_norm), native)


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
@pytest.mark.parametrize("in_function", [False, True])
def test_the_second_derivative_of_pooling_keeps_its_input(engine, in_function):
    window = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 1, 1], "padding": "SAME"}

    def pick(x, grad):
        pooled = tf.raw_ops.MaxPool(input=x, **window)
        return tf.raw_ops.MaxPoolGradGrad(orig_input=x, orig_output=pooled, grad=grad * 2, **window)

    images = hansa.TensorType(np.float32, [1, 1, 3, 1])

    @hansa.tensorflow.computation(images, images)
    def picked(x, grad):
        return (tf.function(pick) if in_function else pick)(x, grad)

    context = hansa.backends.native.ExecutionContext(engine=engine)
    with hansa.framework.get_context_stack().install(context):
        found = picked(*np.float32([[1, 2, 3], [np.nan, 5, 7]]).reshape(2, 1, 1, 3, 1))
    assert found.ravel().tolist() == [10, 14, 14]
