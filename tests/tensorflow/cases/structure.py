"""Ops that make, measure, reshape, slice and join tensors."""

import math

import tensorflow as tf
from tests.tensorflow.case import graph, op

op("Identity Snapshot StopGradient Rank", lambda d: {"input": d.tensor()})
op("IdentityN", lambda d: {"input": [d.tensor(), d.tensor(dtype=tf.int32)]})
op("Shape Size", lambda d: {"input": d.tensor(), "out_type": d.choice(None, tf.int64)})
op("ShapeN", lambda d: {"input": [d.tensor(), d.tensor()], "out_type": d.choice(None, tf.int64)})
op("ZerosLike OnesLike", lambda d: {"x": d.tensor()})
op("Fill", lambda d: {"dims": d.array(d.rarely([2, -1], d.shape())), "value": d.tensor([])})
op("ExpandDims", lambda d: {"input": d.tensor(d.shape(2, 2)), "axis": d.array(d.axis(3))})
op(
    "Squeeze",
    lambda d: {"input": d.tensor([1, d.int(0, 2), 1]), "axis": d.choice(None, [d.axis(3)])},
)
op("Squeeze", lambda d: {"input": d.tensor([d.int(1, 5), 1, 3]), "axis": [1]})
op(
    "BroadcastGradientArgs",
    lambda d: dict(zip(("s0", "s1"), map(d.array, d.broadcast_shapes()), strict=True)),
    trials=99,
)
graph("default", lambda d: tf.compat.v1.placeholder_with_default(d.feed(d.tensor()), None))


@op("BroadcastTo")
def _(d):
    source, target = sorted(d.broadcast_shapes(), key=lambda shape: (len(shape), sum(shape)))
    return {"input": d.tensor(source), "shape": d.array(target)}


@op("Reshape")
def _(d):
    shape = d.shape()
    sizes = d.choice(shape[::-1], [-1], [math.prod(shape), 1], [-1, *shape[1:]])
    return {"tensor": d.tensor(shape), "shape": d.array(d.rarely(d.shape(), sizes))}


@op("Transpose")
def _(d):
    shape = d.shape(0, 5)
    order = d.rarely([0] * len(shape), d.rng.permutation(len(shape)))
    return {"x": d.tensor(shape), "perm": d.array(order)}


@op("Pack")
def _(d):
    shape = d.shape()
    values = [d.tensor(d.rarely(d.shape(), shape)) for _ in range(d.int(1, 3))]
    return {"values": values, "axis": d.choice(None, d.axis(len(shape) + 1))}


@op("Unpack")
def _(d):
    shape = d.shape(1, empty=False)
    axis = d.axis(len(shape))
    return {"value": d.tensor(shape), "num": d.rarely(2, shape[axis % len(shape)]), "axis": axis}


@op("ConcatV2")
def _(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    shapes = [list(shape) for _ in range(d.int(2, 4))]
    for each in shapes:
        each[d.rarely(0, axis % len(shape))] = d.int(0, 3)
    return {"values": [d.tensor(each) for each in shapes], "axis": d.array(axis)}


@op("Tile")
def _(d):
    shape = d.shape()
    return {"input": d.tensor(shape), "multiples": d.ints([len(shape)], d.rarely(-1, 1), 3)}


@op("ReverseV2")
def _(d):
    shape = d.shape(1)
    axes = [d.axis(len(shape)) for _ in range(d.int(0, 2))]
    return {"tensor": d.tensor(shape), "axis": d.array(axes)}


@op("Slice")
def _(d):
    shape = d.shape()
    begin = [d.int(0, size) for size in shape]
    sizes = [
        d.rarely(n, d.choice(-1, d.int(0, n - at))) for at, n in zip(begin, shape, strict=True)
    ]
    return {"input": d.tensor(shape), "begin": d.array(begin), "size": d.array(sizes)}


def strided(d, rank):
    count = d.int(1, rank + d.rarely(1, 0))
    masks = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
    return {
        "begin": d.ints([count], -3, 2),
        "end": d.ints([count], -5, 5),
        "strides": d.array([d.choice(1, 1, 2, -1, d.rarely(0, -2)) for _ in range(count)]),
    } | {mask: d.choice(None, 1 << d.int(0, count), d.rarely(3, 0)) for mask in masks}


@op("StridedSlice", trials=200)
def _(d):
    shape = d.shape(1)
    return {"input": d.tensor(shape)} | strided(d, len(shape))


@op("StridedSliceGrad")
def _(d):
    shape = d.shape(1)
    arguments = strided(d, len(shape))
    try:
        sliced = tf.raw_ops.StridedSlice(input=tf.zeros(shape), **arguments).shape
    except tf.errors.InvalidArgumentError:
        sliced = []
    return arguments | {"shape": d.array(shape), "dy": d.tensor(list(sliced))}


@op("Gather")
def _(d):
    shape = d.shape(1, empty=False)
    return {
        "params": d.tensor(shape),
        "indices": d.ints(d.shape(0, 2), 0, shape[0] - d.rarely(0, 1)),
    }


@op("GatherV2")
def _(d):
    shape = d.shape(1, empty=False)
    axis = d.int(0, len(shape) - 1)
    batch = d.int(0, axis)
    indices = d.ints(shape[:batch] + d.shape(0, 2), d.rarely(-1, 0), shape[axis] - 1)
    axis = d.array(d.choice(axis, axis - len(shape)))
    return {
        "params": d.tensor(shape),
        "indices": indices,
        "axis": axis,
        "batch_dims": batch or None,
    }


@op("Range")
def _(d):
    start, limit = d.tensor([], low=-9, high=0), d.tensor([], low=0, high=9)
    delta = d.tensor([], low=1, high=3) * d.array(d.rarely(d.int(-1, 0), 1), d.dtype)
    return {"start": start, "limit": limit, "delta": delta}


@op("OneHot")
def _(d):
    indices = d.tensor(d.shape(0, 3), d.choice(tf.uint8, tf.int32, tf.int64), -1, 5)
    values = {"on_value": d.tensor([]), "off_value": d.tensor([])}
    axis = d.choice(None, d.int(-1, indices.ndim + d.rarely(1, 0)))
    return values | {"indices": indices, "depth": d.int(d.rarely(-1, 0), 5), "axis": axis}
