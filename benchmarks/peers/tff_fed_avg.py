"""Federated averaging in TensorFlow Federated 0.87, with oneDNN's kernels on."""

from collections import OrderedDict
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from benchmarks.peers.clock import Clock
from benchmarks.peers.job import Job, Table, read_job

LAYERS = {
    "flatten": "Flatten",
    "dense": "Dense",
    "conv2d": "Conv2D",
    "max_pool2d": "MaxPool2D",
    "dropout": "Dropout",
    "embedding": "Embedding",
    "lstm": "LSTM",
    "gru": "GRU",
}


def make_layer(layer: Table) -> Any:
    options = {key: value for key, value in layer.items() if key != "kind"}
    return getattr(tf.keras.layers, LAYERS[layer["kind"]])(**options)


def make_keras(job: Job) -> Any:
    inputs = tf.keras.Input(job.x.shape[2:], dtype=job.x.dtype)
    return tf.keras.Sequential([inputs, *map(make_layer, job.layers)])


def main() -> None:
    job = read_job(__doc__)
    tff.backends.native.set_sync_local_cpp_execution_context(
        max_concurrent_computation_calls=job.threads
    )

    def dataset(client: int) -> Any:
        examples = tf.data.Dataset.from_tensor_slices(OrderedDict(x=job.x[client], y=job.y[client]))
        return examples.shuffle(job.x.shape[1]).batch(job.train["batch_size"])

    loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    spec = dataset(0).element_spec
    table, optimizers = job.optimizer, tff.learning.optimizers
    process = tff.learning.algorithms.build_weighted_fed_avg(
        lambda: tff.learning.models.from_keras_model(make_keras(job), loss, spec),
        optimizers.build_adam(table["learning_rate"])
        if table["kind"] == "adam"
        else optimizers.build_sgdm(table["learning_rate"], table.get("momentum")),
    )
    weights = tff.learning.models.ModelWeights(job.weights, [])
    state = process.set_model_weights(process.initialize(), weights)
    cohorts = [job.cohort(number) for number in range(job.rounds)]
    datasets = {client: dataset(client) for client in set().union(*cohorts)}

    def test_loss() -> float:
        model = make_keras(job)
        process.get_model_weights(state).assign_weights_to(model)
        return job.test_loss(tf.function(lambda x, y: loss(y, model(x))))

    clock = Clock(job, isolated=True)
    for cohort in cohorts:
        state = process.next(state, [datasets[client] for client in cohort]).state
        clock.round_done(test_loss)
    clock.finish()


if __name__ == "__main__":
    main()
