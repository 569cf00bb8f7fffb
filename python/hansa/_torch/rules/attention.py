"""Attention and rotary embeddings. Their ops take heads as a linear layer leaves them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.rules.elementwise import in_dtype
from hansa._torch.rules.registry import Call, rule
from hansa._torch.sizes import Shape, Size
from hansa._torch.values import Value, replaced
from hansa.arrays._array import apply, indices

# Of PyTorch's [batch, heads, positions, width].
_HEADS_INSIDE = (0, 2, 1, 3)


def rotate(c: Call, x: Value, cos: Value, sin: Value, heads: int) -> Value:
    """`x` has rank 4, and the angles are the same along its axis `heads`, which is 1 or 2."""
    order = 0, 3 - heads, heads, 3
    angles = (a.with_rank(4).reshape(replaced(a.with_rank(4).shape, heads)) for a in (cos, sin))
    turned = apply("HansaRotate", x.ordered(order), *(a.dense() for a in angles))
    return Value.of(turned, c.shape, order)


def _repeat_heads(x: Value, heads: Size) -> Value:
    own = x.shape[1]
    if own == heads:
        return x
    apart = x.reshape(replaced(x.shape, 1, own, 1))
    return apart.expand(replaced(x.shape, 1, own, heads // own)).reshape(
        replaced(x.shape, 1, heads)
    )


def _batched(x: Value, batch: Shape) -> Value:
    """With one axis in place of all but its last three."""
    rest = x.shape[-3:]
    return x.expand((*batch, *rest)).reshape((sizes.product(batch), *rest))


def _seed(rate: float) -> Any:
    if rate == 0:
        return np.zeros(2, np.int64)
    return apply("RandomUniformInt", indices([2]), *np.array([0, np.iinfo(np.int64).max]))


@rule("scaled_dot_product_attention")
def attend(
    c: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    rate: float,
    is_causal: bool,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    if scale is None:
        scale = 1 / math.sqrt(sizes.fixed(query.shape[-1], "the width of a head"))
    # The op's attribute is a fixed float32.
    if c.dtype == np.float64 or sizes.is_symbolic(scale):
        query, scale = in_dtype(c.dtype, np.multiply, query, scale), 1.0
    if rate == 1:
        value, rate = in_dtype(c.dtype, np.multiply, value, 0), 0
    if mask is None:
        mask = Value.constant(True, np.dtype(np.bool_))
    elif mask.dtype.kind != "b":
        mask = mask.astype(c.dtype)

    has_heads = len(c.shape) > 3 or enable_gqa
    *batch, heads = c.shape[:-2] if has_heads else (*c.shape[:-2], 1)
    query, key, value, mask = (
        x if has_heads else x.reshape((*x.shape[:-2], 1, *x.shape[-2:]))
        for x in (given.with_rank(len(c.shape)) for given in (query, key, value, mask))
    )
    query, key, value = (_batched(x, tuple(batch)) for x in (query, key, value))
    is_shared = sizes.product(mask.shape[:-3]) == 1
    mask = _batched(mask, mask.shape[:-3] if is_shared else tuple(batch))
    if key.shape[1] != value.shape[1]:
        key, value = _repeat_heads(key, heads), _repeat_heads(value, heads)
    result = apply(
        "HansaAttention",
        *(x.ordered(_HEADS_INSIDE) for x in (_repeat_heads(query, heads), key, value)),
        mask.dense(),
        _seed(rate),
        scale=float(scale),
        causal=bool(is_causal),
        rate=float(rate),
    )
    return Value.of(result, (query.shape[0], heads, *c.shape[-2:]), _HEADS_INSIDE).reshape(c.shape)


def of_repeated_heads(c: Call, query: Value, key: Value, value: Value, *rest: Any) -> Value:
    """The key and the value have an axis of 1 after their heads, along which PyTorch repeats."""
    key, value = (x.reshape(replaced(x.shape, x.rank - 3)) for x in (key, value))
    mask, rate, is_causal, scale = rest
    return attend(c, query, key, value, mask, rate, is_causal, scale, enable_gqa=True)
