"""Products, convolution, max pooling and softmax. Hansa has only the layout NHWC."""

import numpy as np

import tensorflow as tf
from tests.tensorflow.case import function, op
from tests.tensorflow.draw import FLOATS


@op("MatMul", tolerance=8)
def _(d):
    rows, inner, columns = (d.rarely(0, d.choice(1, d.int(2, 40))) for _ in range(3))
    flips = {"transpose_a": d.choice(None, True), "transpose_b": d.choice(None, True)}
    a = [rows, inner][:: -1 if flips["transpose_a"] else 1]
    b = [d.rarely(3, inner), columns][:: -1 if flips["transpose_b"] else 1]
    return flips | {"a": d.tensor(a, low=-1, high=1), "b": d.tensor(b, low=-1, high=1)}


@op("BiasAdd")
def _(d):
    layout = d.choice(None, "NHWC", "NCHW")
    shape = d.shape(3 if layout == "NCHW" else 2)
    bias = d.tensor([d.rarely(2, shape[1 if layout == "NCHW" else -1])])
    return {"value": d.tensor(shape), "bias": bias, "data_format": layout}


op(
    "BiasAddGrad",
    lambda d: {"out_backprop": d.tensor(d.shape(2), low=0), "data_format": d.choice(None, "NCHW")},
    tolerance=4,
)
op("Softmax LogSoftmax", lambda d: {"logits": d.tensor(d.shape(d.rarely(0, 1)))}, tolerance=2)


@op("SparseSoftmaxCrossEntropyWithLogits", tolerance=2)
def _(d):
    rows, classes = d.shape(2, 2)
    labels = d.ints([d.rarely(2, rows)], 0, classes - d.rarely(0, 1))
    return {"features": d.tensor([rows, classes]), "labels": labels}


def window(d):
    padding = d.choice("SAME", "VALID", "EXPLICIT")
    pads = [0, 0, *(d.int(0, 1) for _ in range(4)), 0, 0] if padding == "EXPLICIT" else None
    return {
        "strides": [1, d.int(1, 3), d.int(1, 2), 1],
        "padding": padding,
        "explicit_paddings": pads,
    }


@op("Conv2D Conv2DBackpropInput Conv2DBackpropFilter", dtypes=FLOATS, tolerance=16)
def _(d):
    images = [d.rarely(0, d.int(1, 3)), d.int(5, 9), d.int(5, 9), d.choice(1, 3, 8)]
    filters = [d.int(1, 3), d.int(1, 3), images[3], d.choice(1, 4, 17)]
    attrs = window(d) | {"dilations": d.choice(None, None, [1, 2, 1, 1])}
    x, w = d.tensor(images, low=-1, high=1), d.tensor(filters, low=-1, high=1)
    if d.op == "Conv2D":
        return attrs | {"input": x, "filter": w}
    shape = tf.raw_ops.Conv2D(input=tf.zeros(images), filter=tf.zeros(filters), **attrs).shape
    attrs["out_backprop"] = d.tensor(d.rarely([1, 2, 2, 1], list(shape)), low=-1, high=1)
    if d.op == "Conv2DBackpropInput":
        return attrs | {"input_sizes": images, "filter": w}
    return attrs | {"input": x, "filter_sizes": filters}


@function("a grouped convolution", dtypes=[tf.float32, tf.float64], tolerance=16, trials=12)
def _(d):
    """TensorFlow's CPU has no gradient for it."""
    groups, depth = d.int(2, 3), d.int(1, 2)
    images = d.tensor([2, 6, 5, groups * depth], low=-1, high=1)
    filters = d.tensor([2, 3, depth, groups * d.int(1, 2)], low=-1, high=1)
    return tf.raw_ops.Conv2D(input=d.feed(images), filter=d.feed(filters), **window(d))


@op("MaxPool MaxPoolGrad")
def _(d):
    images = d.tensor([d.int(1, 3), d.int(3, 9), d.int(3, 9), d.choice(1, 3, 17)])
    attrs = window(d) | {"ksize": [1, d.int(2, 3), d.int(2, 3), 1]}
    if d.op == "MaxPool":
        return attrs | {"input": images}
    attrs |= {"padding": d.choice("SAME", "VALID"), "explicit_paddings": None}
    wide = tf.constant(images.astype("float64"))
    pooled = tf.cast(tf.raw_ops.MaxPool(input=wide, **attrs), d.dtype)
    return attrs | {"orig_input": images, "orig_output": pooled, "grad": d.tensor(pooled.shape)}


def tied_pooling(d, extents, sizes, strides):
    images = d.tensor([d.int(1, 3), *extents, d.choice(1, 3)]).round()
    attrs = {"ksize": [1, *sizes, 1], "strides": [1, *strides, 1]}
    attrs["padding"] = d.choice("SAME", "VALID") if np.all(np.less(sizes, extents)) else "SAME"
    if not d.op.endswith("Grad"):
        return attrs | {"input" if d.op == "MaxPool" else "value": images}
    pooled = tf.raw_ops.MaxPool(input=tf.constant(images), **attrs)
    attrs["grad"] = d.tensor(pooled.shape)
    if d.op == "AvgPoolGrad":
        return attrs | {"orig_input_shape": images.shape}
    return attrs | {"orig_input": images, "orig_output": pooled}


@op("MaxPool MaxPoolGrad AvgPool AvgPoolGrad", dtypes=[tf.float32], tolerance=4)
def _(d):
    """Windows that lie side by side."""
    sizes = [d.int(1, 4), d.int(1, 4)]
    return tied_pooling(d, [d.int(4, 9), d.int(4, 9)], sizes, sizes)


@op("MaxPool MaxPoolGrad AvgPool AvgPoolGrad", dtypes=[tf.float32], tolerance=16)
def _(d):
    """Windows that are long, or larger than the images."""
    extents = [d.int(18, 40), d.int(1, 5)][:: d.choice(1, -1)]
    return tied_pooling(d, extents, [d.int(17, 24), d.choice(17, 99)], [d.int(1, 9), d.int(1, 30)])


@op("MaxPoolGradGrad", dtypes=[tf.float32, tf.float64])
def _(d):
    sizes, strides = [d.int(1, 4), d.int(1, 4)], [d.int(1, 3), d.int(1, 3)]
    arguments = tied_pooling(d, [d.int(4, 9), d.int(4, 9)], sizes, strides)
    return arguments | {"grad": d.tensor(arguments["orig_input"].shape)}


@op("Conv2DBackpropInput Conv2DBackpropFilter", dtypes=FLOATS, tolerance=16, xla_only=True)
def _(d):
    """With groups."""
    groups, depth = d.int(2, 3), d.int(1, 2)
    x = d.tensor([d.int(1, 3), 6, 5, groups * depth], low=-1, high=1)
    w = d.tensor([2, 3, depth, groups * d.int(1, 2)], low=-1, high=1)
    attrs = window(d) | {"dilations": d.choice(None, [1, 2, 1, 1])}
    shape = tf.raw_ops.Conv2D(input=tf.zeros(x.shape), filter=tf.zeros(w.shape), **attrs).shape
    attrs["out_backprop"] = d.tensor(shape, low=-1, high=1)
    if d.op == "Conv2DBackpropInput":
        return attrs | {"input_sizes": x.shape, "filter": w}
    return attrs | {"input": x, "filter_sizes": w.shape}
