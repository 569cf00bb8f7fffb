"""Sample weights, and each form of loss and metric that `compile` takes, against `Model.fit`."""

import numpy as np
import pytest
import tensorflow as tf

from hansa.learning import algorithms, models
from tests.python.tensorflow.fitting import SGD, X, Y, assert_same, fit, one_round, seeded, stack

KINDS = np.int32([0, 1, 2, 1, 0, 2, 2, 1, 0, 0])
W = np.float32([1, 0, 2, 0.5, 3, 1, 1, 0.25, 4, 2])
TOKENS = np.int32([[1, 2, 0], [3, 0, 0], [2, 2, 1], [1, 3, 3]])


def batches(parts):
    return tf.data.Dataset.from_tensor_slices(parts).batch(4)


def assert_as_fit(keras, model, data, loss, options=dict, fit_data=None):
    """`options` makes the further arguments of both. Gives the names of the metrics."""
    wrapped = models.from_keras_model(model, loss, data.element_spec, **options())
    weights, report = one_round(algorithms.build_weighted_fed_avg(wrapped, SGD), data)
    history = fit(model, keras.optimizers.SGD(0.1), loss, fit_data or data, **options())
    assert_same(weights.trainable, model.trainable_weights)
    names = [name for name in history if not name.endswith("_loss")]
    for name in names:
        assert report[name] == pytest.approx(history[name], rel=1e-5), name
    return set(names) - {"loss"}


def distance(labels, outputs):
    return tf.reduce_mean(tf.abs(labels - outputs), -1)


def two_heads(keras):
    """The outputs are not in the order of their names."""
    x = keras.Input((3,))
    heads = [keras.layers.Dense(3, "softmax", name="kind"), keras.layers.Dense(2, name="amount")]
    return seeded(keras.Model(x, [head(x) for head in heads]))


@pytest.mark.parametrize("key", [None, "w", "sample_weight"])
def test_sample_weights_apply_to_the_loss_and_the_weighted_metrics(keras, key):
    names = assert_as_fit(
        keras,
        stack(keras, keras.layers.Dense(3, "softmax")),
        batches({"x": X, "y": KINDS, key: W} if key else (X, KINDS, W)),
        "sparse_categorical_crossentropy",
        lambda: {"metrics": ["accuracy"], "weighted_metrics": ["accuracy"]},
        batches((X, KINDS, W)),
    )
    assert names == {"accuracy", "weighted_accuracy"}


def test_functions_and_names(keras):
    names = assert_as_fit(
        keras,
        stack(keras, keras.layers.Dense(2)),
        batches((X, Y, W)),
        distance,
        lambda: {"metrics": [distance, "mse"], "weighted_metrics": ["mae"]},
    )
    assert names == {"distance", "mse", "mae"}


def test_a_binary_output_takes_a_vector_of_labels(keras):
    names = assert_as_fit(
        keras,
        stack(keras, keras.layers.Dense(1, "sigmoid")),
        batches((X, np.float32(KINDS > 0), W)),
        "binary_crossentropy",
        lambda: {"metrics": ["acc"], "weighted_metrics": [keras.metrics.AUC(name="area")]},
    )
    assert names == {"acc", "area"}


@pytest.mark.parametrize("form", ["mappings", "lists"])
def test_losses_factors_weights_and_metrics_by_output(keras, form):
    def both(kind, amount):
        return {"kind": kind, "amount": amount} if form == "mappings" else [kind, amount]

    def arrays(*parts):
        return both(*parts) if form == "mappings" else parts

    names = assert_as_fit(
        keras,
        two_heads(keras),
        batches((X, arrays(KINDS, Y), arrays(W, W[::-1]))),
        both("sparse_categorical_crossentropy", keras.losses.Huber()),
        lambda: {
            "loss_weights": both(2.0, 0.25),
            "metrics": both(["accuracy"], ["mae", distance]),
            "weighted_metrics": {"amount": "mae"},
        },
        # Keras 3 takes a list of outputs' weights only in their order.
        batches((X, (KINDS, Y), (W, W[::-1]))),
    )
    assert names == {"kind_accuracy", "amount_mae", "amount_distance", "amount_weighted_mae"}


