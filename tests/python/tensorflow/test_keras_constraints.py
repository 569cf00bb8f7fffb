"""The constraints of weights hold after each step, on the clients and on the server."""

import numpy as np
import pytest
import tensorflow as tf

import hansa
from hansa.learning import ClientWeighting, algorithms, models, optimizers, templates
from tests.python.tensorflow.fitting import (
    SGD,
    X,
    Y,
    assert_reconstructs_as_fit,
    assert_same,
    dataset,
    federate,
    fit,
    normalized_dense,
    one_round,
    stack,
)

SPEC = dataset().element_spec
OVERSHOOTING = optimizers.build_sgdm(30.0)


def bounded(keras):
    limits = keras.constraints
    first = keras.layers.Dense(4, "tanh", kernel_constraint=limits.MaxNorm(0.5), name="first")
    last = keras.layers.Dense(2, kernel_constraint=limits.NonNeg(), name="last")
    return stack(keras, first, last)


def wrap(keras, model):
    return models.from_keras_model(model, keras.losses.MeanSquaredError(), SPEC)


def assert_within(trainable):
    assert np.linalg.norm(trainable[0], axis=0).max() == pytest.approx(0.5, abs=1e-5)
    assert trainable[2].min() == 0 < trainable[2].max()


@pytest.mark.parametrize("kind", ["hansa", "keras", "functional", "from_functional"])
def test_each_step_is_constrained_as_in_fit(keras, kind):
    model, loss = bounded(keras), keras.losses.MeanSquaredError()
    wrapped = wrap(keras, model)
    if "functional" in kind:
        wrapped = models.functional_model_from_keras(model, loss, SPEC)
    if kind == "from_functional":
        wrapped = models.model_from_functional(wrapped)
    optimizer = (lambda: keras.optimizers.SGD(0.1)) if kind == "keras" else SGD
    weights, _ = one_round(algorithms.build_weighted_fed_avg(wrapped, optimizer), dataset())
    fit(model, keras.optimizers.SGD(0.1), loss, dataset())
    assert_same(weights.trainable, model.trainable_weights)


def test_a_constraint_is_applied_once_in_a_step(keras):
    model = stack(keras, keras.layers.Dense(2, kernel_constraint=lambda kernel: kernel / 2))
    process = algorithms.build_fed_sgd(wrap(keras, model), lambda: keras.optimizers.SGD(0.1))
    weights, _ = one_round(process, dataset().take(1))
    fit(model, keras.optimizers.SGD(0.1), "mse", dataset().take(1))
    assert_same(weights.trainable, model.trainable_weights)


def composed(model):
    weights = models.ModelWeights.from_model(model).convert_variables_to_arrays()
    first = hansa.tensorflow.computation(lambda: tf.nest.map_structure(tf.constant, weights))
    spec = first.type_signature.result
    return templates.compose_learning_process(
        first,
        templates.build_broadcast_process(spec),
        templates.build_model_delta_client_work(model, SGD, ClientWeighting.UNIFORM),
        hansa.aggregators.MeanFactory().create(spec.trainable, hansa.TensorType(np.float32)),
        templates.build_apply_optimizer_finalizer(OVERSHOOTING, spec),
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda model: algorithms.build_weighted_fed_avg(model, SGD, OVERSHOOTING),
        lambda model: algorithms.build_weighted_fed_prox(model, 0.1, SGD, OVERSHOOTING),
        lambda model: algorithms.build_weighted_mime_lite(model, SGD, OVERSHOOTING),
        lambda model: algorithms.build_fed_sgd(model, OVERSHOOTING),
        lambda model: algorithms.build_fed_recon(
            model, server_optimizer_fn=OVERSHOOTING, roles={"last/bias": "local"}
        ),
        composed,
    ],
)
def test_the_server_stays_within_them(keras, build):
    weights, _ = one_round(build(wrap(keras, bounded(keras))), dataset())
    assert_within(weights.trainable)


def test_a_frozen_weight_is_left_outside_its_constraint(keras):
    model = bounded(keras)
    loss = keras.losses.MeanSquaredError()
    weights, _ = federate(model, loss, dataset(), roles={"first/*": "frozen"})
    model.get_layer("first").trainable = False
    fit(model, keras.optimizers.SGD(0.1), loss, dataset())
    assert_same(weights.trainable, model.weights)
    assert np.linalg.norm(weights.trainable[0], axis=0).max() > 0.6


def test_reconstruction_constrains_local_and_global_weights(keras):
    assert_reconstructs_as_fit(keras, bounded(keras), lambda: keras.optimizers.SGD(0.1))


def test_a_loop_of_ones_own_finds_them_on_the_variables(keras):
    model = wrap(keras, bounded(keras))
    with tf.GradientTape() as tape:
        loss = model.forward_pass((X, Y)).loss
    variables = model.trainable_variables
    pairs = zip(tape.gradient(loss, variables), variables, strict=True)
    keras.optimizers.SGD(0.1).apply_gradients(list(pairs))
    assert_within([variable.numpy() for variable in variables])


def test_a_constraint_that_reads_another_weight_is_refused(keras):
    first = keras.layers.Dense(2)
    tied = keras.layers.Dense(2, bias_constraint=lambda bias: bias + first.bias)
    with pytest.raises(ValueError, match="bias' reads a variable"):
        algorithms.build_fed_sgd(wrap(keras, stack(keras, first, tied)))


def test_a_model_file_carries_constraints_and_spectral_normalization(keras, tmp_path):
    labels = (Y[:, 0] > 0).astype(int)
    np.savez(tmp_path / "data.npz", x=X, y=labels, client=np.zeros(10, int))
    normalized = normalized_dense(keras, 4)
    last = keras.layers.Dense(2, kernel_constraint=keras.constraints.NonNeg())
    model = stack(keras, normalized, last)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    data = tf.data.Dataset.from_tensors((X, labels))
    spec = dataset(X, labels).element_spec
    models.save_model_file(models.from_keras_model(model, loss, spec), tmp_path / "model.hansa")
    experiment = {
        "rounds": 2,
        "data": {"format": "npz", "path": str(tmp_path / "data.npz")},
        "model": {"path": str(tmp_path / "model.hansa")},
        "train": {"batch_size": "full", "client_optimizer": {"learning_rate": 0.5}},
    }
    found = hansa.train(experiment, verbose=False).weights.values()
    fit(model, keras.optimizers.SGD(0.5), loss, data.repeat(2))
    by_shape = {weight.shape: weight for weight in found}
    assert_same([by_shape[tuple(w.shape)] for w in model.weights], model.weights)
