"""A batch that does not fit a Keras model, its loss or its metrics is refused at once."""

import numpy as np
import pytest
import tensorflow as tf

from hansa.learning import algorithms, models
from tests.python.tensorflow.fitting import SGD, X, Y, assert_trains_as_fit, dataset, stack


def spec(*shapes, size=None):
    return tuple(tf.TensorSpec([size, *shape]) for shape in shapes)


def refusal(make, *arguments, **options):
    with pytest.raises(ValueError) as caught:
        make(*arguments, **options)
    message = str(caught.value)
    assert f"{__file__}:" in message
    assert "node" not in message and "1009" not in message and "in user code" not in message
    return message


def dense(keras, units):
    return stack(keras, keras.layers.Dense(units, name="head"))


def test_features_of_another_shape(keras):
    message = refusal(models.from_keras_model, dense(keras, 2), "mse", spec([5], [2]))
    assert "whose input has the shape [?,3], cannot take x of shape [?,5]" in message


@pytest.mark.parametrize("make", [models.from_keras_model, models.functional_model_from_keras])
@pytest.mark.parametrize(
    ("loss", "labels", "shown"),
    [
        ("mse", [], "[?]"),
        ("mse", [2], "[?,2]"),
        ("categorical_crossentropy", [], "[?]"),
        ("sparse_categorical_crossentropy", [3], "[?,3]"),
    ],
)
def test_labels_of_another_shape(keras, make, loss, labels, shown):
    message = refusal(make, dense(keras, 3), loss, spec([3], labels))
    assert f"the loss '{loss}' cannot take y of shape {shown}" in message
    assert "output 'head' of shape [?,3]" in message


def test_weights_of_another_shape(keras):
    message = refusal(models.from_keras_model, dense(keras, 2), "mse", spec([3], [2], [4]))
    assert "sample weights of shape [?,4]" in message


def test_a_metric_for_labels_of_another_kind(keras):
    arguments = dense(keras, 3), "sparse_categorical_crossentropy", spec([3], [])
    message = refusal(models.from_keras_model, *arguments, metrics=[keras.metrics.Accuracy()])
    assert "the metric 'accuracy' cannot take y of shape [?]" in message
    message = refusal(models.functional_model_from_keras, *arguments, keras.metrics.Accuracy)
    assert "a metric cannot take y of shape [?]" in message


def test_a_reconstruction_models_loss(keras):
    model = dense(keras, 3)
    parts = models.ReconstructionModel.from_keras_model_and_layers(
        model, global_layers=model.layers, local_layers=[], input_spec=spec([3], [])
    )
    message = refusal(algorithms.build_fed_recon, parts, loss_fn=keras.losses.Huber)
    assert "y of shape [?] and the model's output 'head' of shape [?,3]" in message


@pytest.mark.parametrize("size", [None, 8])
def test_a_vector_against_a_column_is_not_broadcast(keras, size):
    def error(labels, outputs):
        return tf.square(labels - outputs[:, 0])

    batch = spec([3], [1], size=size)
    for options in ({"loss": error}, {"loss": "mse", "metrics": [error]}):
        message = refusal(models.from_keras_model, dense(keras, 1), input_spec=batch, **options)
        assert "'error'" in message and "pairs each example with every other" in message


def test_a_step_of_the_models_own_is_tried_too(keras):
    class Own(keras.Model):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
            return tf.reduce_mean(tf.square(y - y_pred))

    def own(units):
        return stack(keras, keras.layers.Dense(units), kind=Own)

    message = refusal(models.from_keras_model, own(3), "mse", spec([3], []))
    assert "Own defines cannot take x of shape [?,3] and y of shape [?]" in message
    message = refusal(models.from_keras_model, own(3), "mse", spec([3], [2]))
    assert "Own defines cannot take x of shape [?,3] and y of shape [?,2]" in message
    message = refusal(models.from_keras_model, own(1), "mse", spec([3], []))
    assert "pairs each example with every other" in message


def test_a_loss_over_pairs_of_examples_is_left_alone(keras):
    def partial_likelihood(labels, outputs):
        times, risks = labels[:, 0], outputs[:, 0]
        at_risk = tf.cast(times >= times[:, None], tf.float32)
        return tf.math.log(tf.reduce_sum(at_risk * tf.exp(risks), 1)) - risks

    assert_trains_as_fit(keras, dense(keras, 1), partial_likelihood, dataset())


def test_a_rounds_data_of_another_shape(keras):
    wrapped = models.from_keras_model(dense(keras, 2), "mse", dataset().element_spec)
    process = algorithms.build_weighted_fed_avg(wrapped, SGD)
    with pytest.raises((TypeError, ValueError), match=r"float32\[\?,2\]") as caught:
        process.next(process.initialize(), [dataset(X, np.ascontiguousarray(Y[:, 0]))])
    assert "float32[?]" in str(caught.value)


def test_an_unknown_name_is_shown_with_the_users_line(keras):
    assert "msee" in refusal(models.from_keras_model, dense(keras, 2), "msee", spec([3], [2]))
