"""The settings of Keras's optimizers, against `Model.fit`."""

import importlib

import pytest
import tensorflow as tf

from hansa.learning import algorithms, models, optimizers, schedules, templates
from hansa.learning.optimizers._lowered import lower_optimizer
from tests.python.tensorflow.fitting import (
    assert_reconstructs_as_fit,
    assert_same,
    dataset,
    federate,
    fit,
    one_round,
    stack,
)

SPEC = dataset().element_spec


def network(keras):
    return stack(
        keras, keras.layers.Dense(2, "tanh", name="body"), keras.layers.Dense(2, name="head")
    )


def assert_steps_as_fit(keras, make, model=None):
    model, loss = model or network(keras), keras.losses.MeanSquaredError()
    weights, _ = federate(model, loss, dataset(), make)
    fit(model, make(), loss, dataset())
    assert_same(weights.trainable, model.trainable_weights)


def decaying(keras, **excluded):
    def make():
        optimizer = keras.optimizers.SGD(0.1, weight_decay=2.0)
        optimizer.exclude_from_weight_decay(**excluded)
        return optimizer

    return make


@pytest.fixture
def keras_3():
    return importlib.import_module("keras")


@pytest.mark.parametrize("setting", ["clipnorm", "global_clipnorm", "clipvalue", "weight_decay"])
def test_clipping_and_decay(keras, setting):
    assert_steps_as_fit(keras, lambda: keras.optimizers.SGD(0.3, **{setting: 0.1}))


def test_clipping_in_a_legacy_optimizer():
    keras = importlib.import_module("tf_keras")
    assert_steps_as_fit(keras, lambda: keras.optimizers.legacy.SGD(0.3, global_clipnorm=0.1))


def test_a_schedule_counts_steps(keras):
    rates = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
    assert_steps_as_fit(keras, lambda: keras.optimizers.Adam(rates))


@pytest.mark.parametrize("name", ["bias", "head"])
def test_exclusions_by_name(keras, name):
    assert_steps_as_fit(keras, decaying(keras, var_names=[name]))


def test_exclusions_by_variable(keras):
    model = network(keras)
    assert_steps_as_fit(keras, decaying(keras, var_list=model.get_layer("head").weights), model)
    with pytest.raises(ValueError, match="no variable that the builder's model trains"):
        assert_steps_as_fit(keras, decaying(keras, var_list=model.weights))


@pytest.mark.parametrize("functional", [False, True])
def test_exclusions_on_the_server_and_beside_frozen_weights(keras, functional):
    model, loss = network(keras), keras.losses.MeanSquaredError()
    wrap = models.functional_model_from_keras if functional else models.from_keras_model
    make, frozen = (
        decaying(keras, var_names=["bias"]),
        "trainable.0" if functional else "body/kernel",
    )
    process = algorithms.build_fed_sgd(wrap(model, loss, SPEC), make, roles={frozen: "frozen"})
    weights, _ = one_round(process, dataset().take(1))
    first = model.get_weights()[0]
    fit(model, make(), loss, dataset().take(1))
    assert_same(weights.trainable, [first, *model.trainable_weights[1:]])


def test_exclusions_in_reconstruction(keras):
    assert_reconstructs_as_fit(keras, network(keras), decaying(keras, var_names=["bias"]))


def test_exclusions_are_refused_where_weights_have_no_names(keras):
    wrapped = models.from_keras_model(network(keras), keras.losses.MeanSquaredError(), SPEC)
    with pytest.raises(ValueError, match="picks weights by their names"):
        templates.build_apply_optimizer_finalizer(
            decaying(keras, var_names=["bias"]), models.weights_type_from_model(wrapped)
        )


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_a_weight_without_a_gradient_does_not_decay(keras):
    class Spare(keras.layers.Layer):
        def build(self, shape):
            self.spare = self.add_weight(name="spare", shape=[2])

        def call(self, x):
            return x

    assert_steps_as_fit(keras, decaying(keras), stack(keras, keras.layers.Dense(2), Spare()))


def test_loss_scaling_leaves_the_steps_their_size(keras):
    scaled = keras.mixed_precision.LossScaleOptimizer
    assert_steps_as_fit(keras, lambda: scaled(keras.optimizers.SGD(0.1)))


def test_a_constant_loss_scale(keras_3):
    assert_steps_as_fit(keras_3, lambda: keras_3.optimizers.SGD(0.1, loss_scale_factor=64.0))


def test_an_optimizer_that_reads_paths(keras_3):
    assert_steps_as_fit(keras_3, lambda: keras_3.optimizers.Muon(0.01, exclude_layers=["head"]))


def test_gradients_accumulate_only_on_the_server(keras_3):
    def make():
        return keras_3.optimizers.SGD(0.1, gradient_accumulation_steps=2)

    model, loss = network(keras_3), keras_3.losses.MeanSquaredError()
    with pytest.raises(ValueError, match="starts afresh in each round"):
        federate(model, loss, dataset(), make)
    process = algorithms.build_fed_sgd(models.from_keras_model(model, loss, SPEC), make)
    state = process.initialize()
    for batch in dataset():
        state = process.next(state, [[batch]]).state
    fit(model, make(), loss, dataset())
    assert_same(process.get_model_weights(state).trainable, model.trainable_weights)


def test_moving_averages_are_refused_inside_a_wrapper_too(keras):
    def make():
        return keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(use_ema=True))

    with pytest.raises(ValueError, match="use_ema"):
        assert_steps_as_fit(keras, make)


def test_a_state_that_starts_from_the_weights_is_refused(keras_3):
    with pytest.raises(ValueError, match="ScheduleFreeAdamW starts its state from the weights"):
        assert_steps_as_fit(keras_3, keras_3.optimizers.ScheduleFreeAdamW)


def test_only_kerass_own_rules_that_know_no_axes_are_elementwise(keras):
    class Adam(keras.optimizers.Adam):
        pass

    kinds = keras.optimizers.SGD, keras.optimizers.Adam, keras.optimizers.Adafactor, Adam
    assert [lower_optimizer(kind).is_elementwise for kind in kinds] == [True, True, False, False]


def test_hansas_optimizers_and_a_users_own_work_in_a_tf_function():
    class Signs(optimizers.Optimizer):
        @tf.function
        def initialize(self, specs):
            return ()

        def next(self, state, weights, gradients):
            # Only AutoGraph can trace this.
            return state, weights - 1 if gradients > 0 else weights + 1

    @tf.function
    def step(optimizer, weights):
        return optimizer.next(optimizer.initialize(weights), weights, weights)[1]

    scheduled = optimizers.build_sgdm(schedules.cosine(0.25, 9), clip_norm=2)
    decayed = optimizers.with_weight_decay(Signs(), tf.constant(0.5))
    assert [float(step(x, tf.constant(5.0))) for x in (Signs(), decayed, scheduled)] == [4, 4, 4.5]
