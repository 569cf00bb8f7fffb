"""Regularizers, masks, several outputs and state in the forward pass, against `Model.fit`."""

import collections

import numpy as np
import pytest
import tensorflow as tf

import hansa
from hansa.learning import algorithms, metrics, models
from tests.python.tensorflow.fitting import (
    SGD,
    X,
    Y,
    assert_same,
    assert_trains_as_fit,
    dataset,
    federate,
    fit,
    normalized_dense,
    one_round,
    seeded,
    stack,
)

SPEC = dataset().element_spec
TOKENS = np.int32([[1, 2, 0, 0], [3, 0, 0, 0], [2, 2, 1, 0], [1, 3, 3, 2], [3, 1, 0, 0]])


def is_keras_2(keras):
    return keras.__name__ == "tf_keras"


def penalized(keras):
    class Spread(keras.layers.Layer):
        def call(self, x):
            self.add_loss(0.3 * tf.reduce_mean(tf.abs(x)))
            return x

    l2 = keras.regularizers.L2
    options = {f"{what}_regularizer": l2(0.1) for what in ("kernel", "bias", "activity")}
    return stack(keras, keras.layers.Dense(4, "tanh", **options), Spread(), keras.layers.Dense(2))


def tagger(keras):
    embedding = keras.layers.Embedding(4, 3, mask_zero=True)
    tokens = keras.Input((4,), dtype="int32")
    return seeded(keras.Model(tokens, keras.layers.Dense(2, "softmax")(embedding(tokens))))


def test_regularizers_count_in_training_and_in_evaluation(keras):
    model, loss = penalized(keras), keras.losses.MeanSquaredError()
    wrapped = models.from_keras_model(model, loss, SPEC)
    evaluate = algorithms.build_evaluation(wrapped)
    assert_trains_as_fit(keras, model, loss, dataset())
    weights = models.ModelWeights.from_model(model).convert_variables_to_arrays()
    wanted = model.evaluate(dataset(), verbose=0)
    assert evaluate(weights, [dataset()])["loss"] == pytest.approx(wanted, rel=1e-5)


def test_a_functional_model_has_its_regularizers(keras):
    model, loss = penalized(keras), keras.losses.MeanSquaredError()
    functional = models.functional_model_from_keras(model, loss, SPEC)
    outputs = functional.predict_on_batch(functional.initial_weights, X)
    wanted = loss(Y, model(X)) + sum(model.losses)
    assert float(functional.loss(outputs, Y)) == pytest.approx(float(wanted), rel=1e-5)
    with pytest.raises(ValueError, match="those very tensors"):
        functional.loss(outputs.numpy(), Y)
    weights, _ = one_round(algorithms.build_weighted_fed_avg(functional, SGD), dataset())
    fit(model, keras.optimizers.SGD(0.1), loss, dataset())
    assert_same(weights.trainable, model.trainable_weights)


def as_parts(model, data):
    return models.ReconstructionModel.from_keras_model_and_layers(
        model, global_layers=model.layers, local_layers=[], input_spec=data.element_spec
    )


def reconstruct(parts, data, loss, make_metrics=list):
    process = algorithms.build_fed_recon(
        parts,
        loss_fn=lambda: loss,
        metrics_fn=make_metrics,
        dataset_split_fn=parts.simple_dataset_split_fn,
    )
    return one_round(process, data)


def test_a_reconstruction_model_has_its_regularizers(keras):
    model, loss = penalized(keras), keras.losses.MeanSquaredError()
    weights, report = reconstruct(as_parts(model, dataset()), dataset(), loss)
    history = fit(model, keras.optimizers.SGD(0.1), loss, dataset())
    assert_same(weights.trainable, model.trainable_weights)
    assert report["loss"] == pytest.approx(history["loss"], rel=1e-5)


