"""The functions of neural networks, which NumPy lacks. Images are NHWC, and filters HWIO."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa._errors import shows_users_line
from hansa.arrays._array import Array, add, apply, indices, promote, to_dtype
from hansa.arrays._functions import with_shape
from hansa.arrays._tracing import local_computation
from hansa.arrays._values import also_on_values

Extent = int | Sequence[int]


def _floating(op: str, *operands: Any, **attrs: Any) -> Array:
    return apply(op, *promote(*operands, at_least="f"), **attrs)


@shows_users_line
@also_on_values(local_computation, tensors=1)
def relu(x: Any) -> Array:
    """`max(x, 0)`."""
    return _floating("Relu", x)


@shows_users_line
@also_on_values(local_computation, tensors=1)
def sigmoid(x: Any) -> Array:
    """`1 / (1 + exp(-x))`."""
    return _floating("Sigmoid", x)


@shows_users_line
@also_on_values(local_computation, tensors=1)
def softmax(logits: Any) -> Array:
    """Probabilities over the last axis."""
    return _floating("Softmax", logits)


@shows_users_line
@also_on_values(local_computation, tensors=1)
def log_softmax(logits: Any) -> Array:
    """The logarithm of `softmax`, computed without overflow."""
    return _floating("LogSoftmax", logits)


@shows_users_line
@also_on_values(local_computation, tensors=2)
def softmax_cross_entropy(logits: Any, labels: Any) -> Array:
    """The loss of each row of the matrix `logits`, given its integer label."""
    return add("SparseSoftmaxCrossEntropyWithLogits", logits, labels)[0]


@shows_users_line
@also_on_values(local_computation, tensors=1)
def one_hot(indices: Any, depth: int, dtype: Any = np.float32) -> Array:
    """Adds a last axis that is 1 at each index. An index out of range gives zeros."""
    kind = to_dtype(dtype)
    return apply("OneHot", indices, depth, np.ones((), kind), np.zeros((), kind))


@shows_users_line
@also_on_values(local_computation, tensors=1)
def stop_gradient(x: Any) -> Array:
    """`x`, as a constant for `grad`."""
    return apply("StopGradient", x)


def _window(extent: Extent) -> list[int]:
    height, width = (extent, extent) if isinstance(extent, int) else extent
    return [1, height, width, 1]


@shows_users_line
@also_on_values(local_computation, tensors=2)
def conv2d(images: Any, filters: Any, strides: Extent = 1, padding: str = "valid") -> Array:
    """A convolution, with "valid" or "same" padding."""
    return _floating("Conv2D", images, filters, strides=_window(strides), padding=padding.upper())


def _pool(op: str, images: Any, size: Extent, strides: Extent | None, padding: str) -> Array:
    steps = _window(size if strides is None else strides)
    return _floating(op, images, ksize=_window(size), strides=steps, padding=padding.upper())


@shows_users_line
@also_on_values(local_computation, tensors=1)
def max_pool(
    images: Any, size: Extent, strides: Extent | None = None, padding: str = "valid"
) -> Array:
    """The largest element of each window. By default the windows do not overlap."""
    return _pool("MaxPool", images, size, strides, padding)


@shows_users_line
@also_on_values(local_computation, tensors=1)
def average_pool(
    images: Any, size: Extent, strides: Extent | None = None, padding: str = "valid"
) -> Array:
    """The mean of each window, in which padding does not count."""
    return _pool("AvgPool", images, size, strides, padding)


@shows_users_line
@also_on_values(local_computation, tensors=0)
def random_uniform(shape: Any = (), dtype: Any = np.float32) -> Array:
    """Numbers in [0, 1), drawn anew for each call, client and step. Not fit for privacy noise."""
    return with_shape(apply("RandomUniform", indices(shape), dtype=to_dtype(dtype)), shape)


@shows_users_line
@also_on_values(local_computation, tensors=0)
def random_normal(shape: Any = (), dtype: Any = np.float32) -> Array:
    """Standard normal numbers, drawn as those of `random_uniform` are."""
    return with_shape(apply("RandomStandardNormal", indices(shape), dtype=to_dtype(dtype)), shape)
