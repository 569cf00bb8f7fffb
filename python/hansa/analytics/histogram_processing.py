"""Histograms as pairs of TensorFlow tensors."""

from __future__ import annotations

from typing import Any

from hansa.tensorflow._module import tf

__all__ = ["threshold_histogram"]


def threshold_histogram(
    histogram_keys: Any, histogram_values: Any, threshold: Any
) -> tuple[Any, Any]:
    """The keys and the values of the entries whose value is at least `threshold`."""
    kept = tf.where(tf.convert_to_tensor(histogram_values) >= threshold)[:, 0]
    return tf.gather(histogram_keys, kept), tf.gather(histogram_values, kept)
