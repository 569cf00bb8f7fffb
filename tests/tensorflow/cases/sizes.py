"""Array ops whose bounds follow from the size of a batch, or are computed, or are constants."""

import numpy as np

import tensorflow as tf
from tests.tensorflow.case import function

raw = tf.raw_ops


def batch(d, *sizes):
    return d.feed(d.tensor([d.int(5, 8), *sizes]))


def with_gradient(compute, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        results = compute(x)
        loss = sum(tf.reduce_sum(tf.sin(result)) for result in results)
    return results, tf.convert_to_tensor(tape.gradient(loss, x))


@function("slices of the other axes", tolerance=8)
def _(d):
    def compute(x):
        rows = tf.shape(x)[0]
        return [
            x[:, -1],
            x[..., ::-2],
            x[:rows, None, 1:3, 0],
            x[::-1, 3:0:-2],
            tf.slice(x, [0, 1, 0], [rows, 2, -1]),
        ]

    return with_gradient(compute, batch(d, 4, 3))


@function("slices of the batch", tolerance=8)
def _(d):
    def compute(x):
        y = tf.concat([x, 2 * x, tf.ones([2, 3])], 0)
        rows = tf.shape(x)[0]
        return [y[1:], y[:-1], y[rows:], y[0], y[-1], y[rows, 1:], *tf.split(y, [1, rows, -1])]

    return with_gradient(compute, batch(d, 3))


@function("slices at a computed place", tolerance=8)
def _(d):
    at = tf.argmax(tf.reduce_sum(batch(d, 3), 0), output_type=tf.int32)
    x = batch(d, 4, 3)
    indexed = with_gradient(lambda x: [x[:, at], x[:, -at, at]], x)
    return indexed, tf.slice(x, [0, at, 0], [-1, 2, 3])


@function("copies and means of a batch", tolerance=8)
def _(d):
    def compute(x):
        rows = tf.shape(x)[0]
        return [
            tf.tile(x, [2, 1, 2]),
            tf.tile(tf.reduce_sum(x, 0, keepdims=True), [rows, 1, 1]),
            tf.reduce_mean(x, [0, 2]),
            tf.reduce_max(x, 1),
            tf.pad(x, [[rows, 1], [0, 0], [1, 0]]),
            tf.concat([x, tf.ones_like(x)], -1),
            tf.cumsum(x, 0, exclusive=True, reverse=True),
        ]

    return with_gradient(compute, batch(d, 2, 3))


@function("pairs of a batch's rows", tolerance=8)
def _(d):
    def compute(x):
        rows = tf.shape(x)[0]
        pairs = tf.matmul(x, x, transpose_b=True) / 16
        return [
            tf.linalg.diag_part(pairs),
            tf.linalg.band_part(pairs, -1, 0) + tf.eye(rows),
            tf.one_hot(tf.range(rows), rows) * pairs,
            tf.gather(x, tf.argmax(x, 1), batch_dims=1),
        ]

    return with_gradient(compute, batch(d, 3))


@function("the rows of a batch that pass a test", tolerance=8)
def _(d):
    x = batch(d, 3)
    ids, places = tf.unique(tf.cast(tf.reshape(x, [-1]), tf.int32))
    totals = tf.math.unsorted_segment_sum(tf.reshape(x, [-1]), places, tf.shape(ids)[0])
    return tf.boolean_mask(x, x[:, 0] > 0), ids, totals


@function("quotients by a constant", dtypes=[tf.float32, tf.float64, tf.int32], tolerance=0)
def _(d):
    # A product with the inverse of 41 or of 49 falls short of a whole number.
    x = d.feed(d.array(d.ints([9], -9, 9) * 41 * 49, d.dtype))
    return [[x // y, x % y, raw.TruncateDiv(x=x, y=d.array(y, d.dtype))] for y in (41, -49)]


@function("several updates to one place", dtypes=[tf.float32, tf.bool], xla_only=True)
def _(d):
    indices, updates = d.feed(d.ints([9, 1], 0, 2)), d.feed(d.tensor([9, 2]))
    return tf.tensor_scatter_nd_update(np.zeros([4, 2], d.dtype.as_numpy_dtype), indices, updates)