def test_an_output_without_a_loss_needs_no_labels(keras):
    model, data = two_heads(keras), batches((X, {"amount": Y}))
    before = model.get_weights()
    wrapped = models.from_keras_model(model, {"amount": "mse"}, data.element_spec)
    weights, _ = one_round(algorithms.build_weighted_fed_avg(wrapped, SGD), data)
    head = keras.Model(model.input, model.outputs[1])
    fit(head, keras.optimizers.SGD(0.1), "mse", batches((X, Y)))
    assert_same(weights.trainable, [*before[:2], *head.trainable_weights])


@pytest.mark.parametrize("each_step", [False, True])
def test_sample_weights_meet_a_mask(keras, each_step):
    tokens = keras.Input((3,), dtype="int32")
    embedded = keras.layers.Embedding(4, 3, mask_zero=True)(tokens)
    model = seeded(keras.Model(tokens, keras.layers.Dense(2, "softmax")(embedded)))
    steps = np.float32(np.arange(12).reshape(4, 3)) if each_step else np.tile(W[:4, None], 3)
    assert_as_fit(
        keras,
        model,
        batches((TOKENS, TOKENS % 2, steps if each_step else W[:4])),
        "sparse_categorical_crossentropy",
        lambda: {"weighted_metrics": [keras.metrics.SparseCategoricalCrossentropy("entropy")]},
        batches((TOKENS, TOKENS % 2, steps)),
    )


def test_a_step_of_the_models_own_is_given_the_weights(keras):
    class Doubled(keras.Model):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
            return 2 * super().compute_loss(x, y, y_pred, sample_weight)

    class Blind(keras.Model):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
            return super().compute_loss(x, y, y_pred)

    data, model = batches((X, Y, W)), stack(keras, keras.layers.Dense(2), kind=Doubled)
    wrapped = models.from_keras_model(model, "mse", data.element_spec, weighted_metrics=["mae"])
    weights, report = one_round(algorithms.build_weighted_fed_avg(wrapped, SGD), data)
    history = fit(model, keras.optimizers.SGD(0.1), "mse", data, weighted_metrics=["mae"])
    assert_same(weights.trainable, model.trainable_weights)
    assert report["mae"] == pytest.approx(history["mae"], rel=1e-5)
    blind = stack(keras, keras.layers.Dense(2), kind=Blind)
    with pytest.raises(ValueError, match="Blind defines does not use them"):
        models.from_keras_model(blind, "mse", data.element_spec)


@pytest.mark.parametrize("loss", ["mse", distance])
@pytest.mark.parametrize("kind", ["functional", "reconstruction"])
def test_the_other_forms_take_weights_names_and_functions(keras, kind, loss):
    model, data = stack(keras, keras.layers.Dense(2)), batches((X, Y, W))
    if kind == "functional":
        made = models.functional_model_from_keras(model, loss, data.element_spec)
        process = algorithms.build_weighted_fed_avg(made, SGD)
    else:
        parts = models.ReconstructionModel.from_keras_model_and_layers(
            model, global_layers=model.layers, local_layers=[], input_spec=data.element_spec
        )
        split = parts.simple_dataset_split_fn
        process = algorithms.build_fed_recon(parts, loss_fn=lambda: loss, dataset_split_fn=split)
    weights, _ = one_round(process, data)
    fit(model, keras.optimizers.SGD(0.1), loss, data)
    assert_same(weights.trainable, model.trainable_weights)


def test_what_names_no_output_or_counts_twice_is_refused(keras):
    spec, error = batches((X, (KINDS, Y))).element_spec, keras.metrics.MeanAbsoluteError()
    losses = ["sparse_categorical_crossentropy", "mse"]
    for options, message in [
        ({"loss": {"kind": losses[0], "amout": "mse"}}, "the losses are .*amout"),
        ({"loss_weights": {"amout": 2.0}}, "the loss_weights are .*amout"),
        ({"loss_weights": [2.0]}, "2 outputs, but 1 loss_weights"),
        ({"metrics": {"amout": "mae"}}, "the metrics are for .*amout"),
        ({"metrics": {"amount": error}, "weighted_metrics": {"amount": error}}, "given twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            models.from_keras_model(
                two_heads(keras), input_spec=spec, **{"loss": losses, **options}
            )
