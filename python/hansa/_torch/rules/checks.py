"""Errors at run time, for the values that PyTorch's kernels refuse."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.problems import place_of
from hansa._torch.sizes import Size
from hansa._torch.values import Value, scalar
from hansa.arrays._array import only_if


def checked(x: Value, node: Any, holds: Any, *message: Any) -> Value:
    """`x`, which can be had only if `holds`. `message` is a text, and then texts and scalars."""
    path = place_of(node, "")[0]
    array = only_if(holds, x.array, *([f"{path}:"] if path else []), *message)
    # Not `map`, so that a weight's layout stays to be chosen.
    return dataclasses.replace(x, array=array)


def within(
    x: Value, node: Any, low: Size, high: Size | None, what: str, then: Value | None = None
) -> Value:
    """`x`, which must be in [low, high] and not NaN. With `then`, that is the result."""
    numbers = x.array if x.dtype.kind == "f" else x.array.astype(np.int64)
    least, most = numbers.min(), numbers.max()
    holds = least >= scalar(low, numbers.dtype)
    rule = [f"{what} must be at least", sizes.traced(low)]
    if high is not None:
        holds &= most <= scalar(high, numbers.dtype)
        rule += ["and at most", sizes.traced(high)]
    return checked(then or x, node, holds, *rule, "but go from", least, "to", most)


def several(x: Value, node: Any, count: Size, what: str) -> Value:
    """`x`, unless `count`, of which a layer takes the variance, is 1."""
    if not sizes.is_symbolic(count) or count.subs(dict.fromkeys(count.free_symbols, 1)) > 1:
        return x
    remedy = "drop a last batch of one example, or use layer norm"
    return checked(x, node, sizes.traced(count) != 1, f"{what}; {remedy}")
