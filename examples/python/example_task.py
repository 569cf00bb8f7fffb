"""A small model and ten clients, for the examples that are about something else."""

import example_data
import tensorflow as tf

import hansa as tff


def linear_model():
    layers = tf.keras.layers
    scores = layers.Dense(example_data.CLASSES, kernel_initializer="zeros")
    return tff.learning.models.from_keras_model(
        tf.keras.Sequential([tf.keras.Input((28, 28)), layers.Flatten(), scores]),
        loss=tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        input_spec=(tf.TensorSpec([None, 28, 28]), tf.TensorSpec([None], tf.int32)),
        metrics=[tf.keras.metrics.SparseCategoricalAccuracy("accuracy")],
    )


def client_datasets(options):
    shares = example_data.split_at_random(example_data.load(options)[0], 10)
    return [tf.data.Dataset.from_tensor_slices(tuple(share)).batch(20) for share in shares]
