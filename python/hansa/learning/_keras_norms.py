"""Has Keras's batch and group normalization of images traced as one op each.

Keras writes them out in small ops, in whose gradient the engine could not find them again. A layer
that is not ordinary, such as one with a mask or another axis, keeps those ops.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import tensorflow as tf

from hansa.learning._implemented_ops import call_as_op
from hansa.learning._tracing import keeps_python


def _scale_and_offset(layer: Any, x: Any) -> tuple[Any, Any]:
    return (
        tf.convert_to_tensor(layer.gamma) if layer.scale else tf.ones(x.shape[-1:]),
        tf.convert_to_tensor(layer.beta) if layer.center else tf.zeros(x.shape[-1:]),
    )


def _batch_norm(layer: Any, x: Any, training: Any = None) -> Any:
    trains = bool(training and layer.trainable)
    scale, offset = _scale_and_offset(layer, x)
    moving = layer.moving_mean, layer.moving_variance
    y, mean, corrected, *_ = tf.raw_ops.FusedBatchNormV3(
        x=x,
        scale=scale,
        offset=offset,
        mean=tf.convert_to_tensor(moving[0]),
        variance=tf.convert_to_tensor(moving[1]),
        epsilon=layer.epsilon,
        is_training=trains,
    )
    if trains:
        # The op applies Bessel's correction to the variance, which Keras does not.
        count = tf.cast(tf.reduce_prod(tf.shape(x, tf.int64)[:-1]), tf.float32)
        for average, target in zip(moving, (mean, corrected * (1 - 1 / count)), strict=True):
            average.assign(average * layer.momentum + target * (1 - layer.momentum))
    return y


def _pulled_back(function: Callable[..., Any], inputs: Any, grads: Any) -> Any:
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = function(*inputs)
    return tuple(tape.gradient(outputs, inputs, grads, tf.UnconnectedGradients.ZERO))


def _group_norm(layer: Any, images: Any, training: Any = None) -> Any:
    groups, epsilon = layer.groups, layer.epsilon
    attrs = {"groups": int(groups), "epsilon": float(epsilon)}

    def forward(x: Any, scale: Any, offset: Any) -> Any:
        shape = tf.shape(x)
        grouped = tf.reshape(x, [shape[0], shape[1] * shape[2], groups, x.shape[3] // groups])
        centered = grouped - tf.reduce_mean(grouped, [1, 3], keepdims=True)
        variance = tf.reduce_mean(tf.square(centered), [1, 3], keepdims=True)
        normal = tf.reshape(centered * tf.math.rsqrt(variance + epsilon), shape)
        return tf.ensure_shape(normal * scale + offset, x.shape)

    def backward(x: Any, scale: Any, offset: Any, grad: Any) -> Any:
        return _pulled_back(forward, (x, scale, offset), grad)

    @keeps_python
    def backward_op(*inputs: Any) -> Any:
        grads = tuple(call_as_op("HansaGroupNormalizeGrad", backward, *inputs, **attrs))
        return grads, lambda *of_grads: _pulled_back(backward, inputs, of_grads)

    @keeps_python
    def forward_op(*inputs: Any) -> Any:
        (y,) = call_as_op("HansaGroupNormalize", forward, *inputs, **attrs)
        return y, lambda of: tf.custom_gradient(backward_op)(*inputs, tf.ensure_shape(of, y.shape))

    return tf.custom_gradient(forward_op)(images, *_scale_and_offset(layer, images))


def _stepping_in(kind: Any, fused: Callable[..., Any]) -> Callable[..., Any]:
    plain = kind.call

    @keeps_python
    @functools.wraps(plain)
    def call(layer: Any, inputs: Any, *others: Any, **named: Any) -> Any:
        is_ordinary = (
            type(layer) is kind
            and not others
            and isinstance(inputs, tf.Tensor)
            and not tf.executing_eagerly()
            and inputs.shape.rank == 4
            and inputs.shape[3] is not None
            and layer.axis in (-1, 3)
            and inputs.dtype == layer.compute_dtype == layer.dtype == "float32"
            and named.get("mask") is None
            and not getattr(layer, "renorm", False)
            and not getattr(layer, "synchronized", False)
        )
        if not is_ordinary:
            return plain(layer, inputs, *others, **named)
        return fused(layer, inputs, named.get("training"))

    return call


@contextlib.contextmanager
def whole_norms() -> Iterator[None]:
    # Keras 2 fuses its batch normalization by itself.
    layers = [
        ("keras", "BatchNormalization", _batch_norm),
        ("keras", "GroupNormalization", _group_norm),
        ("tf_keras", "GroupNormalization", _group_norm),
    ]
    with contextlib.ExitStack() as patches:
        for library, name, fused in layers:
            if kind := getattr(sys.modules.get(f"{library}.layers"), name, None):
                patches.enter_context(mock.patch.object(kind, "call", _stepping_in(kind, fused)))
        yield
