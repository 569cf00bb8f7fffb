"""Builds an algorithm from the core operators: clients train a Keras model, and vote on signs.

Each client sends only the sign of each weight's change. The server moves each weight one step in
the direction that most clients chose.
"""

import example_data
import tensorflow as tf

import hansa as tff

keras = tf.keras
BATCH = tf.TensorSpec([None, 28, 28]), tf.TensorSpec([None], tf.int32)
SERVER_STEP = 0.003


def make_network():
    return keras.Sequential(
        [keras.Input((28, 28)), keras.layers.Flatten(), keras.layers.Dense(example_data.CLASSES)]
    )


def model_fn():
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return tff.learning.models.from_keras_model(make_network(), loss, BATCH)


@tff.tensorflow.computation
def first_weights():
    return model_fn().trainable_variables


WEIGHTS = first_weights.type_signature.result
BATCHES = tff.SequenceType(BATCH)


@tf.function
def vote(model, weights, batches):
    variables = model.trainable_variables
    for variable, weight in zip(variables, weights, strict=True):
        variable.assign(weight)
    optimizer = tff.learning.optimizers.build_sgdm(0.05, momentum=0.9)
    state = optimizer.initialize([tf.TensorSpec.from_tensor(weight) for weight in weights])
    for batch in iter(batches):
        with tf.GradientTape() as tape:
            loss = model.forward_pass(batch).loss
        state, moved = optimizer.next(state, variables, tape.gradient(loss, variables))
        for variable, weight in zip(variables, moved, strict=True):
            variable.assign(weight)
    return [tf.sign(new - old) for new, old in zip(variables, weights, strict=True)]


@tff.tensorflow.computation(WEIGHTS, BATCHES)
def client_vote(weights, batches):
    return vote(model_fn(), weights, batches)


@tff.tensorflow.computation(WEIGHTS, WEIGHTS)
def follow_majority(weights, tally):
    return [w + SERVER_STEP * tf.sign(votes) for w, votes in zip(weights, tally, strict=True)]


@tff.federated_computation
def initialize():
    return tff.federated_eval(first_weights, tff.SERVER)


@tff.federated_computation(
    tff.FederatedType(WEIGHTS, tff.SERVER), tff.FederatedType(BATCHES, tff.CLIENTS)
)
def run_round(weights, data):
    votes = tff.federated_map(client_vote, (tff.federated_broadcast(weights), data))
    return tff.federated_map(follow_majority, (weights, tff.federated_sum(votes)))


def main():
    options = example_data.parser(__doc__).parse_args()
    train, test = example_data.load(options)
    clients = [
        tf.data.Dataset.from_tensor_slices(tuple(share)).take(500).batch(20)
        for share in example_data.split_at_random(train, 11)
    ]
    process = tff.templates.IterativeProcess(initialize, run_round)
    print(process.next.type_signature)

    network, weights = make_network(), process.initialize()
    for number in range(1, (10 if options.short else 50) + 1):
        weights = process.next(weights, clients)
        if number % 5 == 0:
            network.set_weights(weights)
            correct = network(test.pixels).numpy().argmax(axis=1) == test.labels
            print(f"round {number}: test accuracy {correct.mean():.1%}")


if __name__ == "__main__":
    main()
