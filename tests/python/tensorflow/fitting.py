"""One client's round beside an epoch of Keras's own `Model.fit`."""

import numpy as np
import tensorflow as tf

from hansa.learning import algorithms, models, optimizers

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(10, 3)).astype("f")
Y = RANDOM.normal(size=(10, 2)).astype("f")
SGD = optimizers.build_sgdm(0.1)


def dataset(x=X, y=Y):
    """The last batch is short."""
    return tf.data.Dataset.from_tensor_slices((x, y)).batch(4)


def seeded(model):
    """With the same trainable weights each time."""
    random = np.random.default_rng(1)
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.5, weight.shape).astype("f"))
    return model


def stack(keras, *layers, kind=None):
    """Of the class `kind`, on three features."""
    x = outputs = keras.Input((3,))
    for layer in layers:
        outputs = layer(outputs)
    return seeded((kind or keras.Model)(x, outputs))


def normalized_dense(keras, units):
    """A layer whose forward pass changes its kernel. tf-keras 2.22 cannot build its own."""
    if keras.__name__ == "keras":
        return keras.layers.SpectralNormalization(keras.layers.Dense(units))

    class Normalized(keras.layers.Dense):
        def call(self, x, training=False):
            if training:
                self.kernel.assign(self.kernel / tf.norm(self.kernel))
            return super().call(x)

    return Normalized(units)


def one_round(process, data):
    state, report = process.next(process.initialize(), [data])
    return process.get_model_weights(state), report["client_work"]["train"]


def federate(model, loss, data, optimizer=SGD, metrics=(), factors=None, **options):
    wrapped = models.from_keras_model(model, loss, data.element_spec, factors, list(metrics))
    return one_round(algorithms.build_weighted_fed_avg(wrapped, optimizer, **options), data)


def fit(model, optimizer, loss, data, **options):
    """Gives the epoch's metrics."""
    model.compile(optimizer, loss, jit_compile=False, **options)
    history = model.fit(data, shuffle=False, verbose=0).history
    return {name: values[0] for name, values in history.items()}


def assert_same(found, wanted, tolerance=1e-5):
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_allclose(one, np.array(other), atol=tolerance)


def assert_trains_as_fit(keras, model, loss, data, metrics=list, factors=None):
    """Gives the metrics of both."""
    weights, report = federate(model, loss, data, SGD, metrics(), factors)
    options = {"metrics": metrics() or None, "loss_weights": factors}
    history = fit(model, keras.optimizers.SGD(0.1), loss, data, **options)
    assert_same(weights.trainable, model.trainable_weights)
    np.testing.assert_allclose(report["loss"], history["loss"], rtol=1e-5)
    return report, history


def assert_reconstructs_as_fit(keras, model, make_optimizer):
    """The first of the model's two layers is local, and trains before the other."""
    local, shared = model.layers[1:]
    parts = models.ReconstructionModel.from_keras_model_and_layers(
        model, global_layers=[shared], local_layers=[local], input_spec=dataset().element_spec
    )
    process = algorithms.build_fed_recon(
        parts,
        loss_fn=keras.losses.MeanSquaredError,
        client_optimizer_fn=make_optimizer,
        reconstruction_optimizer_fn=make_optimizer,
        dataset_split_fn=parts.simple_dataset_split_fn,
    )
    weights, _ = one_round(process, dataset())
    for trained in (local, shared):
        local.trainable, shared.trainable = trained is local, trained is shared
        fit(model, make_optimizer(), "mse", dataset())
    assert_same(weights.trainable, shared.weights)
