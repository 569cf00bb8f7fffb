"""Keras metrics that count. Importing this imports TensorFlow."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


class NumExamplesCounter(tf.keras.metrics.Sum):  # type: ignore[misc]
    """Counts the rows of the labels."""

    def __init__(self, name: str = "num_examples", dtype: Any = "int64") -> None:
        super().__init__(name=name, dtype=tf.as_dtype(dtype).name)

    def update_state(self, y_true: Any, y_pred: Any = None, sample_weight: Any = None) -> Any:
        return super().update_state(tf.shape(tf.nest.flatten(y_true)[0])[0])


class NumBatchesCounter(tf.keras.metrics.Sum):  # type: ignore[misc]
    """Counts the batches."""

    def __init__(self, name: str = "num_batches", dtype: Any = "int64") -> None:
        super().__init__(name=name, dtype=tf.as_dtype(dtype).name)

    def update_state(self, y_true: Any, y_pred: Any = None, sample_weight: Any = None) -> Any:
        return super().update_state(1)