@pytest.mark.parametrize("kind", ["variables", "functional", "reconstruction"])
def test_masked_steps_count_in_no_loss_or_metric(keras, kind):
    model, data = tagger(keras), dataset(TOKENS, TOKENS % 2)
    loss = keras.losses.SparseCategoricalCrossentropy()

    def metric():
        return keras.metrics.SparseCategoricalCrossentropy("entropy")

    if kind == "variables":
        weights, report = federate(model, loss, data, metrics=[metric()])
    elif kind == "functional":
        made = models.functional_model_from_keras(
            model, loss, data.element_spec, {"entropy": metric}
        )
        weights, report = one_round(algorithms.build_weighted_fed_avg(made, SGD), data)
    else:
        weights, report = reconstruct(as_parts(model, data), data, loss, lambda: [metric()])
    history = fit(model, keras.optimizers.SGD(0.1), loss, data, metrics=[metric()])
    assert_same(weights.trainable, model.trainable_weights)
    assert report["entropy"] == pytest.approx(history["entropy"], rel=1e-5)


def test_a_function_that_would_miss_the_mask_is_refused(keras):
    def loss(label, output, sample_weight):
        return tf.reduce_mean(output)

    spec = dataset(TOKENS, TOKENS).element_spec
    with pytest.raises(ValueError, match="masks its outputs"):
        algorithms.build_fed_sgd(models.functional_model_from_keras(tagger(keras), loss, spec))


@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_reductions(keras, reduction):
    model = stack(keras, keras.layers.Dense(2))
    assert_trains_as_fit(keras, model, keras.losses.Huber(reduction=reduction), dataset().take(2))


def two_heads(keras, pack=list):
    """The outputs are not in the order of their names."""
    x = keras.Input((3,))
    heads = [keras.layers.Dense(2, name=name)(x) for name in ("zed", "abe")]
    return seeded(keras.Model(x, pack(heads)))


def by_name(parts):
    return {"zed": parts[0], "abe": parts[1]}


@pytest.mark.parametrize(
    ("outputs", "labels"), [(list, tuple), (list, by_name), (by_name, by_name)]
)
@pytest.mark.parametrize("one_loss", [False, True])
def test_each_output_gets_its_labels_loss_and_metrics(keras, outputs, labels, one_loss):
    losses = [keras.losses.MeanSquaredError(), keras.losses.MeanAbsoluteError()]
    loss, factors = (losses[0], None) if one_loss else (losses, [1.0, 0.25])
    report, history = assert_trains_as_fit(
        keras,
        two_heads(keras, outputs),
        loss,
        dataset(X, labels([Y, 3 * Y + 1])),
        lambda: [keras.metrics.MeanAbsoluteError("a"), keras.metrics.MeanSquaredError("b")],
        factors,
    )
    names = [name for name in history if not name.endswith("loss")]
    assert len(names) == (4 if is_keras_2(keras) else 2)
    for name in names:
        assert report[name] == pytest.approx(history[name], rel=1e-5)


def test_labels_in_a_named_tuple_go_by_name(keras):
    loss = keras.losses.MeanSquaredError()
    labels = collections.namedtuple("Labels", ["abe", "zed"])(abe=3 * Y, zed=Y)
    counter = [metrics.NumExamplesCounter()]
    named, report = federate(two_heads(keras), loss, dataset(X, labels), metrics=counter)
    assert_same(
        named.trainable, federate(two_heads(keras), loss, dataset(X, (Y, 3 * Y)))[0].trainable
    )
    assert report["num_examples"] == 10


def test_one_array_of_labels_serves_all_outputs_only_in_keras_2(keras):
    losses = [keras.losses.MeanSquaredError(), keras.losses.MeanAbsoluteError()]
    if is_keras_2(keras):
        assert_trains_as_fit(keras, two_heads(keras), losses, dataset())
        return
    with pytest.raises(ValueError, match=r"outputs \['zed', 'abe'\], but the labels are 'array'"):
        federate(two_heads(keras), losses, dataset())


@pytest.mark.parametrize("labels", [(Y, Y, Y), {"zed": Y}, {"zed": Y, "other": Y}])
def test_labels_that_do_not_match_the_outputs_are_refused(keras, labels):
    with pytest.raises(ValueError, match="one array for each output"):
        federate(two_heads(keras), keras.losses.MeanSquaredError(), dataset(X, labels))


