"""The layers of `models.sequential_model`, with Keras's names and defaults. Images are NHWC.

An activation is "linear", "relu", "tanh" or "sigmoid", and a padding "valid" or "same".
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from hansa import _core

__all__ = [
    "Layer",
    "activation",
    "attention",
    "average_pool2d",
    "batch_norm",
    "conv2d",
    "dense",
    "depthwise_conv2d",
    "dropout",
    "embedding",
    "flatten",
    "global_average_pool1d",
    "global_average_pool2d",
    "group_norm",
    "gru",
    "layer_norm",
    "lstm",
    "max_pool2d",
    "rescaling",
    "reshape",
    "residual",
]

_native = _core.learning
_Choice = TypeVar("_Choice", bound=enum.Enum)
_Size: TypeAlias = int | Sequence[int]

Layer: TypeAlias = _core.learning.Layer


def _choose(kind: type[_Choice], what: str, name: str) -> _Choice:
    if name not in kind.__members__:
        raise ValueError(f"{what} must be one of {list(kind.__members__)}, got {name!r}")
    return kind[name]


def _activation(name: str | None) -> _core.learning.Activation:
    return _choose(_native.Activation, "the activation", name or "linear")


def _pair(size: _Size) -> tuple[int, int]:
    sizes = list(size) if isinstance(size, Sequence) else [size, size]
    if len(sizes) != 2:
        raise ValueError(f"expected one size, or a height and a width; got {size}")
    return operator.index(sizes[0]), operator.index(sizes[1])


def _window(
    size: _Size, strides: _Size | None, padding: str
) -> tuple[tuple[int, int], tuple[int, int], _core.learning.Padding]:
    steps = size if strides is None else strides
    return _pair(size), _pair(steps), _choose(_native.Padding, "the padding", padding)


def _layers(layers: Sequence[Layer]) -> list[Layer]:
    for index, layer in enumerate(layers):
        if not isinstance(layer, Layer):
            raise TypeError(f"layers[{index}] must be one of hansa.learning.layers, got {layer!r}")
    return list(layers)


def dense(units: int, activation: str | None = None, use_bias: bool = True) -> Layer:
    """Acts on the last axis. The kernel starts Glorot-uniform, and the bias zero."""
    return _native.dense(units, _activation(activation), use_bias)


def conv2d(
    filters: int,
    kernel_size: _Size = 3,
    strides: _Size = 1,
    padding: str = "valid",
    activation: str | None = None,
    use_bias: bool = True,
) -> Layer:
    """A convolution."""
    window = _window(kernel_size, strides, padding)
    return _native.conv2d(filters, *window, _activation(activation), use_bias)


def depthwise_conv2d(
    kernel_size: _Size = 3,
    strides: _Size = 1,
    padding: str = "valid",
    depth_multiplier: int = 1,
    activation: str | None = None,
    use_bias: bool = True,
) -> Layer:
    """A convolution of each channel by itself."""
    window = _window(kernel_size, strides, padding)
    return _native.depthwise_conv2d(*window, depth_multiplier, _activation(activation), use_bias)


def max_pool2d(pool_size: _Size = 2, strides: _Size | None = None, padding: str = "valid") -> Layer:
    """The largest value of each window. The strides are the pool's size by default."""
    return _native.max_pool2d(*_window(pool_size, strides, padding))


def average_pool2d(
    pool_size: _Size = 2, strides: _Size | None = None, padding: str = "valid"
) -> Layer:
    """The mean of each window. The strides are the pool's size by default."""
    return _native.average_pool2d(*_window(pool_size, strides, padding))


def global_average_pool2d() -> Layer:
    """The mean over an image's positions."""
    return _native.global_average_pool2d()


def global_average_pool1d() -> Layer:
    """The mean over a sequence's steps."""
    return _native.global_average_pool1d()


def activation(function: str) -> Layer:
    """An activation by itself."""
    return _native.activation(_activation(function))


def rescaling(scale: float, offset: float = 0.0) -> Layer:
    """x * scale + offset"""
    return _native.rescaling(scale, offset)


def flatten() -> Layer:
    """Makes each example a vector."""
    return _native.flatten()


def reshape(target_shape: Sequence[int]) -> Layer:
    """Gives each example a shape, of which every size is given."""
    return _native.reshape(list(target_shape))


def dropout(rate: float) -> Layer:
    """In training, zeroes each element with probability `rate` and scales up the rest."""
    return _native.dropout(rate)


def layer_norm(epsilon: float = 1e-3) -> Layer:
    """Normalizes over the last axis."""
    return _native.layer_norm(epsilon)


def group_norm(groups: int = 32, epsilon: float = 1e-3) -> Layer:
    """Normalizes over each example's positions and a group of adjacent channels."""
    return _native.group_norm(groups, epsilon)


def batch_norm(momentum: float = 0.99, epsilon: float = 1e-3) -> Layer:
    """Normalizes over the batch in training, and otherwise by its moving statistics."""
    return _native.batch_norm(momentum, epsilon)


def residual(layers: Sequence[Layer], shortcut: Sequence[Layer] = ()) -> Layer:
    """layers(x) + shortcut(x)"""
    return _native.residual(_layers(layers), _layers(shortcut))


def embedding(input_dim: int, output_dim: int) -> Layer:
    """A vector for each whole number below `input_dim`."""
    return _native.embedding(input_dim, output_dim)


def lstm(units: int, return_sequences: bool = False, use_bias: bool = True) -> Layer:
    """An LSTM over examples of shape (steps, features)."""
    return _native.lstm(units, return_sequences, use_bias)


def gru(units: int, return_sequences: bool = False, use_bias: bool = True) -> Layer:
    """A GRU over examples of shape (steps, features)."""
    return _native.gru(units, return_sequences, use_bias)


def attention(
    num_heads: int, key_dim: int, use_causal_mask: bool = False, use_bias: bool = True
) -> Layer:
    """Keras's `MultiHeadAttention` of a sequence to itself."""
    return _native.attention(num_heads, key_dim, use_causal_mask, use_bias)
