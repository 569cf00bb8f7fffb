"""Pooling in two and three dimensions. PyTorch rewrites that in one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hansa._torch import sizes
from hansa._torch.rules.creation import count_to
from hansa._torch.rules.planes import (
    NHWC,
    for_each_axis,
    padding_attributes,
    planes_of,
    volumes_of,
)
from hansa._torch.rules.reductions import first_extreme
from hansa._torch.rules.registry import Call, rule
from hansa._torch.rules.shapes import pad, take
from hansa._torch.sizes import Size
from hansa._torch.values import Value, combine, concatenate, reduce
from hansa.arrays._array import apply

_Numbers = Sequence[int]


class _Windows(NamedTuple):
    """Along one axis."""

    number: Size
    length: int = 1
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1


def _pool(op: str, x: Value, axes: Sequence[_Windows]) -> Value:
    """Along the last two or three axes, none of them dilated."""
    shape = (*x.shape[: -len(axes)], *(axis.number for axis in axes))
    x = x.with_rank(len(axes) + 2)
    if all(axis[1:] == _Windows(1)[1:] for axis in axes):
        return x.reshape(shape)
    if len(axes) == 3:
        # The first of equal maxima is then PyTorch's.
        x = volumes_of(_pool(op, planes_of(x), axes[1:]), x.shape[0], x.shape[2])
        area = sizes.product(x.shape[3:])
        return _pool(op, x.reshape((*x.shape[:3], area)), [axes[0], _Windows(area)]).reshape(shape)
    pooled = apply(
        op,
        x.ordered(NHWC),
        ksize=[1, *(axis.length for axis in axes), 1],
        strides=[1, *(axis.stride for axis in axes), 1],
        **padding_attributes([(axis.before, axis.after) for axis in axes]),
    )
    return Value.of(pooled, (1, *shape)[-4:], NHWC).reshape(shape)


def _count_of_axes(c: Call) -> int:
    return 3 if "3d" in c.node.target.__name__ else 2


def _windows(c: Call, x: Value, ceil: bool, *settings: _Numbers) -> list[_Windows]:
    """`settings` are the lengths, strides, paddings and dilations."""
    count = _count_of_axes(c)
    columns = (for_each_axis(numbers or settings[0], count) for numbers in settings)
    axes = []
    for size, number, length, stride, before, dilation in zip(
        x.shape[-count:], c.shape[-count:], *columns, strict=True
    ):
        after = before
        if ceil or not sizes.is_symbolic(size):
            # What the last window needs.
            end = (number - 1) * stride + (length - 1) * dilation + 1
            after = max(sizes.fixed(end - size, "with ceil_mode, the size of an image") - before, 0)
        axes.append(_Windows(number, length, stride, before, after, dilation))
    return axes


def _side_by_side(x: Value, axis: int, windows: _Windows) -> tuple[Value, _Windows]:
    """Copies out the elements of each window, so that it is dilated no more."""
    number, length, stride, before, after, dilation = windows
    x = pad(x, [(before, after), *[(0, 0)] * (x.rank - 1 - axis)], -np.inf)
    taps = Value.constant(np.arange(length) * dilation, np.dtype(np.int64))
    positions = combine(lambda a, b: a * stride + b, count_to(number).reshape((number, 1)), taps)
    return take(x, axis, positions.reshape([number * length])), _Windows(number, length, length)


@rule("max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(
    c: Call,
    x: Value,
    lengths: _Numbers,
    strides: _Numbers,
    padding: _Numbers,
    dilations: _Numbers,
    ceil: bool,
) -> list[Value]:
    axes = _windows(c, x, ceil, lengths, strides, padding, dilations)
    for at, windows in enumerate(axes):
        if windows.dilation > 1:
            x, axes[at] = _side_by_side(x, x.rank - len(axes) + at, windows)
    return [_pool("MaxPool", x, axes)]


@rule("avg_pool2d", "avg_pool3d")
def _average_pool(
    c: Call,
    x: Value,
    lengths: _Numbers,
    strides: _Numbers,
    padding: _Numbers,
    ceil: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Value:
    axes = _windows(c, x, ceil, lengths, strides, padding, [1])
    padded = pad(x, [(axis.before, axis.after) for axis in axes])
    means = _pool("AvgPool", padded, [axis._replace(before=0, after=0) for axis in axes])
    counts = []
    for size, axis in zip(x.shape[-len(axes) :], axes, strict=True):
        margin = axis.before if counts_padding else 0
        if max(axis.before, axis.after) <= margin:
            counts.append(np.array([axis.length]))
            continue
        size = sizes.fixed(size, "without count_include_pad, the size of an image")
        starts = np.arange(axis.number) * axis.stride - axis.before
        counts.append(np.minimum(starts + axis.length, size + margin) - np.maximum(starts, -margin))
    whole = math.prod(axis.length for axis in axes)
    factors = whole / np.asarray(divisor or functools.reduce(np.multiply.outer, counts))
    if (factors == 1).all():
        return means
    return combine(np.multiply, means, Value.constant(factors, c.dtype))


def _adaptive(op: str, c: Call, x: Value, pool_one: Callable[[Value, int], Value]) -> Value:
    """`pool_one` pools all of one axis, for windows that differ in length."""
    count = _count_of_axes(c)
    pairs = [
        (sizes.fixed(old, "the size of an image"), sizes.fixed(new, "the size of an image"))
        for old, new in zip(x.shape[-count:], c.shape[-count:], strict=True)
    ]
    if not any(old % new for old, new in pairs):
        return _pool(op, x, [_Windows(new, old // new, old // new) for old, new in pairs])
    for axis, (old, new) in reversed(list(enumerate(pairs, x.rank - count))):
        spans = ((at * old // new, -(-(at + 1) * old // new)) for at in range(new))
        x = concatenate([pool_one(x.narrow(axis, a, b - a), axis) for a, b in spans], axis)
    return x


@rule("adaptive_avg_pool2d", "_adaptive_avg_pool2d", "adaptive_avg_pool3d", "_adaptive_avg_pool3d")
def _adaptive_average_pool(c: Call, x: Value, size: _Numbers) -> Value:
    count = _count_of_axes(c)
    if c.shape[-count:] == (1,) * count:
        return reduce("Mean", x, range(-count, 0), True)
    return _adaptive("AvgPool", c, x, lambda part, axis: reduce("Mean", part, [axis], True))


@rule("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(c: Call, x: Value, size: _Numbers) -> list[Value]:
    count = _count_of_axes(c)

    def pool_one(part: Value, axis: int) -> Value:
        axes = list(map(_Windows, part.shape))
        axes[axis] = _Windows(1, part.shape[axis], part.shape[axis])
        return _pool("MaxPool", part, axes[-count:])

    if c.shape[-count:] == (1,) * count and any(map(sizes.is_symbolic, x.shape[-count:])):
        flat = x.reshape((*x.shape[:-count], sizes.product(x.shape[-count:])))
        return [first_extreme("ArgMax", flat, flat.rank - 1)[0].reshape(c.shape)]
    return [_adaptive("MaxPool", c, x, pool_one)]