def test_a_stock_metric_is_not_given_a_stack_of_outputs(keras):
    spec, loss = dataset(X, (Y, Y)).element_spec, keras.losses.MeanSquaredError()
    with pytest.raises(ValueError, match="is for one output"):
        models.functional_model_from_keras(
            two_heads(keras), loss, spec, {"error": keras.metrics.MeanSquaredError}
        )


def test_a_loss_of_ones_own_gets_labels_of_the_rank_that_fit_gives(keras):
    class Distance(keras.losses.Loss):
        def call(self, labels, outputs):
            return tf.abs(labels - outputs)

    model, data = stack(keras, keras.layers.Dense(1)), dataset(X, Y[:, 0])
    if is_keras_2(keras):
        assert_trains_as_fit(keras, model, Distance(), data)
        return
    # Keras 3 leaves them a vector, and its `fit` lowers a mean over all pairs of examples.
    with pytest.raises(ValueError, match=r"broadcasts \[\?\] against \[\?,1\]"):
        federate(model, Distance(), data)


def test_the_metrics_of_layers_are_reported(keras):
    class Watched(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.size = keras.metrics.Mean("size")

        def call(self, x):
            self.size.update_state(tf.reshape(tf.abs(x), [-1]))
            return x

    model = stack(keras, keras.layers.Dense(2), Watched())
    report, history = assert_trains_as_fit(keras, model, keras.losses.MeanSquaredError(), dataset())
    assert report["size"] == pytest.approx(history["size"], rel=1e-5)


def test_a_forward_pass_may_change_trainable_weights(keras):
    model = stack(keras, normalized_dense(keras, 2))
    loss = keras.losses.MeanSquaredError()
    with pytest.raises(ValueError, match="changes trainable weights in its forward pass"):
        algorithms.build_fed_sgd(models.from_keras_model(model, loss, SPEC))
    with pytest.raises(ValueError, match="functional model cannot update"):
        models.functional_model_from_keras(model, loss, SPEC)
    assert_trains_as_fit(keras, model, loss, dataset())


def test_a_loop_that_only_reads_weights_suits_fed_sgd(keras):
    model = stack(keras, keras.layers.Reshape((3, 1)), keras.layers.GRU(2))
    wrapped = models.from_keras_model(model, keras.losses.MeanSquaredError(), SPEC)
    weights, _ = one_round(algorithms.build_fed_sgd(wrapped), dataset().take(1))
    fit(model, keras.optimizers.SGD(0.1), "mse", dataset().take(1))
    assert_same(weights.trainable, model.trainable_weights)


def test_any_statistic_comes_out_or_is_refused(keras):
    class Centered(keras.layers.Layer):
        def build(self, shape):
            self.mean = self.add_weight(
                name="mean", shape=[3], initializer="zeros", trainable=False
            )

        def call(self, x, training=False):
            if training:
                self.mean.assign((self.mean + tf.reduce_mean(x, 0)) / 2)
            return x - self.mean

    model, loss = stack(keras, Centered(), keras.layers.Dense(2)), keras.losses.MeanSquaredError()
    with pytest.raises(ValueError, match="mean', which the forward pass changes"):
        models.functional_model_from_keras(model, loss, SPEC)
    weights, _ = federate(model, loss, dataset(), average_statistics=True)
    process = algorithms.build_fed_recon(
        as_parts(model, dataset()),
        loss_fn=lambda: loss,
        dataset_split_fn=models.ReconstructionModel.simple_dataset_split_fn,
        average_statistics=True,
    )
    reconstructed, _ = one_round(process, dataset())
    fit(model, keras.optimizers.SGD(0.1), loss, dataset())
    assert_same(weights.non_trainable, model.non_trainable_weights)
    assert_same(reconstructed.non_trainable, model.non_trainable_weights)


def test_a_functional_model_drops_no_variable_and_no_part_of_a_batch():
    seen = tf.Variable(0.0, name="seen")

    def predict(weights, x, training):
        seen.assign_add(1.0)
        return x @ weights[0][0]

    for spec, message in [
        (SPEC, "changes the variable 'seen'"),
        ((*SPEC, SPEC[1]), "loss_fn does not use them"),
        (SPEC * 2, "has 4 parts"),
    ]:
        model = models.FunctionalModel(
            initial_weights=([np.ones((3, 2), "f")], []),
            predict_on_batch_fn=predict,
            loss_fn=lambda output, label, _: tf.reduce_mean((output - label) ** 2),
            input_spec=spec,
        )
        with pytest.raises(ValueError, match=message):
            algorithms.build_fed_sgd(model)


def test_frozen_layers_stay_and_run_as_in_inference(keras):
    frozen = [keras.layers.Dense(4), keras.layers.BatchNormalization()]
    model, loss = stack(keras, *frozen, keras.layers.Dense(2)), keras.losses.MeanSquaredError()
    for layer in frozen:
        layer.trainable = False
    functional = models.functional_model_from_keras(model, loss, SPEC)
    weights, _ = one_round(algorithms.build_weighted_fed_avg(functional, SGD), dataset())
    assert_trains_as_fit(keras, model, loss, dataset())
    assert_same(weights.trainable, model.trainable_weights)


def test_a_layer_that_was_built_frozen_trains_once_it_thaws(keras):
    dense = keras.layers.Dense(2, trainable=False)
    model = stack(keras, dense)
    dense.trainable = True
    weights, _ = federate(seeded(model), keras.losses.MeanSquaredError(), dataset())
    other = stack(keras, keras.layers.Dense(2))
    fit(other, keras.optimizers.SGD(0.1), "mse", dataset())
    assert_same(weights.trainable, other.trainable_weights)


def test_mixed_precision_needs_no_loss_scale_or_is_refused(keras):
    def network(policy):
        limit = keras.constraints.NonNeg()
        options = {"dtype": policy, "kernel_regularizer": "l2", "kernel_constraint": limit}
        return stack(keras, keras.layers.Dense(2, **options))

    model, loss = network("mixed_bfloat16"), keras.losses.MeanSquaredError()
    weights, _ = federate(model, loss, dataset(), lambda: keras.optimizers.SGD(0.1))
    fit(model, keras.optimizers.SGD(0.1), loss, dataset())
    assert_same(weights.trainable, model.trainable_weights, 5e-3)
    with pytest.raises(ValueError, match="mixed_float16"):
        federate(network("mixed_float16"), loss, dataset())


@pytest.mark.parametrize("layer", ["GaussianNoise", "GaussianDropout", "RandomBrightness"])
def test_seeded_layers_draw_anew_for_each_client_and_round(keras, layer):
    noise = getattr(keras.layers, layer)(0.3, seed=5)
    shapes = keras.layers.Reshape((1, 1, 3)), keras.layers.Flatten()
    model = stack(keras, shapes[0], noise, shapes[1], keras.layers.Dense(2))
    wrapped = models.from_keras_model(model, keras.losses.MeanSquaredError(), SPEC)
    process = algorithms.build_fed_sgd(wrapped, per_client_metrics=True)
    rounds = [process.next(process.initialize(), [dataset()] * 2) for _ in range(2)]
    assert len({float(x["metrics"]["loss"]) for output in rounds for x in output.clients}) == 4


@pytest.mark.parametrize("layer", ["Dropout", "RandomBrightness"])
def test_seeded_layers_draw_anew_in_a_loop_of_ones_own(keras, layer):
    @hansa.tensorflow.computation((np.float32, [1, 8, 8, 3]))
    def draw(images):
        model = keras.Sequential(
            [keras.Input((8, 8, 3)), getattr(keras.layers, layer)(0.3, seed=5)]
        )
        spec = (tf.TensorSpec(images.shape),) * 2
        wrapped = models.from_keras_model(model, keras.losses.MeanSquaredError(), spec)
        return wrapped.forward_pass((images, images)).predictions

    images = np.full((1, 8, 8, 3), 100, "f")
    assert not np.array_equal(draw(images), draw(images))
