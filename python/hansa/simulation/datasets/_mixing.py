"""Datasets made from others, to study how the clients' data differs."""

from __future__ import annotations

from typing import Any

from hansa.tensorflow._client_data import ClientData
from hansa.tensorflow._module import tf


def build_dataset_mixture(a: Any, b: Any, a_probability: float, seed: int | None = None) -> Any:
    """At each position, the element of `a` with that probability, and else that of `b`.

    Without a seed, each pass chooses anew.
    """
    draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=seed is None)
    steps = 2**31

    def choose(first: Any, second: Any, draw: Any) -> Any:
        return tf.cond(draw % steps < round(a_probability * steps), lambda: first, lambda: second)

    return tf.data.Dataset.zip((a, b, draws)).map(choose)


def build_single_label_dataset(dataset: Any, label_key: Any, desired_label: Any) -> Any:
    """The examples whose `label_key` is `desired_label`."""
    return dataset.filter(lambda example: tf.equal(example[label_key], desired_label))


def build_synthethic_iid_datasets(
    client_data: ClientData, client_dataset_size: int, shuffle_buffer_size: int = 10000
) -> Any:
    """An endless dataset of windows, each of so many examples drawn from all the clients."""
    pooled = client_data.create_tf_dataset_from_all_clients()
    return pooled.shuffle(shuffle_buffer_size).repeat().window(client_dataset_size)
