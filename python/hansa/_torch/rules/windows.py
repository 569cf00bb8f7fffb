"""Convolution and pooling, on images that have their channels last in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.rules.registry import Call, refuse_if, rule
from hansa._torch.rules.shapes import pad
from hansa._torch.sizes import Shape
from hansa._torch.values import Value, combine, concatenate, reduce, replaced
from hansa.arrays._array import Array, add, apply, indices

_NHWC = (0, 2, 3, 1)
_HWIO = (2, 3, 1, 0)
_Pair = Sequence[int]
_Padding = Sequence[tuple[int, int]]


def _pair(numbers: Sequence[int]) -> list[int]:
    return list(numbers) * (2 // len(numbers))


def _padding(widths: _Padding) -> dict[str, Any]:
    flat = [width for axis in widths for width in axis]
    if not any(flat):
        return {"padding": "VALID"}
    return {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *flat, 0, 0]}


def _convolve(
    x: Value, weight: Value, strides: _Pair, widths: _Padding, dilations: _Pair, groups: int
) -> Array:
    attrs = {"strides": [1, *strides, 1], "dilations": [1, *dilations, 1], **_padding(widths)}
    images = x.ordered(_NHWC)
    if groups == 1:
        return apply("Conv2D", images, weight.ordered(_HWIO), **attrs)
    outputs, inputs, *window = weight.shape
    if inputs == 1 and strides[0] == strides[1]:
        filters = weight.permute(_HWIO).dense((*window, groups, outputs // groups))
        return apply("DepthwiseConv2dNative", images, filters, **attrs)
    # The engine's own groups run as plain loops, so each is a convolution by itself.
    stacked = weight.reshape((groups, outputs // groups, inputs, *window)).ordered((0, 3, 4, 2, 1))
    pairs = zip(
        add("Split", 3, images, num_split=groups), add("Unpack", stacked, num=groups), strict=True
    )
    return apply("ConcatV2", *(apply("Conv2D", *pair, **attrs) for pair in pairs), 3)


def _spread(x: Value, strides: _Pair) -> Value:
    """With zeros between the pixels."""
    for axis, stride in zip((2, 3), strides, strict=True):
        length = x.shape[axis]
        apart = x.reshape(replaced(x.shape, axis, length, 1))
        wide = pad(apart, [(0, stride - 1), *[(0, 0)] * (3 - axis)])
        x = wide.reshape(replaced(x.shape, axis, length * stride))
    return x


@rule("convolution")
def _convolution(
    c: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    strides: _Pair,
    padding: _Pair,
    dilations: _Pair,
    transposed: bool,
    output_padding: _Pair,
    groups: int,
) -> Value:
    refuse_if(x.rank > 4, "a convolution in three dimensions")
    shape = c.shape
    if x.rank == 3:
        x, weight = (one.reshape(replaced(one.shape, 2, 1, one.shape[2])) for one in (x, weight))
        strides, padding, dilations = [*strides] * 2, [0, *padding], [1, *dilations]
        shape = replaced(shape, 2, 1, shape[2])
    strides, padding, dilations = map(_pair, (strides, padding, dilations))
    widths = [(width, width) for width in padding]
    if transposed:
        inputs, outputs, *window = weight.shape
        swapped = weight.reshape((groups, inputs // groups, outputs, *window)).move(1, 2)
        turned = (groups * outputs, inputs // groups, *window)
        flipped = apply("ReverseV2", swapped.reshape(turned).ordered(_HWIO), indices([0, 1]))
        weight = Value.of(flipped, turned, _HWIO)
        x, strides, widths = _spread(x, strides), [1, 1], []
        for axis in (0, 1):
            reach = dilations[axis] * (window[axis] - 1)
            before = reach - padding[axis]
            widths.append((before, shape[2 + axis] + reach - before - x.shape[2 + axis]))
        x, widths = pad(x, widths), [(0, 0)] * 2
    result = _convolve(x, weight, strides, widths, dilations, groups)
    if bias is not None:
        result = apply("BiasAdd", result, bias.dense())
    return Value.of(result, shape, _NHWC).reshape(c.shape)


def _pool(
    op: str, x: Value, shape: Shape, window: _Pair, strides: _Pair, widths: _Padding
) -> Value:
    attrs = {"ksize": [1, *window, 1], "strides": [1, *strides, 1], **_padding(widths)}
    pooled = apply(op, x.with_rank(4).ordered(_NHWC), **attrs)
    return Value.of(pooled, (1, *shape)[-4:], _NHWC).reshape(shape)


def _geometry(
    c: Call, x: Value, window: _Pair, strides: _Pair, padding: _Pair
) -> tuple[_Pair, _Pair, _Padding]:
    """The padding at the end is what the last window needs, which covers `ceil_mode`."""
    window, strides, padding = map(_pair, (window, strides or window, padding))
    axes = zip(x.shape[-2:], c.shape[-2:], window, strides, padding, strict=True)
    widths = [(p, max((out - 1) * s + w - size - p, 0)) for size, out, w, s, p in axes]
    return window, strides, widths


@rule("max_pool2d_with_indices")
def _max_pool(
    c: Call, x: Value, window: _Pair, strides: _Pair, padding: _Pair, dilations: _Pair, ceil: bool
) -> list[Value]:
    refuse_if(set(dilations) != {1}, "dilation")
    return [_pool("MaxPool", x, c.shape, *_geometry(c, x, window, strides, padding))]


@rule("avg_pool2d")
def _average_pool(
    c: Call,
    x: Value,
    window: _Pair,
    strides: _Pair,
    padding: _Pair,
    ceil: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Value:
    window, strides, widths = _geometry(c, x, window, strides, padding)
    means = _pool("AvgPool", pad(x, widths), c.shape, window, strides, [(0, 0)] * 2)
    counts = []
    for axis in (-2, -1):
        margin = widths[axis][0] if counts_padding else 0
        starts = np.arange(c.shape[axis]) * strides[axis] - widths[axis][0]
        ends = np.minimum(starts + window[axis], x.shape[axis] + margin)
        counts.append(ends - np.maximum(starts, -margin))
    factors = np.prod(window) / np.asarray(divisor or np.outer(*counts))
    if (factors == 1).all():
        return means
    return combine(np.multiply, means, Value.constant(factors, c.dtype))


def _adaptive(
    op: str, c: Call, x: Value, along: Callable[[Value, int, list[tuple[int, int]]], Value]
) -> Value:
    """`along` pools one axis over spans that differ in length."""
    lengths = [sizes.fixed(size, "the size of an image") for size in x.shape[-2:]]
    pairs = list(zip(lengths, c.shape[-2:], strict=True))
    if not any(length % count for length, count in pairs):
        window = [length // count for length, count in pairs]
        return x if window == [1, 1] else _pool(op, x, c.shape, window, window, [(0, 0)] * 2)
    for axis, (length, count) in reversed(list(enumerate(pairs, x.rank - 2))):
        spans = [(at * length // count, -(-(at + 1) * length // count)) for at in range(count)]
        x = along(x, axis, spans)
    return x


@rule("adaptive_avg_pool2d", "_adaptive_avg_pool2d")
def _adaptive_average_pool(c: Call, x: Value, size: _Pair) -> Value:
    def along(x: Value, axis: int, spans: list[tuple[int, int]]) -> Value:
        means = [reduce("Mean", x.narrow(axis, a, b - a), [axis], True) for a, b in spans]
        return concatenate(means, axis)

    if c.shape[-2:] == (1, 1):
        return reduce("Mean", x, [-2, -1], True)
    return _adaptive("AvgPool", c, x, along)


@rule("adaptive_max_pool2d")
def _adaptive_max_pool(c: Call, x: Value, size: _Pair) -> list[Value]:
    def along(x: Value, axis: int, spans: list[tuple[int, int]]) -> Value:
        parts = []
        for start, end in spans:
            window = [end - start if one == axis else 1 for one in range(x.rank)][-2:]
            part, shape = x.narrow(axis, start, end - start), replaced(x.shape, axis, 1)
            parts.append(_pool("MaxPool", part, shape, window, window, [(0, 0)] * 2))
        return concatenate(parts, axis)

    return [_adaptive("MaxPool", c, x, along)]
