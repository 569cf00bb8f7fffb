"""Trains a model that is too large to send whole: each client fetches only the rows that it needs.

The model tags a message as one of a few topics by summing a row of scores for each of its words.
A client asks for the rows of its most frequent words with `federated_select`, trains those, and
sends back a sparse update. The messages are generated, so this example reads no files.
"""

import argparse
import collections

import numpy as np
import tensorflow as tf

import hansa as tff

VOCABULARY, TOPICS, WORDS_PER_MESSAGE = 20_000, 4, 8
ROWS_PER_CLIENT = 48
CLIENT_RATE = 5.0

BATCHES = tff.SequenceType(
    collections.OrderedDict(words=(np.int32, [None, WORDS_PER_MESSAGE]), topic=(np.int32, [None]))
)
TABLE = tff.TensorType(np.float32, [VOCABULARY, TOPICS])
ROW = tff.TensorType(np.float32, [TOPICS])
KEYS = tff.TensorType(np.int32, [ROWS_PER_CLIENT])
UPDATE = tff.to_type((KEYS, tff.TensorType(np.float32, [ROWS_PER_CLIENT, TOPICS])))


@tff.tensorflow.computation(BATCHES)
def frequent_words(batches):
    def count(counts, batch):
        return counts + tf.math.bincount(batch["words"], minlength=VOCABULARY, maxlength=VOCABULARY)

    counts = batches.reduce(tf.zeros([VOCABULARY], tf.int32), count)
    return tf.ensure_shape(tf.math.top_k(counts, ROWS_PER_CLIENT).indices, KEYS.shape)


@tff.tensorflow.computation(TABLE, np.int32)
def select_row(table, key):
    return tf.gather(table, key)


@tff.tensorflow.computation(KEYS, tff.SequenceType(ROW), BATCHES)
def train_rows(keys, rows, batches):
    received = rows.batch(ROWS_PER_CLIENT, drop_remainder=True).get_single_element()

    def step(current, batch):
        # How often each message has each of the client's words. Its other words count for nothing.
        matches = tf.equal(batch["words"][..., None], keys)
        counts = tf.reduce_sum(tf.cast(matches, tf.float32), axis=1)
        with tf.GradientTape() as tape:
            tape.watch(current)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                batch["topic"], counts @ current
            )
            loss = tf.reduce_mean(losses)
        return current - CLIENT_RATE * tape.gradient(loss, current)

    return keys, batches.reduce(received, step) - received


@tff.tensorflow.computation(TABLE, UPDATE)
def add_update(total, update):
    keys, changes = update
    return tf.tensor_scatter_nd_add(total, keys[:, None], changes)


@tff.federated_computation(
    tff.FederatedType(TABLE, tff.SERVER), tff.FederatedType(BATCHES, tff.CLIENTS)
)
def train_round(table, data):
    keys = tff.federated_map(frequent_words, data)
    largest_key = tff.federated_value(VOCABULARY - 1, tff.SERVER)
    rows = tff.federated_select(keys, largest_key, table, select_row)
    total = tff.federated_aggregate(
        tff.federated_map(train_rows, (keys, rows, data)),
        zero=tff.tensorflow.computation(lambda: tf.zeros(TABLE.shape))(),
        accumulate=add_update,
        merge=tff.tensorflow.computation(lambda a, b: a + b, TABLE, TABLE),
        report=tff.tensorflow.computation(lambda whole: whole, TABLE),
    )
    clients = tff.federated_sum(tff.federated_value(1.0, tff.CLIENTS))
    add_mean = tff.tensorflow.computation(lambda old, change, count: old + change / count)
    return tff.federated_map(add_mean, (table, total, clients))


def generate_messages(random, count):
    """A word's rank is Zipf-distributed, and most words are those of the message's topic."""
    topic = random.integers(TOPICS, size=count)
    shape = count, WORDS_PER_MESSAGE
    owner = np.where(
        random.random(shape) < 0.6, topic[:, None], random.integers(TOPICS, size=shape)
    )
    rank = (random.zipf(1.4, shape) - 1) % (VOCABULARY // TOPICS)
    words = rank * TOPICS + owner
    return collections.OrderedDict(words=words.astype(np.int32), topic=topic.astype(np.int32))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="fewer clients and rounds")
    population, cohort, rounds = (10, 5, 3) if parser.parse_args().short else (200, 20, 30)
    tff.backends.native.set_execution_context(engine="native")
    random = np.random.default_rng(0)
    clients = [
        tf.data.Dataset.from_tensor_slices(generate_messages(random, 64)).batch(16)
        for _ in range(population)
    ]
    test = generate_messages(random, 2000)
    print(f"Each client receives {ROWS_PER_CLIENT} of the model's {VOCABULARY} rows.")

    table = np.zeros(TABLE.shape, np.float32)
    for done in range(rounds):
        chosen = random.choice(population, cohort, replace=False)
        table = train_round(table, [clients[index] for index in chosen])
        accuracy = np.mean(table[test["words"]].sum(axis=1).argmax(axis=1) == test["topic"])
        trained = np.count_nonzero(table.any(axis=1))
        print(f"round {done + 1}: accuracy {accuracy:.3f}, with {trained} rows trained")
    np.testing.assert_array_less(0.8, accuracy, err_msg="the model did not learn")


if __name__ == "__main__":
    main()
