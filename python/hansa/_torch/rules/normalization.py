"""Batch, layer, RMS, group and instance normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.layout import Layout
from hansa._torch.rules.checks import several
from hansa._torch.rules.registry import Call, refuse_if, rule
from hansa._torch.values import Value, full
from hansa.arrays._array import Array, add, apply

_Optional = Value | None


def _vector(x: _Optional, layout: Layout, default: float, dtype: np.dtype[Any]) -> Array:
    if x is None:
        return full([layout.size], default, dtype).dense()
    return x.arranged(layout).dense([layout.size])


@rule("_native_batch_norm_legit_functional")
def _batch_norm(
    c: Call,
    x: Value,
    weight: _Optional,
    bias: _Optional,
    mean: _Optional,
    variance: _Optional,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    x = x.move(1, -1)
    rows, channels = x.layout.split(1)
    if training:
        x = several(x, c.node, rows.size, "batch norm needs more than one value per channel")
    is_image = len(x.held) == 4 and x.held[-1] == channels.size
    held = x.held if is_image else (rows.size, 1, 1, channels.size)
    pairs = (weight, 1), (bias, 0), (mean, 0), (variance, 1)
    result, *moments = add(
        "FusedBatchNormV3",
        x.arranged(rows + channels).dense(held),
        *(_vector(given, channels, default, c.dtype) for given, default in pairs),
        epsilon=float(epsilon),
        exponential_avg_factor=float(momentum),
        is_training=training,
    )
    running = [Value(apply("StopGradient", m), (channels.size,), channels) for m in moments[:2]]
    # The second and third results are only for PyTorch's own gradient.
    return [Value(result, held, rows + channels).move(-1, 1), *running, *running]


@rule("_native_batch_norm_legit_no_training")
def _fixed_batch_norm(c: Call, *arguments: Any) -> list[Value]:
    *tensors, momentum, epsilon = arguments
    return _batch_norm(c, *tensors, False, momentum, epsilon)[:1]  # type: ignore[call-arg]


@rule("_native_batch_norm_legit.no_stats")
def _batch_norm_without_buffers(
    c: Call, x: Value, weight: _Optional, bias: _Optional, training: bool, _: float, epsilon: float
) -> list[Value]:
    return _batch_norm(c, x, weight, bias, None, None, True, 1, epsilon)[:1]


def _normalize(
    x: Value, count: int, weight: _Optional, bias: _Optional, epsilon: float, centered: bool
) -> Value:
    """Over the last `count` axes."""
    rows, row = x.layout.split(count)
    held = rows.size, row.size
    normal = apply(
        "HansaNormalize",
        x.arranged(rows + row).dense(held),
        _vector(weight, row, 1, x.dtype),
        _vector(bias, row, 0, x.dtype),
        epsilon=float(epsilon),
        centered=centered,
    )
    return Value(normal, held, rows + row)


def rms_norm(c: Call, x: Value, count: int, weight: _Optional, epsilon: float) -> Value:
    """PyTorch writes its own out in full, so that `forms` finds it as it does anyone's."""
    return _normalize(x, count, weight, None, epsilon, centered=False)


@rule("layer_norm")
def _layer_norm(
    c: Call,
    x: Value,
    shape: Sequence[int],
    weight: _Optional,
    bias: _Optional,
    epsilon: float,
    cudnn: bool,
) -> Value:
    return _normalize(x, len(shape), weight, bias, epsilon, centered=True)


@rule("group_norm")
def _group_norm(
    c: Call, x: Value, groups: int, weight: _Optional, bias: _Optional, epsilon: float, cudnn: bool
) -> Value:
    count, channels = x.shape[0], sizes.fixed(x.shape[1], "the number of channels")
    pixels, _ = x.move(0, -1).move(0, -1).layout.split(2)
    layout = Layout.of([count]) + pixels + Layout.of([channels])
    values = sizes.product((count, pixels.size, channels // groups))
    x = several(x, c.node, values, "group norm needs more than one value per group")
    is_image = len(x.held) == 4 and (x.held[0], x.held[-1]) == (count, channels)
    held = x.held if is_image else (count, pixels.size, 1, channels)
    own = Layout.of([channels])
    result = apply(
        "HansaGroupNormalize",
        x.move(1, -1).arranged(layout).dense(held),
        _vector(weight, own, 1, x.dtype),
        _vector(bias, own, 0, x.dtype),
        groups=groups,
        epsilon=float(epsilon),
    )
    return Value(result, held, layout).move(-1, 1)


@rule("instance_norm")
def _instance_norm(
    c: Call,
    x: Value,
    weight: _Optional,
    bias: _Optional,
    mean: _Optional,
    variance: _Optional,
    uses_input: bool,
    momentum: float,
    epsilon: float,
    cudnn: bool,
) -> Value:
    if not uses_input:
        return _batch_norm(c, x, weight, bias, mean, variance, False, momentum, epsilon)[0]
    refuse_if(mean is not None, "track_running_stats")
    return _group_norm(c, x, x.shape[1], weight, bias, epsilon, cudnn)
