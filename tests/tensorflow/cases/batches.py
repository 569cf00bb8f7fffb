"""Graphs in which shapes follow from the size of a batch, as they do in a training step."""

import numpy as np

import tensorflow as tf
from tests.tensorflow.case import function
from tests.tensorflow.cases.networks import lstm_inputs, small

raw = tf.raw_ops


@function("an LSTM over a batch", tolerance=64)
def _(d):
    inputs = lstm_inputs(d)
    x = tf.transpose(d.feed(inputs["x"].transpose(1, 0, 2)), [1, 0, 2])
    state = tf.zeros([tf.shape(x)[1], len(inputs["wci"])])
    inputs |= {"x": x, "cs_prev": state + 0.5, "h_prev": state, "w": d.feed(inputs["w"])}
    trace = raw.BlockLSTMV2(**inputs)
    grads = {"cs_grad": trace.h, "h_grad": tf.ones_like(trace.h), "use_peephole": False}
    return trace.h, tuple(raw.BlockLSTMGradV2(**inputs, **trace._asdict(), **grads))


@function("an LSTM that stops early", tolerance=64, xla_only=True)
def _(d):
    inputs = lstm_inputs(d)
    inputs["seq_len_max"] = np.int64(d.rarely(9, d.int(1, len(inputs["x"]))))
    inputs = {name: d.feed(x) for name, x in inputs.items()}
    trace = raw.BlockLSTMV2(**inputs)
    grads = {"cs_grad": trace.h, "h_grad": tf.ones_like(trace.h), "use_peephole": False}
    return tuple(trace), tuple(raw.BlockLSTMGradV2(**inputs, **trace._asdict(), **grads))


@function("a step with batch norm and dropout", tolerance=64)
def _(d):
    batch = d.int(2, 5)
    images, labels = d.feed(small(d, [batch, 6, 6, 2])), d.feed(d.ints([batch], 0, 2))
    weights = [d.feed(small(d, shape)) for shape in ([3, 3, 2, 4], [4], [4], [36, 3])]
    with tf.GradientTape() as tape:
        tape.watch(weights)
        x = tf.nn.conv2d(images, weights[0], 1, "SAME")
        x, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, weights[1], weights[2])
        x = tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "VALID")
        x = tf.nn.experimental.stateless_dropout(x, 0.25, d.feed(d.ints([2], 0, 99)), "philox")
        logits = tf.reshape(x, [tf.shape(x)[0], 36]) @ weights[3]
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    return loss, mean, variance, tape.gradient(loss, weights)


@function("a step with embeddings and attention", tolerance=64)
def _(d):
    tokens = d.feed(d.ints([d.int(2, 5), 6], 0, 8))
    weights = [d.feed(small(d, shape)) for shape in ([9, 4], [4, 2, 3])]
    with tf.GradientTape() as tape:
        tape.watch(weights)
        x = tf.gather(weights[0], tokens)
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        heads = tf.einsum("btd,dhk->bhtk", (x - mean) * tf.math.rsqrt(variance + 0.1), weights[1])
        mixed = tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True)) @ heads
        rows = tf.reshape(tf.transpose(mixed, [2, 0, 1, 3]), [-1, 6])
        places = tf.cast(tf.range(tf.shape(rows)[0]), tf.float32)
        loss = tf.reduce_mean(tf.reduce_sum(tf.square(rows[:, 1:]), 1) * tf.cos(places))
    return loss, [tf.convert_to_tensor(grad) for grad in tape.gradient(loss, weights)]


@function("draws for each row of a batch", dtypes=[tf.float32, tf.float64])
def _(d):
    rows, seed = d.feed(d.tensor([d.int(2, 9), 3])), d.feed(d.ints([2], 0, 99))
    like = {"shape": [5, tf.shape(rows)[0]], "seed": seed, "dtype": d.dtype}
    return (
        raw.StatelessRandomUniform(**like),
        raw.StatelessRandomNormal(**like),
        raw.StatelessTruncatedNormal(**like),
    )
