"""Views, slices, joins and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from hansa._torch import sizes
from hansa._torch.rules.registry import Call, refuse_if, rule
from hansa._torch.sizes import Size
from hansa._torch.values import Value, concatenate, replaced, scalar
from hansa.arrays._array import add, apply, indices, traced


@rule("view.default", "_unsafe_view", "squeeze", "unsqueeze", "reshape", "flatten", "unflatten")
def _view(c: Call, x: Value, *_: Any) -> Value:
    return x.reshape(c.shape)


@rule("permute")
def _permute(c: Call, x: Value, order: Sequence[int]) -> Value:
    return x.permute([x.axis(axis) for axis in order])


@rule("expand")
def _expand(c: Call, x: Value, shape: Any, implicit: bool = False) -> Value:
    return x.expand(c.shape)


@rule("repeat")
def _repeat(c: Call, x: Value, counts: Sequence[Size]) -> Value:
    x = x.with_rank(len(counts))
    order = x.layout.order
    tiled = apply("Tile", x.ordered(order), sizes.vector([counts[axis] for axis in order]))
    return Value.of(tiled, c.shape, order)


def _position(index: Size | None, length: Size) -> Size:
    """Counted from the front, and no less than zero."""
    if index is None or sizes.is_symbolic(index):
        refuse_if(index is not None and not index.is_nonnegative, f"the position {index}")
        return index or 0
    if index >= 0:
        return index if sizes.is_symbolic(length) else min(index, length)
    return length + index if sizes.is_symbolic(length) else max(length + index, 0)


@rule("slice.Tensor")
def sliced(c: Call, x: Value, axis: int, start: Size, end: Size, step: int) -> Value:
    axis = x.axis(axis)
    if step == 1 and not sizes.is_symbolic(x.shape[axis]) and not sizes.is_symbolic(start):
        return x.narrow(axis, _position(start, x.shape[axis]), c.shape[axis])
    if c.shape[axis] == x.shape[axis]:
        return x
    return _strided(x, axis, start or 0, end, step, c.shape[axis])


def _strided(x: Value, axis: int, start: Size, end: Size, step: int, count: Size) -> Value:
    order, most = x.layout.order, 2**31 - 1
    bounds = [
        most if b is None else b if sizes.is_symbolic(b) else min(b, most) for b in (start, end)
    ]
    first, last = map(sizes.traced, bounds)
    key = (slice(None),) * order.index(axis) + (slice(first, last, step),)
    return Value.of(x.ordered(order)[key], replaced(x.shape, axis, count), order)


def stepped(x: Value, axis: int, start: int, count: Size, step: int) -> Value:
    """`count` slices along the axis."""
    if step == 1:
        return x.narrow(axis, start, count)
    return _strided(x, axis, start, sizes.plain(start + (count - 1) * step + 1), step, count)


def unstack(x: Value, axis: int) -> list[Value]:
    if axis not in x.slices:
        order = x.layout.order
        count = sizes.fixed(x.shape[axis], "the number of slices")
        parts = add("Unpack", x.ordered(order), num=count, axis=order.index(axis))
        rest = [one - (one > axis) for one in order if one != axis]
        x.slices[axis] = [Value.of(part, replaced(x.shape, axis), rest) for part in parts]
    return x.slices[axis]


@rule("select.int")
def _select(c: Call, x: Value, axis: int, index: Size) -> Value:
    axis = x.axis(axis)
    # The gradients of many slices are then stacked, not each padded with zeros and added up.
    siblings = sum(user.target == c.node.target for user in c.node.args[0].users)
    if not any(map(sizes.is_symbolic, (x.shape[axis], index))) and 2 * siblings > x.shape[axis]:
        return unstack(x, axis)[index]
    return x.narrow(axis, _position(index, x.shape[axis]), 1).reshape(c.shape)


@rule("split_with_sizes")
def _split(c: Call, x: Value, lengths: Sequence[Size], axis: int) -> list[Value]:
    order = x.layout.order
    place = order.index(x.axis(axis))
    parts = add("SplitV", x.ordered(order), sizes.vector(lengths), place, num_split=len(lengths))
    return [Value.of(part, shape, order) for part, shape in zip(parts, c.shapes, strict=True)]


@rule("cat")
def _cat(c: Call, parts: Sequence[Value], axis: int) -> Value:
    kept = [part.astype(c.dtype) for part in parts if part.rank == len(c.shape)]
    filled = [part for part in kept if part.shape[axis] != 0]
    return concatenate(filled or kept, axis % len(c.shape))


def _put(x: Value, part: Value, axis: int, start: Size) -> Value:
    end = sizes.plain(start + part.shape[axis])
    pieces = x.narrow(axis, 0, start), part, x.narrow(axis, end, sizes.plain(x.shape[axis] - end))
    return concatenate([p.astype(x.dtype) for p in pieces if p.shape[axis] != 0], axis)


@rule("slice_scatter")
def _slice_scatter(
    c: Call, x: Value, part: Value, axis: int, start: Size, end: Size, step: int
) -> Value:
    axis = x.axis(axis)
    if part.shape == x.shape:
        return part.astype(c.dtype)
    first = _position(start, x.shape[axis])
    if sizes.is_symbolic(x.shape[axis]) and first != 0:
        first = sizes.plain(sympy.Min(sympy.Max(first, 0), x.shape[axis]))
    if step == 1:
        return _put(x, part, axis, first)
    length = sizes.fixed(x.shape[axis], "the axis of a stepped slice")
    sources = np.arange(length)
    sources[first::step][: part.shape[axis]] = length + np.arange(part.shape[axis])
    return take(
        concatenate([x, part.astype(c.dtype)], axis), axis, Value.constant(sources, sources.dtype)
    )


@rule("select_scatter")
def _select_scatter(c: Call, x: Value, part: Value, axis: int, index: Size) -> Value:
    axis = x.axis(axis)
    return _put(x, part.reshape(replaced(x.shape, axis, 1)), axis, _position(index, x.shape[axis]))


def take(x: Value, axis: int, positions: Value) -> Value:
    """The axes of `positions` take the place of `axis`."""
    order = x.layout.order
    inner = positions.layout.order
    taken = apply("GatherV2", x.ordered(order), positions.ordered(inner), order.index(axis))
    grown = [
        new
        for old in order
        for new in (
            [axis + i for i in inner] if old == axis else [old + (old > axis) * (len(inner) - 1)]
        )
    ]
    return Value.of(taken, replaced(x.shape, axis, *positions.shape), grown)


@rule("flip")
def _flip(c: Call, x: Value, axes: Sequence[int]) -> Value:
    order = x.layout.order
    places = indices([order.index(x.axis(axis)) for axis in axes])
    return Value.of(apply("ReverseV2", x.ordered(order), places), x.shape, order)


def pad(x: Value, widths: Sequence[tuple[int, int]], number: Size = 0) -> Value:
    """`widths` are for the last axes. A negative one cuts."""
    widths = [(0, 0)] * (x.rank - len(widths)) + list(widths)
    for axis, (before, after) in enumerate(widths):
        if min(before, after) < 0:
            x = x.narrow(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    table = np.maximum(np.array(widths, np.int32), 0)
    if not table.any():
        return x
    order = x.layout.order
    shape = [size + int(more) for size, more in zip(x.shape, table.sum(1), strict=True)]
    padded = apply("PadV2", x.ordered(order), traced(table[order]), scalar(number, x.dtype))
    return Value.of(padded, shape, order)


@rule("constant_pad_nd")
def _constant_pad(c: Call, x: Value, widths: Sequence[Size], number: Size) -> Value:
    fixed = [sizes.fixed(width, "the padding") for width in widths]
    return pad(x, list(zip(fixed[::2], fixed[1::2], strict=True))[::-1], number)
