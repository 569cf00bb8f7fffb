"""Convolution in one, two and three dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hansa._torch import sizes
from hansa._torch.rules.planes import (
    NHWC,
    Widths,
    for_each_axis,
    padding_attributes,
    planes_of,
    volumes_of,
)
from hansa._torch.rules.products import linear, precision_attributes
from hansa._torch.rules.registry import Call, rule
from hansa._torch.rules.shapes import pad, stepped
from hansa._torch.sizes import Shape
from hansa._torch.values import Value, combine, concatenate, replaced
from hansa.arrays._array import Array, add, apply, indices

_HWIO = (2, 3, 1, 0)


class _Geometry(NamedTuple):
    strides: Sequence[int]
    widths: Widths
    dilations: Sequence[int]
    groups: int
    rounds: bool


def _of_images(x: Value, weight: Value, geometry: _Geometry) -> Array:
    strides, widths, dilations, groups, rounds = geometry
    attrs = {"strides": [1, *strides, 1], "dilations": [1, *dilations, 1]}
    attrs |= padding_attributes(widths)
    images = x.ordered(NHWC)
    dense = attrs | precision_attributes(rounds)
    if groups == 1:
        return apply("Conv2D", images, weight.ordered(_HWIO), **dense)
    outputs, inputs, *window = weight.shape
    if inputs == 1 and strides[0] == strides[1]:
        filters = weight.permute(_HWIO).dense((*window, groups, outputs // groups))
        return apply("DepthwiseConv2dNative", images, filters, **attrs)
    # The engine's own groups run as plain loops, so each is a convolution by itself.
    stacked = weight.reshape((groups, outputs // groups, inputs, *window)).ordered((0, 3, 4, 2, 1))
    pairs = zip(
        add("Split", 3, images, num_split=groups), add("Unpack", stacked, num=groups), strict=True
    )
    return apply("ConcatV2", *(apply("Conv2D", *pair, **dense) for pair in pairs), 3)


def _convolve(x: Value, weight: Value, bias: Value | None, at: _Geometry, shape: Shape) -> Value:
    """`shape` is that of the result."""
    if x.rank == 3:
        x, weight = (one.reshape(replaced(one.shape, 2, 1, one.shape[2])) for one in (x, weight))
        at = _Geometry(
            [*at.strides] * 2, [(0, 0), *at.widths], [1, *at.dilations], at.groups, at.rounds
        )
        return _convolve(x, weight, bias, at, replaced(shape, 2, 1, shape[2])).reshape(shape)
    if x.rank == 5:
        return _of_volumes(x, weight, bias, at, shape)
    result = _of_images(x, weight, at)
    return Value.of(result if bias is None else apply("BiasAdd", result, bias.dense()), shape, NHWC)


def _of_volumes(x: Value, weight: Value, bias: Value | None, at: _Geometry, shape: Shape) -> Value:
    """The planes that a window covers become the channels of one image."""
    count, outputs, depth, *plane = shape
    _, inputs, taps, *window = weight.shape
    x = pad(
        Value.of(x.move(1, -1).dense(), x.shape, (0, 2, 3, 4, 1)), [at.widths[0], (0, 0), (0, 0)]
    )
    covered = (stepped(x, 2, tap * at.dilations[0], depth, at.strides[0]) for tap in range(taps))
    grouped = [one.reshape(replaced(one.shape, 1, at.groups, inputs)) for one in covered]
    joined = concatenate(grouped, 2).reshape((count, x.shape[1] * taps, depth, *x.shape[3:]))
    filters = weight.move(2, 1).reshape((outputs, taps * inputs, *window))
    rest = _Geometry(at.strides[1:], at.widths[1:], at.dilations[1:], at.groups, at.rounds)
    planes = (sizes.product((count, depth)), outputs, *plane)
    return volumes_of(_convolve(planes_of(joined), filters, bias, rest, planes), count, depth)


def _spread(x: Value, strides: Sequence[int]) -> Value:
    """With zeros between the pixels."""
    for axis, stride in enumerate(strides, 2):
        length = x.shape[axis]
        apart = x.reshape(replaced(x.shape, axis, length, 1))
        wide = pad(apart, [(0, stride - 1), *[(0, 0)] * (x.rank - 1 - axis)])
        x = wide.reshape(replaced(x.shape, axis, length * stride))
    return x


def _tiles(x: Value, weight: Value, bias: Value | None, rounds: bool, shape: Shape) -> Value:
    """A transposed convolution whose windows neither overlap nor leave gaps is one product."""
    inputs, outputs, *window = weight.shape
    count = len(window)
    matrix = weight.move(1, -1).reshape((inputs, math.prod(window) * outputs))
    tiles = linear(x.move(1, -1), matrix, None, rounds)
    tiles = tiles.reshape((x.shape[0], *x.shape[2:], *window, outputs))
    pairs = (axis for at in range(1, count + 1) for axis in (at, at + count))
    joined = tiles.permute([0, *pairs, 2 * count + 1]).dense((shape[0], *shape[2:], outputs))
    result = Value.of(joined, shape, [0, *range(2, count + 2), 1])
    return (
        result if bias is None else combine(np.add, result, bias.reshape((outputs, *[1] * count)))
    )


def _transposed(x: Value, weight: Value, bias: Value | None, at: _Geometry, shape: Shape) -> Value:
    inputs, outputs, *window = weight.shape
    count, groups = len(window), at.groups
    is_filled = shape[2:] == tuple(a * b for a, b in zip(x.shape[2:], window, strict=True))
    if is_filled and at == _Geometry(window, [(0, 0)] * count, [1] * count, 1, at.rounds):
        return _tiles(x, weight, bias, at.rounds, shape)
    swapped = weight.reshape((groups, inputs // groups, outputs, *window)).move(1, 2)
    turned, order = (groups * outputs, inputs // groups, *window), (*range(2, count + 2), 1, 0)
    flipped = apply("ReverseV2", swapped.reshape(turned).ordered(order), indices([*range(count)]))
    x, widths = _spread(x, at.strides), []
    for axis in range(count):
        reach = at.dilations[axis] * (window[axis] - 1)
        before = reach - at.widths[axis][0]
        after = sizes.plain(shape[2 + axis] + reach - before - x.shape[2 + axis])
        widths.append((before, sizes.fixed(after, "the padding")))
    plain = _Geometry([1] * count, [(0, 0)] * count, at.dilations, groups, at.rounds)
    return _convolve(pad(x, widths), Value.of(flipped, turned, order), bias, plain, shape)


@rule("convolution")
def _convolution(
    c: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    strides, padding, dilations = (
        for_each_axis(numbers, x.rank - 2) for numbers in (strides, padding, dilations)
    )
    at = _Geometry(strides, [(width, width) for width in padding], dilations, groups, c.is_bfloat16)
    return (_transposed if transposed else _convolve)(x, weight, bias, at, c.shape)
