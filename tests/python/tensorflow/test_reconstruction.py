"""Reconstruction and personalisation of Keras models."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np
import pytest
import tensorflow as tf

import hansa as tff
from hansa.learning import algorithms, models, optimizers

SPEC = collections.OrderedDict(
    x=tf.TensorSpec([None, 1], tf.float32), y=tf.TensorSpec([None, 1], tf.float32)
)
Reconstruction = models.ReconstructionModel


def dataset(*pairs: tuple[float, float]) -> Any:
    x, y = np.array(pairs, np.float32).T[:, :, None]
    return tf.data.Dataset.from_tensor_slices(collections.OrderedDict(x=x, y=y))


def product(keras: Any) -> Any:
    """The input times two factors, which start at 1."""
    factors = [keras.layers.Dense(1, use_bias=False, kernel_initializer="ones") for _ in range(2)]
    return keras.Sequential([keras.Input((1,)), factors[0], keras.layers.Dropout(0.0), factors[1]])


def parts(keras: Any) -> Any:
    model = product(keras)
    return Reconstruction.from_keras_model_and_layers(
        model, global_layers=model.layers[:1], local_layers=model.layers[1:], input_spec=SPEC
    )


def test_a_round_by_hand_with_weights_from_the_metrics(keras: Any) -> None:
    process = algorithms.build_fed_recon(
        lambda: parts(keras),
        loss_fn=keras.losses.MeanSquaredError,
        metrics_fn=lambda: [keras.metrics.MeanAbsoluteError(name="error")],
        reconstruction_optimizer_fn=optimizers.build_sgdm(0.25),
        client_weighting=lambda metrics: metrics["error"][0],
    )
    # The local factors go to 2 and 1, which leaves errors of 3 and 1. The global ones go to 2.2
    # and 1.2.
    clients = [dataset((1, 3), (1, 5)).batch(1), dataset((1, 1), (1, 2)).batch(1)]
    state, metrics = process.next(process.initialize(), clients)
    weights = process.get_model_weights(state)
    assert isinstance(weights, models.ModelWeights)
    np.testing.assert_allclose(weights.trainable, [[[(3 * 2.2 + 1.2) / 4]]], rtol=1e-6)
    assert list(metrics["client_work"]["train"].items()) == [("error", 2), ("loss", 5)]


def test_evaluation_with_a_split_of_ones_own(keras: Any) -> None:
    process = algorithms.build_fed_recon_eval(
        lambda: parts(keras),
        loss_fn=keras.losses.MeanSquaredError,
        reconstruction_optimizer_fn=lambda: keras.optimizers.SGD(0.25),
        dataset_split_fn=lambda batches: (batches.skip(1), batches.take(1)),
    )
    output = process.next(process.initialize(), [dataset((1, 5), (1, 3)).batch(1)])
    assert output.metrics["client_work"]["eval"]["current_round_metrics"] == {"loss": 9}


def test_the_split_functions() -> None:
    numbers = tf.data.Dataset.range(5)
    split = Reconstruction.build_dataset_split_fn(2, 4, 2, split_dataset=True)
    assert [list(part.as_numpy_iterator()) for part in split(numbers)] == [[0, 2, 4, 0], [1, 3] * 2]
    assert [len(list(part)) for part in Reconstruction.build_dataset_split_fn()(numbers)] == [5, 5]


def test_every_weight_is_global_or_local(keras: Any) -> None:
    model = product(keras)
    first, second = ([weight] for weight in model.trainable_weights)

    def make(shared: Any, own: Any) -> Any:
        return Reconstruction.from_keras_model_and_variables(
            model,
            global_trainable_variables=shared,
            global_non_trainable_variables=[],
            local_trainable_variables=own,
            local_non_trainable_variables=[],
            input_spec=SPEC,
        )

    assert not Reconstruction.has_only_global_variables(make(first, second))
    assert Reconstruction.has_only_global_variables(make(first + second, []))
    with pytest.raises(ValueError, match="listed 0 times"):
        make(first, [])
    with pytest.raises(ValueError, match="listed 2 times"):
        make(first + second, second)
    loss = keras.losses.MeanSquaredError
    with pytest.raises(ValueError, match="nothing to train"):
        algorithms.build_fed_recon(lambda: make([], first + second), loss_fn=loss)
    with pytest.raises(TypeError, match="must make a ReconstructionModel"):
        algorithms.build_fed_recon(lambda: model, loss_fn=loss)
    with pytest.raises(ValueError, match="UNIFORM"):
        algorithms.build_fed_recon(
            lambda: make(first, second),
            loss_fn=loss,
            model_aggregator_factory=tff.aggregators.SumFactory(),
        )


def test_a_strategy_of_ones_own_agrees_with_the_ready_made_one(keras: Any) -> None:
    def model_fn() -> Any:
        return models.from_keras_model(product(keras), keras.losses.MeanSquaredError(), SPEC)

    def evaluate(model: Any, data: Any) -> Any:
        total = tf.constant(0.0)
        for batch in data.batch(10):
            total += model.forward_pass(batch, training=False).loss
        return collections.OrderedDict(loss=total)

    def tune(model: Any, train: Any, test: Any) -> Any:
        for batch in train.batch(1):
            with tf.GradientTape() as tape:
                loss = model.forward_pass(batch).loss
            variables = model.trainable_variables
            for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
                variable.assign_sub(0.125 * gradient)
        return evaluate(model, test)

    ready_made = algorithms.FineTuning(optimizers.build_sgdm(0.125), batch_size=1)
    computation = algorithms.build_personalization_eval_computation(
        model_fn, {"own": lambda: tf.function(tune), "ready": ready_made}, tf.function(evaluate)
    )
    weights = models.ModelWeights([np.float32([[1]]), np.float32([[2]])], [])
    result = computation(weights, [{"train_data": dataset((1, 6)), "test_data": dataset((1, 5))}])
    # The factors go to 3 and 3.
    assert {name: metrics["loss"].tolist() for name, metrics in result.items()} == {
        "baseline_metrics": [9],
        "own": [16],
        "ready": [16],
    }
