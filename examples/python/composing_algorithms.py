"""Composes a learning process from ready-made parts and two of our own.

The distributor sends the weights in half precision. The finalizer takes smaller steps as the rounds
go by. The clients' work and the aggregator come from the library.
"""

import collections

import example_data
import numpy as np
import tensorflow as tf

import hansa as tff

keras = tf.keras
templates = tff.learning.templates
BATCH = tf.TensorSpec([None, 28, 28]), tf.TensorSpec([None], tf.int32)


def model_fn():
    network = keras.Sequential(
        [keras.Input((28, 28)), keras.layers.Flatten(), keras.layers.Dense(example_data.CLASSES)]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
    return tff.learning.models.from_keras_model(network, loss, BATCH, metrics=[accuracy])


def at_server(spec):
    return tff.FederatedType(spec, tff.SERVER)


def cast_to(dtype):
    return tff.tensorflow.computation(
        lambda weights: tf.nest.map_structure(lambda weight: tf.cast(weight, dtype), weights)
    )


def half_precision_distributor(weights_type):
    @tff.federated_computation
    def initialize():
        return tff.federated_value((), tff.SERVER)

    @tff.federated_computation(at_server(()), at_server(weights_type))
    def send(state, weights):
        sent = tff.federated_broadcast(tff.federated_map(cast_to(tf.float16), weights))
        received = tff.federated_map(cast_to(tf.float32), sent)
        return tff.templates.MeasuredProcessOutput(state, received, measurements=initialize())

    return templates.DistributionProcess(initialize, send)


def slowing_finalizer(weights_type):
    @tff.tensorflow.computation
    def step(rounds_done, weights, update):
        rate = tf.math.rsqrt(rounds_done + 1)
        trainable = [w - rate * u for w, u in zip(weights.trainable, update, strict=True)]
        measurements = collections.OrderedDict(rate=rate)
        return rounds_done + 1, weights._replace(trainable=trainable), measurements

    @tff.federated_computation
    def initialize():
        return tff.federated_value(0.0, tff.SERVER)

    @tff.federated_computation(*map(at_server, (np.float32, weights_type, weights_type.trainable)))
    def finalize(state, weights, update):
        return tff.templates.MeasuredProcessOutput(
            *tff.federated_map(step, (state, weights, update))
        )

    return templates.FinalizerProcess(initialize, finalize)


def build_process():
    @tff.tensorflow.computation
    def initial_weights():
        return tff.learning.models.ModelWeights.from_model(model_fn())

    weights_type = initial_weights.type_signature.result
    client_work = templates.build_model_delta_client_work(
        model_fn, tff.learning.optimizers.build_sgdm(0.1), tff.learning.ClientWeighting.NUM_EXAMPLES
    )
    aggregator = tff.learning.robust_aggregator().create(
        weights_type.trainable, tff.TensorType(np.float32)
    )
    return templates.compose_learning_process(
        initial_weights,
        half_precision_distributor(weights_type),
        client_work,
        aggregator,
        slowing_finalizer(weights_type),
    )


def main():
    options = example_data.parser(__doc__).parse_args()
    train, _ = example_data.load(options)
    clients = [
        tf.data.Dataset.from_tensor_slices(tuple(share)).batch(20)
        for share in example_data.split_at_random(train, 10)
    ]
    process = build_process()
    state = process.initialize()
    for number in range(1, (3 if options.short else 10) + 1):
        state, metrics = process.next(state, clients)
        seen, rate = metrics["client_work"]["train"], metrics["finalizer"]["rate"]
        print(f"round {number}: accuracy {seen['accuracy']:.1%}, server's rate {rate:.2f}")


if __name__ == "__main__":
    main()
