"""The learning builders, on Keras models with fixed weights."""

import collections

import numpy as np
import tensorflow as tf

RTOL = 1e-4
SPEC = collections.OrderedDict(x=tf.TensorSpec([None, 4]), y=tf.TensorSpec([None], tf.int32))
COMPUTATIONS = (
    "initialize",
    "next",
    "get_model_weights",
    "set_model_weights",
    "get_hparams",
    "set_hparams",
)
keras = tf.keras


def network():
    def dense(inputs, units, activation):
        kernel = np.sin(np.arange(inputs * units)).reshape(inputs, units)
        return keras.layers.Dense(
            units,
            activation,
            kernel_initializer=keras.initializers.Constant(kernel.tolist()),
        )

    return keras.Sequential([keras.Input((4,)), dense(4, 5, "tanh"), dense(5, 3, "softmax")])


def clients():
    random = np.random.default_rng(0)

    def client(size):
        x, y = random.random((size, 4), "f"), random.integers(3, size=size, dtype=np.int32)
        return tf.data.Dataset.from_tensor_slices(collections.OrderedDict(x=x, y=y)).batch(4)

    return [client(size) for size in (10, 3)]


def processes(tff):
    models, algorithms = tff.learning.models, tff.learning.algorithms
    optimizers = tff.learning.optimizers
    loss, accuracy = (
        keras.losses.SparseCategoricalCrossentropy,
        keras.metrics.SparseCategoricalAccuracy,
    )
    sgd, momentum = optimizers.build_sgdm(0.1), optimizers.build_sgdm(0.1, 0.9)

    def model_fn():
        return models.from_keras_model(network(), loss(), SPEC, metrics=[accuracy()])

    def rate(rounds_done):
        return 0.1 / tf.cast(rounds_done + 1, tf.float32)

    functional = models.functional_model_from_keras(
        network, loss(), SPEC, collections.OrderedDict(accuracy=accuracy)
    )
    yield (
        "fed_avg",
        algorithms.build_weighted_fed_avg(model_fn, momentum, optimizers.build_adam(0.01)),
    )
    yield (
        "functional",
        algorithms.build_unweighted_fed_avg(
            functional, optimizers.build_adagrad(0.1), optimizers.build_yogi(0.01)
        ),
    )
    yield (
        "schedule",
        algorithms.build_weighted_fed_avg_with_optimizer_schedule(
            model_fn, rate, optimizers.build_sgdm, optimizers.build_rmsprop(0.01)
        ),
    )
    # TFF's proximal term has the opposite sign to the paper's and to ours.
    yield (
        "fed_prox",
        algorithms.build_weighted_fed_prox(model_fn, 0.0, sgd, optimizers.build_adamw(0.01)),
    )
    yield "fed_sgd", algorithms.build_fed_sgd(model_fn)
    yield "mime_lite", algorithms.build_weighted_mime_lite(model_fn, momentum)
    yield (
        "mime_lite_schedule",
        algorithms.build_mime_lite_with_optimizer_schedule(model_fn, rate, momentum),
    )
    yield (
        "secure_metrics",
        algorithms.build_weighted_fed_avg(
            model_fn, sgd, metrics_aggregator=tff.learning.metrics.secure_sum_then_finalize
        ),
    )
    yield "fed_eval", algorithms.build_fed_eval(model_fn)


def results(tff):
    found = {}
    for name, process in processes(tff):
        # Its state is laid out differently, and it reports the rate.
        differs = name == "mime_lite_schedule"
        for part in () if differs else COMPUTATIONS:
            found[f"{name}.{part}"] = str(getattr(process, part).type_signature)
        # TFF's default runtime has no secure sum.
        if name == "secure_metrics":
            continue
        state = process.initialize()
        for number in range(2):
            state, metrics = process.next(state, clients())
            found[f"{name} {number}"] = metrics["client_work"]["train"] if differs else metrics
        found[f"{name} state"] = state.global_model_weights if differs else state
    return found
