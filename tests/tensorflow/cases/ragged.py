"""Ragged tensors."""

import numpy as np

import tensorflow as tf
from tests.tensorflow.case import function


@function("ragged_range", trials=24)
def _(d):
    dtype, rows = (np.int32, np.int64, np.float32, np.float64)[d.int(0, 3)], d.int(0, 4)

    def numbers(low, high):
        values = np.array([d.int(low, high) for _ in range(rows + 1)], dtype)
        return d.feed(values[0] if d.flag() else values[1:])

    ranges = tf.ragged.range(numbers(-4, 4), numbers(-4, 9), numbers(-2, 3))
    return ranges.row_splits, ranges.flat_values


@function("ragged_to_dense", trials=24)
def _(d):
    outer = np.array([d.int(0, 3) for _ in range(d.int(1, 3))])
    inner = np.array([d.int(0, 3) for _ in range(outer.sum())], np.int64)
    ragged = d.feed(d.tensor([int(inner.sum()), 2], tf.int64))
    for lengths in (inner, outer):
        if d.flag():
            splits = d.feed(np.concatenate([[0], lengths.cumsum()]))
            ragged = tf.RaggedTensor.from_row_splits(ragged, splits, validate=False)
        else:
            ids = d.feed(np.repeat(np.arange(len(lengths)), lengths))
            ragged = tf.RaggedTensor.from_value_rowids(ragged, ids, len(lengths), validate=False)
    shape = [d.int(1, 4) if d.flag() else None for _ in range(3)]
    default = d.feed(d.tensor([2] if d.flag() else [], tf.int64))
    return ragged.to_tensor(default, shape=[*shape, 2] if d.flag() else None)
