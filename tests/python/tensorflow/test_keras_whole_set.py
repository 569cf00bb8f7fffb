"""What a Keras model reports is true of the whole set, however that is cut up."""

import numpy as np
import pytest
import tensorflow as tf

from hansa.learning import algorithms, models
from tests.python.tensorflow.fitting import SGD, X, Y, dataset, federate, seeded, stack
from tests.python.tensorflow.test_keras_losses import TOKENS, as_parts, tagger

PADDED = np.concatenate([TOKENS, np.zeros((1, 4), np.int32)])
LABELS = np.random.default_rng(0).integers(2, size=PADDED.shape, dtype=np.int32)


def evaluate(wrapped, x, y):
    """The metrics of several cuts into clients and batches."""
    weights = models.ModelWeights.from_model(wrapped).convert_variables_to_arrays()
    run, rows = algorithms.build_evaluation(wrapped), tf.data.Dataset.from_tensor_slices((x, y))
    cuts = [rows.batch(9)], [rows.batch(1)], [rows.take(3).batch(2), rows.skip(3).batch(2)]
    return [run(weights, clients) for clients in cuts]


def entropy(outputs, kept):
    return -np.log(np.take_along_axis(np.array(outputs), LABELS[..., None], -1))[kept].mean()


@pytest.mark.parametrize("kind", ["variables", "functional", "own step"])
@pytest.mark.parametrize("ignored", [None, 1])
def test_a_masked_loss(keras, kind, ignored):
    class Own(keras.Model):
        def compute_loss(self, *arguments, **named):
            return super().compute_loss(*arguments, **named)

    model, spec = tagger(keras), dataset(PADDED, LABELS).element_spec
    loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=ignored)
    if kind == "functional":
        made = models.model_from_functional(models.functional_model_from_keras(model, loss, spec))
    else:
        network = Own(model.input, model.output) if kind == "own step" else model
        made = models.from_keras_model(network, loss, spec)
    wanted = entropy(model(PADDED), (PADDED != 0) & (ignored != LABELS))
    assert [x["loss"] for x in evaluate(made, PADDED, LABELS)] == pytest.approx([wanted] * 3, 1e-5)


def test_each_output_and_the_regularizers_have_their_own_counts(keras):
    x = keras.Input((4,), dtype="int32")
    hidden = keras.layers.Embedding(4, 3, embeddings_regularizer=keras.regularizers.L2(0.1))(x)
    model = seeded(keras.Model(x, [keras.layers.Dense(2, "softmax")(hidden) for _ in range(3)]))
    losses = [keras.losses.SparseCategoricalCrossentropy(ignore_class=x) for x in (0, 1, None)]
    labels, factors = (LABELS,) * 3, [1.0, 0.5, 2.0]
    made = models.from_keras_model(model, losses, dataset(PADDED, labels).element_spec, factors)
    terms = list(map(entropy, model(PADDED), (LABELS != 0, LABELS != 1, LABELS >= 0)))
    wanted = np.dot(terms, factors) + float(sum(model.losses))
    assert [x["loss"] for x in evaluate(made, PADDED, labels)] == pytest.approx([wanted] * 3, 1e-5)


def test_the_masked_loss_of_reconstruction(keras):
    model, data = tagger(keras), dataset(PADDED, LABELS)
    process = algorithms.build_fed_recon_eval(
        as_parts(model, data),
        loss_fn=keras.losses.SparseCategoricalCrossentropy,
        dataset_split_fn=lambda batches: (batches.take(0), batches),
    )
    report = process.next(process.initialize(), [data]).metrics["client_work"]["eval"]
    wanted = entropy(model(PADDED), PADDED != 0)
    assert report["current_round_metrics"]["loss"] == pytest.approx(wanted, 1e-5)


@pytest.mark.parametrize("columns", [1, 3])
def test_no_metric_counts_padding(keras, columns):
    x = keras.Input((4,), dtype="int32")
    hidden = keras.layers.Embedding(4, 3, mask_zero=True)(x)
    model = seeded(keras.Model(x, keras.layers.Dense(columns, "sigmoid")(hidden)))
    y = np.random.default_rng(1).integers(2, size=(*PADDED.shape, columns)).astype("f")

    def measures():
        kinds = "Precision", "TrueNegatives", "AUC", "RootMeanSquaredError", "BinaryIoU"
        return [getattr(keras.metrics, kind)(name=kind) for kind in kinds]

    spec, kept = dataset(PADDED, y).element_spec, PADDED != 0
    made = models.from_keras_model(model, keras.losses.BinaryCrossentropy(), spec, None, measures())
    reports = evaluate(made, PADDED, y)
    for metric in measures():
        wanted = float(metric(y[kept], np.array(model(PADDED))[kept]))
        assert [x[metric.name] for x in reports] == pytest.approx([wanted] * 3, 1e-5), metric.name


def test_a_metric_that_cannot_take_the_mask_is_refused(keras):
    class Blind(keras.metrics.Sum):
        def update_state(self, y_true, y_pred):
            return super().update_state(y_pred)

    loss = keras.losses.SparseCategoricalCrossentropy()
    with pytest.raises(ValueError, match="would count the masked"):
        federate(tagger(keras), loss, dataset(PADDED, LABELS), SGD, [Blind()])


def test_a_mean_over_no_example_is_undefined(keras):
    model, error = stack(keras, keras.layers.Dense(2)), keras.metrics.MeanAbsoluteError("error")
    _, report = federate(model, keras.losses.Huber(), dataset(X * np.nan, Y), SGD, [error])
    np.testing.assert_equal(
        [report[x] for x in ("loss", "error", "num_examples")], [np.nan, np.nan, 0]
    )
    loss, spec = keras.losses.SparseCategoricalCrossentropy(), dataset(PADDED, LABELS).element_spec
    made = models.from_keras_model(tagger(keras), loss, spec)
    assert np.isnan([x["loss"] for x in evaluate(made, PADDED * 0, LABELS)]).all()
