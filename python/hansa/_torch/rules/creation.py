"""Constants, ranges, copies and random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.rules.checks import within
from hansa._torch.rules.registry import Call, refuse_if, rule
from hansa._torch.sizes import Size
from hansa._torch.values import Value, as_value, combine, full, scalar
from hansa.arrays._array import add, apply


@rule("full", "full_like")
def _full(c: Call, like: Any, number: Size, **options: Any) -> Value:
    return full(c.shape, number, c.dtype)


@rule("empty", "empty_like", "empty_strided", "empty_permuted")
def _empty(c: Call, *shape: Any, **options: Any) -> Value:
    return full(c.shape, 0, c.dtype)


@rule("scalar_tensor")
def _scalar_tensor(c: Call, number: Size, **options: Any) -> Value:
    return as_value(number, c.dtype)


def count_to(length: Size) -> Value:
    """As int64."""
    bounds = (scalar(bound, np.dtype(np.int64)) for bound in (0, length, 1))
    return Value.of(apply("Range", *bounds), [length])


@rule("arange.start_step")
def _arange(c: Call, start: Size, end: Size, step: Size, **options: Any) -> Value:
    wide = np.dtype(np.float64 if c.dtype.kind == "f" else np.int64)
    counts = count_to(c.shape[0]).astype(wide)
    return counts.map(lambda x: x * scalar(step, wide) + scalar(start, wide)).astype(c.dtype)


@rule("alias", "clone", "detach", "lift_fresh_copy", "_to_copy")
def _same(c: Call, x: Value, **options: Any) -> Value:
    """What is left of `detach` is on tensors that have no gradient; see `Constants`."""
    return x.astype(c.dtype)


@rule("copy")
def _copy(c: Call, target: Value, source: Any, non_blocking: bool) -> Value:
    return as_value(source, c.dtype).expand(c.shape)


def _draw(op: str, c: Call, dtype: np.dtype[Any], options: dict[str, Any]) -> Value:
    refuse_if(options.get("generator"), "a generator of its own")
    return Value.of(apply(op, sizes.vector(c.shape), dtype=dtype), c.shape)


@rule("rand", "rand_like")
def _rand(c: Call, like: Any, **options: Any) -> Value:
    return _draw("RandomUniform", c, c.dtype, options)


@rule("randn", "randn_like")
def _randn(c: Call, like: Any, **options: Any) -> Value:
    return _draw("RandomStandardNormal", c, c.dtype, options)


@rule("normal_functional")
def _normal_fill(c: Call, x: Value, mean: float, deviation: float, **options: Any) -> Value:
    return _draw("RandomStandardNormal", c, c.dtype, options).map(lambda z: z * deviation + mean)


@rule("randperm")
def _randperm(c: Call, count: Size, **options: Any) -> Value:
    keys = _draw("RandomUniform", c, np.dtype(np.float64), options).array
    return Value.of(add("TopKV2", keys, sizes.vector(c.shape)[0])[1].astype(c.dtype), c.shape)


@rule("bernoulli")
def _bernoulli(c: Call, x: Value, chance: Any = None, **options: Any) -> Value:
    kind = np.dtype(np.float32)
    chance = as_value(x if chance is None else chance, kind)
    chance = within(chance, c.node, 0, 1, "the probabilities of bernoulli")
    return combine(np.less, _draw("RandomUniform", c, kind, options), chance).astype(c.dtype)


@rule("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def _normal(c: Call, mean: Any, deviation: Any, **options: Any) -> Value:
    """PyTorch gives neither argument a gradient."""
    deviation = within(as_value(deviation, c.dtype), c.node, 0, None, "the deviations of normal")
    return combine(
        lambda draws, mean, deviation: apply("StopGradient", draws * deviation + mean),
        _draw("RandomStandardNormal", c, c.dtype, options),
        as_value(mean, c.dtype),
        deviation,
    )
