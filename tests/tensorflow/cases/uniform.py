"""Uniform random numbers, which match bit for bit."""

import numpy as np

import tensorflow as tf
from tests.tensorflow.case import op
from tests.tensorflow.draw import FLOATS


def seed(d):
    return d.ints([d.rarely(3, 2)], -(2**31), 2**31 - 1)


def shape_and_dtype(d):
    return {"shape": d.array(d.shape()), "dtype": d.dtype}


op("StatelessRandomGetKeyCounter", lambda d: {"seed": seed(d)})
op(
    "StatelessRandomUniform",
    lambda d: shape_and_dtype(d) | {"seed": seed(d)},
    tolerance=0,
    dtypes=FLOATS,
)


@op("StatelessRandomUniformV2", tolerance=0, dtypes=FLOATS)
def _(d):
    key, counter = (d.ints([size], 0, 2**63 - 1, tf.uint64) for size in (1, 2))
    return shape_and_dtype(d) | {"key": key, "counter": counter, "alg": d.choice(1, 3)}


@op("RandomUniform", tolerance=0, dtypes=FLOATS)
def _(d):
    return shape_and_dtype(d) | {"seed": d.int(1, 2**40), "seed2": d.int(0, 2**40)}


@op("StatelessRandomUniformV2", tolerance=0, dtypes=[tf.float32])
def _(d):
    """The low half of the counter overflows."""
    counter = d.ints([2], 0, 3, tf.uint64) + np.array([2**64 - 4, 0], np.uint64)
    return {"shape": [5, 7], "key": d.ints([1], 0, 99, tf.uint64), "counter": counter, "alg": 1}
