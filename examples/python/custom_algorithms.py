"""Federated averaging from its parts: TensorFlow for the local work, and operators to join it.

Each of ten clients holds the images of one class. On MNIST, the five losses are checked against
those that TFF's tutorial on custom algorithms publishes.
"""

import collections

import example_data
import numpy as np
import tensorflow as tf

import hansa as tff

PUBLISHED_MNIST_LOSSES = [21.605524, 20.365679, 19.274801, 18.311110, 17.457256]
FIRST_MNIST_LABELS = [5, 0, 4, 1, 9, 2, 1, 3, 1, 4]

BATCH = tff.to_type(collections.OrderedDict(x=(np.float32, [None, 784]), y=(np.int32, [None])))
MODEL = tff.to_type(
    collections.OrderedDict(kernel=(np.float32, [784, 10]), bias=(np.float32, [10]))
)
BATCHES = tff.SequenceType(BATCH)
SERVER_MODEL = tff.FederatedType(MODEL, tff.SERVER)
CLIENT_BATCHES = tff.FederatedType(BATCHES, tff.CLIENTS)


def cross_entropy(model, batch):
    logits = batch["x"] @ model["kernel"] + model["bias"]
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(batch["y"], logits))


@tff.tensorflow.computation(MODEL, BATCH, np.float32)
def descend(model, batch, rate):
    with tf.GradientTape() as tape:
        tape.watch(model)
        loss = cross_entropy(model, batch)
    slopes = tape.gradient(loss, model)
    return tf.nest.map_structure(lambda weight, slope: weight - rate * slope, model, slopes)


@tff.federated_computation(MODEL, np.float32, BATCHES)
def train_client(model, rate, batches):
    # A computation may use the values of those around it, as this one uses `rate`.
    @tff.federated_computation(MODEL, BATCH)
    def step(current, batch):
        return descend(current, batch, rate)

    return tff.sequence_reduce(batches, model, step)


@tff.federated_computation(MODEL, BATCHES)
def client_loss(model, batches):
    batch_loss = tff.tensorflow.computation(cross_entropy, MODEL, BATCH)
    loss_of_model = tff.federated_computation(lambda batch: batch_loss(model, batch), BATCH)
    return tff.sequence_sum(tff.sequence_map(loss_of_model, batches))


@tff.federated_computation(SERVER_MODEL, tff.FederatedType(np.float32, tff.SERVER), CLIENT_BATCHES)
def train_round(model, rate, data):
    sent = tff.federated_broadcast(model), tff.federated_broadcast(rate)
    return tff.federated_mean(tff.federated_map(train_client, (*sent, data)))


@tff.federated_computation(SERVER_MODEL, CLIENT_BATCHES)
def mean_loss(model, data):
    losses = tff.federated_map(client_loss, (tff.federated_broadcast(model), data))
    return tff.federated_mean(losses)


def to_batches(images, size):
    examples = collections.OrderedDict(x=images.pixels.reshape(-1, 784), y=images.labels)
    return tf.data.Dataset.from_tensor_slices(examples).batch(size)


def main():
    options = example_data.parser(__doc__).parse_args()
    tff.backends.native.set_execution_context(engine="native")
    train, _ = example_data.load(options)
    clients = example_data.split_by_label(train, most=1000)
    data = [to_batches(images, 10 if options.short else 100) for images in clients]
    print(train_round.type_signature.formatted_representation())

    model = {"kernel": np.zeros((784, 10), np.float32), "bias": np.zeros(10, np.float32)}
    losses = [mean_loss(model, data)]
    for done in range(5):
        model = train_round(model, 0.1 * 0.9**done, data)
        losses.append(mean_loss(model, data))
        print(f"round {done + 1}: loss {losses[-1]:.6f}")

    np.testing.assert_array_less(losses[1:], losses[:-1], err_msg="the loss did not fall")
    if train.labels[:10].tolist() == FIRST_MNIST_LABELS:
        np.testing.assert_allclose(losses[1:], PUBLISHED_MNIST_LOSSES, rtol=1e-5)
        print("These are the losses that TFF publishes for MNIST.")


if __name__ == "__main__":
    main()
