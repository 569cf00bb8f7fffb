"""Trains a Keras GRU to predict the next character, with a client for each file of text."""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf

import hansa as tff

keras = tf.keras
ALPHABET = 128
STEPS = 40


def encode(text):
    return np.frombuffer(text.encode("ascii", "replace"), np.uint8).astype(np.int32)


def to_dataset(text):
    """Each example is a run of characters, and its labels are the same run moved on by one."""
    runs = tf.data.Dataset.from_tensor_slices(encode(" ".join(text.split())))
    runs = runs.batch(STEPS + 1, drop_remainder=True).shuffle(1000).batch(8)
    return runs.map(lambda batch: (batch[:, :-1], batch[:, 1:]))


def make_network(units):
    return keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            keras.layers.Embedding(ALPHABET, 16),
            keras.layers.GRU(units, return_sequences=True),
            keras.layers.Dense(ALPHABET),
        ]
    )


def continue_text(network, text, length):
    logits_of = tf.function(network, input_signature=[tf.TensorSpec([1, None], tf.int32)])
    for _ in range(length):
        logits = logits_of(encode(text[-STEPS:])[None])[:, -1]
        text += chr(int(tf.random.categorical(2 * logits, 1)[0, 0]))
    return text


def read_texts(options):
    if options.short:
        return [f"the {animal} sleeps in the sun. " * 60 for animal in ("cat", "dog", "fox")]
    files = sorted(path for path in options.texts.glob("*") if path.is_file())
    if not files:
        raise SystemExit(f"{options.texts} holds no file: name a folder with --texts")
    return [path.read_text(encoding="utf-8") for path in files]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--texts",
        type=Path,
        default=Path("/usr/share/common-licenses"),
        help="a folder with a file for each client (default: %(default)s)",
    )
    parser.add_argument("--short", action="store_true", help="a brief run on generated text")
    options = parser.parse_args()
    rounds, units = (10, 32) if options.short else (15, 128)
    clients = [to_dataset(text) for text in read_texts(options)]

    def model_fn():
        return tff.learning.models.from_keras_model(
            make_network(units),
            loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            input_spec=clients[0].element_spec,
            metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")],
        )

    process = tff.learning.algorithms.build_weighted_fed_avg(
        model_fn, client_optimizer_fn=tff.learning.optimizers.build_adam(0.01)
    )
    state = process.initialize()
    for number in range(1, rounds + 1):
        state, metrics = process.next(state, clients)
        seen = metrics["client_work"]["train"]
        print(f"round {number}: loss {seen['loss']:.3f}, accuracy {seen['accuracy']:.1%}")

    network = make_network(units)
    process.get_model_weights(state).assign_weights_to(network)
    print(repr(continue_text(network, "the ", 200)))


if __name__ == "__main__":
    main()
