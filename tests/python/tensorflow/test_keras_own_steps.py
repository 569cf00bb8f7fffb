"""Models with a `train_step`, `test_step` or `compute_loss` of their own, against `Model.fit`."""

import pytest
import tensorflow as tf

from hansa.learning import algorithms, models
from tests.python.tensorflow.fitting import (
    X,
    Y,
    assert_same,
    assert_trains_as_fit,
    dataset,
    federate,
    fit,
    stack,
)

SPEC = dataset().element_spec


def with_methods(keras, **methods):
    layers = keras.layers.BatchNormalization(), keras.layers.Dense(2, kernel_regularizer="l2")
    return stack(keras, *layers, kind=type("Own", (keras.Model,), methods))


def errors(keras):
    return lambda: [keras.metrics.MeanAbsoluteError("error")]


def descend(model, x, y):
    """Gives the loss and the gradients with their weights."""
    with tf.GradientTape() as tape:
        loss = 3 * tf.reduce_mean(tf.abs(model(x, training=True) - y))
    weights = model.trainable_weights
    return loss, list(zip(tape.gradient(loss, weights), weights, strict=True))


def test_the_gradients_and_numbers_are_the_steps_own(keras):
    @tf.function
    def train_step(self, batch):
        loss, pairs = descend(self, *batch)
        self.optimizer.apply_gradients([(tf.sign(slope), weight) for slope, weight in pairs[1:]])
        return {"loss": loss, "rows": tf.shape(batch[0])[0]}

    model, loss = with_methods(keras, train_step=train_step), keras.losses.MeanSquaredError()
    weights, report = federate(
        model, loss, dataset(), metrics=errors(keras)(), average_statistics=True
    )
    fit(model, keras.optimizers.SGD(0.1), loss, dataset())
    assert_same(
        [*weights.trainable, *weights.non_trainable],
        [*model.trainable_weights, *model.non_trainable_weights],
    )
    assert report["rows"] == pytest.approx((4 * 4 + 4 * 4 + 2 * 2) / 10)
    assert report["loss"] == pytest.approx(3 * report["error"], rel=1e-5)


def test_a_step_that_changes_the_batch_and_calls_kerass(keras):
    def train_step(self, batch):
        x, y = batch
        return keras.Model.train_step(self, (2 * x, y + 1, tf.abs(x[:, 0])))

    model, loss = with_methods(keras, train_step=train_step), keras.losses.MeanSquaredError()
    report, history = assert_trains_as_fit(keras, model, loss, dataset(), errors(keras))
    assert report["error"] == pytest.approx(history["error"], rel=1e-5)


def test_a_step_that_updates_each_compiled_metric(keras):
    def train_step(self, batch):
        x, y = batch
        with tf.GradientTape() as tape:
            outputs = self(x, training=True)
            loss = self.compute_loss(y=y, y_pred=outputs)
        weights = self.trainable_variables
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        for metric in self.metrics:
            if metric.name == "loss":
                metric.update_state(loss)
            else:
                metric.update_state(y, 2 * outputs)
        return {metric.name: metric.result() for metric in self.metrics}

    model, loss = with_methods(keras, train_step=train_step), keras.losses.MeanSquaredError()
    data = dataset(X[:8], Y[:8])
    report, history = assert_trains_as_fit(keras, model, loss, data, errors(keras))
    # Keras 2 lists no compiled metric before it has been built.
    if keras.__name__ == "keras":
        assert report["error"] == pytest.approx(history["error"], rel=1e-5)


def test_a_model_with_trackers_and_no_call(keras):
    class Coder(keras.Model):
        def __init__(self):
            super().__init__()
            self.network = stack(keras, keras.layers.Dense(2))
            self.total, self.half = keras.metrics.Mean("total"), keras.metrics.Mean("half")

        def train_step(self, batch):
            loss, pairs = descend(self.network, *batch)
            self.optimizer.apply_gradients(pairs)
            self.total.update_state(loss)
            self.half.update_state(loss / 2)
            return {"loss": self.total.result(), "half": self.half.result()}

    loss, data = keras.losses.MeanSquaredError(), dataset(X[:8], Y[:8])
    with pytest.raises(ValueError, match="would see nothing"):
        federate(Coder(), loss, data, metrics=errors(keras)())
    report, history = assert_trains_as_fit(keras, Coder(), loss, data)
    assert report["half"] == pytest.approx(history["half"], rel=1e-5)


