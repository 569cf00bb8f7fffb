"""Convolutions. JAX writes both gradients as convolutions too, and they get their own ops here."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from hansa.arrays._array import Array, apply
from hansa.jax import _sizes
from hansa.jax._program import Step
from hansa.jax._sizes import Shape, UnsupportedError
from hansa.jax._translate import rule
from hansa.jax._values import Value, combine

Pair = Sequence[int]
_NONE = (0, 0)


@dataclasses.dataclass(frozen=True)
class _Convolution:
    """In two dimensions. The result is NHWC, as the images are, and the filter is HWIO."""

    result: Shape
    strides: Pair
    padding: Sequence[Pair]
    input_dilation: Pair
    dilation: Pair
    groups: int


def _attrs(strides: Pair, dilation: Pair, padding: Sequence[Pair]) -> dict[str, Any]:
    attrs: dict[str, Any] = {"strides": [1, *strides, 1], "dilations": [1, *dilation, 1]}
    if not any(map(any, padding)):
        return attrs | {"padding": "VALID"}
    return attrs | {
        "padding": "EXPLICIT",
        "explicit_paddings": [0, 0, *padding[0], *padding[1], 0, 0],
    }


def _prepared(images: Value, padding: Sequence[Pair]) -> tuple[Array, list[Pair]]:
    """Cuts where the padding is negative, and gives the padding that is left."""
    cuts = [[min(width, 0) for width in pair] for pair in padding]
    left: list[Pair] = [[max(width, 0) for width in pair] for pair in padding]
    return images.pad([_NONE, *cuts, _NONE]).dense, left


def _forward(conv: _Convolution, images: Value, kernel: Value) -> Array:
    array, padding = _prepared(images.dilate([1, *conv.input_dilation, 1]), conv.padding)
    attrs = _attrs(conv.strides, conv.dilation, padding)
    if conv.groups == 1 or kernel.shape[2] != 1:
        return apply("Conv2D", array, kernel.dense, **attrs)
    kernel = kernel.reshape([*kernel.shape[:2], conv.groups, kernel.shape[3] // conv.groups])
    return apply("DepthwiseConv2dNative", array, kernel.dense, **attrs)


def _input_gradient(conv: _Convolution, gradient: Value, flipped: Value) -> Array | None:
    """`flipped` is the filter, reversed in space and as HWOI. `None` if the op cannot do it."""
    padding = []
    for axis, (low, high) in enumerate(conv.padding):
        reach = (flipped.shape[axis] - 1) * conv.dilation[axis]
        # The forward windows may leave out up to a stride, less one, at the end.
        if low > reach or high >= reach + conv.input_dilation[axis]:
            return None
        padding.append((reach - low, max(reach - high, 0)))
    attrs = _attrs(conv.input_dilation, conv.dilation, padding)
    shape = _sizes.vector(conv.result)
    return apply("Conv2DBackpropInput", shape, flipped.dense, gradient.dense, **attrs)


def _filter_gradient(conv: _Convolution, images: Value, gradient: Value) -> Value:
    """The summed axis is first in both, and the result is HWNC."""
    images, padding = images.dilate([1, *conv.input_dilation, 1]), []
    channels, *size, outputs = conv.result
    for axis, (low, _) in enumerate(conv.padding):
        stride, extent = conv.dilation[axis], (size[axis] - 1) * conv.strides[axis] + 1
        high = (gradient.shape[1 + axis] - 1) * stride + extent - images.shape[1 + axis] - low
        padding.append((low, 0 if -stride < high < 0 else high))
    array, left = _prepared(images, padding)
    op, shape = "Conv2DBackpropFilter", [*size, channels, outputs]
    if conv.groups > 1 and channels == 1:
        op = "DepthwiseConv2dNativeBackpropFilter"
        shape = [*size, conv.groups, outputs // conv.groups]
    attrs = _attrs(conv.dilation, conv.strides, left)
    found = Value.of(apply(op, array, _sizes.vector(shape), gradient.dense, **attrs), shape)
    return found.reshape([*size, channels, outputs])


def _arranged(x: Value, before: Pair, space: Pair, after: Pair) -> Value:
    """With those axes in that order, and with two of space."""
    moved = x.transpose([*before, *space, *after])
    ones = [1] * (2 - len(space))
    return moved.reshape([*moved.shape[: len(before)], *ones, *moved.shape[len(before) :]])


def _flipped(kernel: Value, space: Pair) -> Value:
    earlier = kernel.made_by("rev")
    if earlier and set(earlier["dimensions"]) == set(space):
        return kernel.operands[0]
    return Value.of(apply("ReverseV2", kernel.dense, _sizes.vector(space)), kernel.shape)


def _describe(step: Step) -> _Convolution:
    params, shape = step.params, step.outputs[0].shape
    batch, channels, *space = params["dimension_numbers"].out_spec
    if len(space) > 2:
        raise UnsupportedError("it has more than two dimensions of space")

    def pair(sizes: Sequence[Any]) -> list[int]:
        return [1] * (2 - len(space)) + [_sizes.fixed(size, "its window") for size in sizes]

    padding = [[_sizes.fixed(x, "its padding") for x in both] for both in params["padding"]]
    return _Convolution(
        (shape[batch], *pair([shape[axis] for axis in space]), shape[channels]),
        pair(params["window_strides"]),
        [_NONE] * (2 - len(space)) + padding,
        pair(params["lhs_dilation"]),
        pair(params["rhs_dilation"]),
        _sizes.fixed(params["feature_group_count"] * params["batch_group_count"], "its groups"),
    )


@rule("conv_general_dilated")
def _convolve(step: Step, lhs: Value, rhs: Value) -> Value:
    conv, output = _describe(step), step.outputs[0]
    lhs, rhs = (
        x if x.dtype == output.dtype else combine(lambda a: a.astype(output.dtype), x)
        for x in (lhs, rhs)
    )
    (n, c, *space), (o, i, *window), out = step.params["dimension_numbers"]
    order = [out[0], *out[2:], out[1]]
    if step.params["batch_group_count"] > 1 or (c == 0 and conv.groups == 1):
        images, gradient = _arranged(lhs, [c], space, [n]), _arranged(rhs, [i], window, [o])
        found, order = _filter_gradient(conv, images, gradient), [*out[2:], *out[:2]]
    else:
        images, array = _arranged(lhs, [n], space, [c]), None
        is_transposed = max(conv.input_dilation) > 1 or rhs.made_by("rev")
        if is_transposed and conv.groups == 1 and max(conv.strides) == 1:
            flipped = _arranged(_flipped(rhs, window), [], window, [o, i])
            array = _input_gradient(conv, images, flipped)
        if array is None:
            array = _forward(conv, images, _arranged(rhs, [], window, [i, o]))
        found = Value.of(array, conv.result)
    return found.reshape([output.shape[axis] for axis in order]).untranspose(order)
