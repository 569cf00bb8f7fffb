"""The processes of Keras's models go on from states of format version 1."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from hansa.learning import algorithms, models, optimizers
from tests.python.saved_states import CLIENTS, resume, this_round_and_all

SPEC = {"x": tf.TensorSpec([None, 3]), "y": tf.TensorSpec([None], tf.int64)}
PAIRS = [[{"x": batch["x"], "y": (batch["x"][:, :1],) * 2}] for (batch,) in CLIENTS]


class WithSpare(tf_keras.layers.Layer):
    def build(self, _):
        self.spare = self.add_weight("spare", [2], initializer="ones")

    def call(self, x):
        return x


class Measuring(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.size = keras.metrics.Mean(name="size")

    def call(self, x):
        self.size.update_state(tf.abs(x))
        return x


def classifier(library, first):
    network = library.Sequential([library.Input((3,)), first, library.layers.Dense(2)])
    loss = library.losses.SparseCategoricalCrossentropy(from_logits=True)
    return models.from_keras_model(network, loss, SPEC)


def keras_adamw():
    return algorithms.build_weighted_fed_avg(
        lambda: classifier(tf_keras, WithSpare()),
        optimizers.build_sgdm(0.1),
        lambda: tf_keras.optimizers.AdamW(0.1, weight_decay=0.5),
    )


def with_server(optimizer, library=keras):
    return algorithms.build_weighted_fed_avg(
        lambda: classifier(library, library.layers.ReLU()), optimizers.build_sgdm(0.1), optimizer
    )


def keras_momentum():
    return with_server(lambda: keras.optimizers.SGD(0.5, momentum=0.9))


def keras_layer_metric():
    return algorithms.build_fed_eval(lambda: classifier(keras, Measuring()))


def keras_ignored_class():
    def model():
        network = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
        return models.from_keras_model(network, loss, SPEC)

    return algorithms.build_fed_eval(model)


def keras_two_outputs():
    def model():
        x = tf_keras.Input((3,))
        network = tf_keras.Model(x, [tf_keras.layers.Dense(1, name=name)(x) for name in "ab"])
        spec = {**SPEC, "y": (tf.TensorSpec([None, 1]),) * 2}
        losses = [tf_keras.losses.MeanSquaredError()] * 2
        error = tf_keras.metrics.MeanAbsoluteError("error")
        return models.from_keras_model(network, losses, spec, metrics=[error])

    return algorithms.build_fed_eval(model)


def test_an_optimizers_variables_are_put_in_order_where_their_types_tell():
    state, output = resume(keras_momentum)
    steps, rate, kernel, bias = state.finalizer["keras_variables"]
    assert (steps, rate, kernel.shape, bias.shape) == (1, 0.5, (3, 2), (2,))
    assert kernel.any()
    assert output.state.finalizer["keras_variables"][0] == 2


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_an_optimizers_variables_have_its_own_order(library):
    process = with_server(library.optimizers.Adam, library)
    state = process.next(process.initialize(), CLIENTS[:1]).state
    first, second = (one for one in state.finalizer["keras_variables"] if one.shape == (3, 2))
    np.testing.assert_allclose(second, first**2 / 10, rtol=1e-3)
    shapes = [one.shape for one in state.finalizer["keras_variables"] if one.shape]
    assert shapes == [(3, 2), (3, 2), (2,), (2,)]


def test_an_optimizer_whose_order_is_lost_starts_anew_and_moves_no_unused_weight():
    with pytest.warns(UserWarning, match="optimizer at finalizer starts anew"):
        state, output = resume(keras_adamw)
    np.testing.assert_equal(state.finalizer, keras_adamw().initialize().finalizer)
    np.testing.assert_allclose(state.global_model_weights.trainable[0], 0.95)
    before, after = (one.global_model_weights.trainable for one in (state, output.state))
    assert list(map(np.array_equal, before, after)) == [True, False, False]


@pytest.mark.parametrize(
    ("make", "clients", "names"),
    [
        (keras_layer_metric, CLIENTS, ["size"]),
        (keras_ignored_class, CLIENTS, ["loss"]),
        (keras_two_outputs, PAIRS, ["a_error", "b_error"]),
    ],
)
def test_metrics_that_had_no_totals_start_anew_and_the_others_go_on(make, clients, names):
    with pytest.warns(UserWarning, match=f": {', '.join(names)} in total_rounds_metrics"):
        _, output = resume(make, clients[:1])
    now, overall = this_round_and_all(output)
    assert (now["num_examples"], overall["num_examples"]) == (4, 16)
    assert [overall[name] for name in names] == [now[name] for name in names]