def test_a_step_that_moves_the_weights_for_a_second_gradient(keras):
    def train_step(self, batch):
        loss, first = descend(self, *batch)
        for slope, weight in first:
            weight.assign_add(0.3 * slope)
        _, second = descend(self, *batch)
        for slope, weight in first:
            weight.assign_sub(0.2 * slope)
        self.optimizer.apply_gradients(second)
        return {"loss": loss}

    model, loss = with_methods(keras, train_step=train_step), keras.losses.MeanSquaredError()
    weights, _ = federate(model, loss, dataset())
    fit(model, keras.optimizers.SGD(0.1), loss, dataset())
    assert_same(weights.trainable, model.trainable_weights)


def test_compute_loss_and_test_step(keras):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
        return tf.reduce_mean(tf.abs(y[0] * y[1] - y_pred)) + tf.add_n(self.losses)

    def test_step(self, batch):
        return {"loss": tf.reduce_mean(self(batch[0]))}

    model = with_methods(keras, compute_loss=compute_loss, test_step=test_step)
    loss, data = keras.losses.MeanSquaredError(), dataset(X, (Y, Y))
    evaluate = algorithms.build_evaluation(models.from_keras_model(model, loss, data.element_spec))
    weights, _ = federate(model, loss, data)
    fit(model, keras.optimizers.SGD(0.1), loss, data)
    assert_same(weights.trainable, model.trainable_weights)
    weights = models.ModelWeights.from_model(model).convert_variables_to_arrays()
    assert evaluate(weights, [data])["loss"] == pytest.approx(model(X).numpy().mean(), abs=1e-6)


def test_forward_pass_has_the_steps_gradients(keras):
    def train_step(self, batch):
        loss, pairs = descend(self, *batch)
        self.optimizer.apply_gradients(pairs)
        return {"loss": loss}

    model = with_methods(keras, train_step=train_step)
    wrapped = models.from_keras_model(model, keras.losses.MeanSquaredError(), SPEC)
    with tf.GradientTape() as tape:
        loss = wrapped.forward_pass((X, Y)).loss
    wanted = [slope for slope, _ in descend(model, X, Y)[1]]
    assert_same(tape.gradient(loss, wrapped.trainable_variables), wanted)


def twice(model, pairs):
    model.optimizer.apply_gradients(pairs)
    model.optimizer.apply_gradients(pairs)


def then_clip(model, pairs):
    model.optimizer.apply_gradients(pairs)
    pairs[0][1].assign(tf.clip_by_value(pairs[0][1], -1, 1))


def in_a_branch(model, pairs):
    tf.cond(pairs[0][0][0] > 0, lambda: model.optimizer.apply_gradients(pairs), lambda: None)


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (twice, "must apply gradients once"),
        (in_a_branch, "in no branch"),
        (then_clip, "after it applies the gradients"),
        (lambda model, pairs: None, "no gradients"),
        (lambda model, pairs: model.optimizer.learning_rate, "self.optimizer.learning_rate"),
    ],
)
def test_a_step_that_cannot_be_followed_is_refused(keras, finish, message):
    def train_step(self, batch):
        loss, pairs = descend(self, *batch)
        finish(self, pairs)
        return {"loss": loss}

    model = with_methods(keras, train_step=train_step)
    with pytest.raises(ValueError, match=f"the step that Own defines: .*{message}"):
        models.from_keras_model(model, keras.losses.MeanSquaredError(), SPEC)
    assert getattr(model, "optimizer", None) is None


def test_the_other_kinds_of_model_refuse_own_methods(keras, tmp_path):
    model, loss = with_methods(keras, test_step=lambda *_: {}), keras.losses.MeanSquaredError()
    with pytest.raises(ValueError, match="its own test_step, which a functional model"):
        models.functional_model_from_keras(model, loss, SPEC)
    with pytest.raises(ValueError, match="its own test_step, which a ReconstructionModel"):
        models.ReconstructionModel.from_keras_model_and_layers(
            model, global_layers=model.layers, local_layers=[], input_spec=SPEC
        )
    wrapped = models.from_keras_model(with_methods(keras, predict_step=lambda *_: 0), loss, SPEC)
    with pytest.raises(ValueError, match="its own predict_step"):
        models.save_model_file(wrapped, tmp_path / "model.hansa")
