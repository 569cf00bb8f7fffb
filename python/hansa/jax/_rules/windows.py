"""Pooling, and its gradient."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa.arrays._array import apply
from hansa.jax import _sizes
from hansa.jax._program import Step
from hansa.jax._sizes import UnsupportedError
from hansa.jax._translate import rule
from hansa.jax._values import Value, combine

_FORMULAS = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def _neutral(kind: str, dtype: np.dtype[Any]) -> Any:
    if kind == "sum":
        return np.zeros((), dtype)
    if dtype.kind == "b":
        return np.array(kind == "min")
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return np.array(ends[kind == "min"], dtype)


class _Pool:
    """The window of a step, as one over NHWC images."""

    def __init__(self, step: Step) -> None:
        sizes, strides = step.params["window_dimensions"], step.params["window_strides"]
        self.sizes = [_sizes.fixed(size, "its window") for size in sizes]
        self.strides = [_sizes.fixed(stride, "its stride") for stride in strides]
        self.axes = [i for i, size in enumerate(self.sizes) if size * self.strides[i] != 1]
        self.has_op = 0 < len(self.axes) <= 2 and self.axes[-1] - self.axes[0] < 2

    def _pair(self, sizes: Sequence[Any]) -> list[Any]:
        return [1] * (2 - len(self.axes)) + [sizes[axis] for axis in self.axes]

    def _nhwc(self, shape: Sequence[Any]) -> list[Any]:
        before, after = shape[: self.axes[0]], shape[self.axes[-1] + 1 :]
        return [math.prod(before), *self._pair(shape), math.prod(after)]

    def apply(self, op: str, shape: Sequence[Any], *values: Value) -> Value:
        """`shape` is that of the result."""
        images = [value.reshape(self._nhwc(value.shape)).dense for value in values]
        window, strides = ([1, *self._pair(sizes), 1] for sizes in (self.sizes, self.strides))
        pooled = apply(op, *images, ksize=window, strides=strides, padding="VALID")
        return Value.of(pooled, self._nhwc(shape)).reshape(shape)


@rule("reduce_window_sum reduce_window_max reduce_window_min")
def _reduce_window(step: Step, x: Value) -> Value:
    kind, pool, shape = step.name.rpartition("_")[2], _Pool(step), step.outputs[0].shape
    fill, dilation = _neutral(kind, x.dtype), step.params["window_dilation"]
    x = x.dilate(step.params["base_dilation"], fill).pad(step.params["padding"], fill)
    if pool.has_op and set(dilation) == {1} and x.dtype == np.float32 and 0 not in shape:
        if kind == "max":
            return pool.apply("MaxPool", shape, x)
        if kind == "sum":
            return combine(lambda a: a * math.prod(pool.sizes), pool.apply("AvgPool", shape, x))
    for axis in pool.axes:
        offsets = (at * dilation[axis] for at in range(pool.sizes[axis]))
        parts = [x.slice_axis(axis, start, shape[axis], pool.strides[axis]) for start in offsets]
        x = functools.reduce(functools.partial(combine, _FORMULAS[kind]), parts)
    return x


@rule("select_and_scatter_add")
def _pool_gradient(step: Step, gradient: Value, x: Value) -> Value:
    pool, padding = _Pool(step), step.params["padding"]
    if not pool.axes:
        return gradient.pad([(-low, -high) for low, high in padding])
    if not pool.has_op:
        raise UnsupportedError("it pools over more than two axes, or over two that are apart")
    if step.params["select_prim"].name == "le":
        x = combine(np.negative, x)
    x = x.pad(padding, _neutral("max", x.dtype))
    pooled = pool.apply("MaxPool", gradient.shape, x)
    spread = pool.apply("MaxPoolGrad", x.shape, x, pooled, gradient)
    return spread.pad([(-low, -high) for low, high in padding])
