"""Sums, extremes, norms, softmax and sorting."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.rules.checks import checked
from hansa._torch.rules.elementwise import in_dtype, op
from hansa._torch.rules.indexing import gather
from hansa._torch.rules.registry import Call, rule
from hansa._torch.values import Value, combine, reduce, replaced
from hansa.arrays._array import add, apply

_INT64 = np.dtype(np.int64)
_Axes = Sequence[int] | int | None


def _listed(x: Value, axes: _Axes) -> Sequence[int]:
    return [axes] if isinstance(axes, int) else axes or range(x.rank)


def _reduction(
    name: str, c: Call, x: Value, axes: _Axes = None, keep: bool = False, dtype: Any = None
) -> Value:
    kind = np.dtype(np.bool_) if name in ("All", "Any") else c.dtype
    if kind == np.bool_:
        name = {"Max": "Any", "Min": "All"}.get(name, name)
    return reduce(name, x.astype(kind), _listed(x, axes), keep).astype(c.dtype)


for _op, _names in {
    "Sum": ["sum"],
    "Mean": ["mean"],
    "Prod": ["prod"],
    "All": ["all", "_is_all_true"],
    "Any": ["any"],
    "Max": ["amax", "max.default"],
    "Min": ["amin", "min.default"],
}.items():
    rule(*_names)(functools.wraps(_reduction)(functools.partial(_reduction, _op)))


def _position_of(name: str, x: Value, axis: int) -> Value:
    """Of the first extreme. The axis stays, with the size 1."""
    x = x.astype(np.dtype(np.int32)) if x.dtype.kind == "b" else x
    order = x.layout.order
    found = apply(name, x.ordered(order), order.index(axis), output_type=_INT64)
    rest = [one - (one > axis) for one in order if one != axis]
    return Value.of(found, replaced(x.shape, axis), rest).reshape(replaced(x.shape, axis, 1))


@rule("argmax", "argmin")
def _arg_extreme(c: Call, x: Value, axis: int | None, keep: bool) -> Value:
    name = "ArgMax" if c.node.target.__name__.startswith("argmax") else "ArgMin"
    x = x.reshape([x.layout.size]) if axis is None or x.rank == 0 else x
    return _position_of(name, x, x.axis(axis or 0)).reshape(c.shape)


def first_extreme(name: str, x: Value, axis: int) -> list[Value]:
    """Its value and its position. It alone gets a gradient, unlike in `amax`."""
    positions = _position_of(name, x, axis)
    return [gather(x, axis, positions), positions]


@rule("max.dim", "min.dim")
def _extreme(c: Call, x: Value, axis: int, keep: bool) -> list[Value]:
    name = "ArgMax" if c.node.target.__name__.startswith("max") else "ArgMin"
    return [result.reshape(c.shape) for result in first_extreme(name, x, x.axis(axis))]


def _top(c: Call, x: Value, axis: int, largest: bool) -> list[Value]:
    axis = x.axis(axis)
    order = [*(other for other in x.layout.order if other != axis), axis]
    keys = x.ordered(order)
    keys = keys if largest else -keys if x.dtype.kind == "f" else ~keys
    found = add("TopKV2", keys, sizes.vector([c.shape[axis]])[0])[1].astype(_INT64)
    positions = Value.of(found, c.shape, order)
    return [gather(x, axis, positions), positions]


@rule("topk")
def _topk(c: Call, x: Value, count: Any, axis: int, largest: bool, in_order: bool) -> list[Value]:
    return _top(c, x, axis, largest)


@rule("sort.default")
def _sort(c: Call, x: Value, axis: int, descending: bool) -> list[Value]:
    return _top(c, x, axis, descending)


@rule("cumsum", "cumprod")
def _scan(c: Call, x: Value, axis: int, dtype: Any = None) -> Value:
    order = x.layout.order
    name = c.node.target.__name__.partition(".")[0].title()
    scanned = apply(name, x.astype(c.dtype).ordered(order), order.index(x.axis(axis)))
    return Value.of(scanned, x.shape, order)


@rule("logcumsumexp")
def _log_scan(c: Call, x: Value, axis: int) -> Value:
    """Shifted to the top of float64's range, exponentials keep their digits 1,200 below it."""
    order = x.layout.order
    wide: Any = x.ordered(order).astype(np.float64)
    place = order.index(x.axis(axis))
    is_term = wide != -np.inf
    top = apply("StopGradient", np.where(is_term, wide, -1e300).max(place, keepdims=True))
    sums = np.exp(wide - top + 600).cumsum(place)
    is_empty = is_term.astype(np.int32).cumsum(place) == 0
    logs: Any = np.where(is_empty, -np.inf, np.log(np.where(is_empty, 1, sums)) - 600 + top)
    message = "logcumsumexp is given first terms that are over 1,200 below a later one"
    result = Value.of(logs.astype(c.dtype), x.shape, order)
    return checked(result, c.node, is_empty | ~(sums < math.exp(-600)), message)


def _root(x: Value, power: float = 2) -> Value:
    """Of a sum of powers. Its gradient at zero is zero, as PyTorch has it for norms."""

    def root(x: Any) -> Any:
        safe = np.where(x == 0, 1, x)
        return np.where(x == 0, 0, np.sqrt(safe) if power == 2 else safe ** (1 / power))

    return x.map(root)


@rule("var.correction")
def _var(c: Call, x: Value, axes: _Axes, correction: Any = None, keepdim: bool = False) -> Value:
    axes = _listed(x, axes)
    squares = combine(lambda x, mean: (x - mean) ** 2, x, reduce("Mean", x, axes, True))
    count = sizes.product(x.shape[axis] for axis in axes) - (
        1 if correction is None else correction
    )
    return in_dtype(c.dtype, np.divide, reduce("Sum", squares, axes, keepdim), count)


@rule("std.correction")
def _std(c: Call, *arguments: Any, **options: Any) -> Value:
    return _root(_var(c, *arguments, **options))


@rule("linalg_vector_norm")
def _norm(c: Call, x: Value, power: float, axes: _Axes, keep: bool, dtype: Any = None) -> Value:
    x, axes = x.astype(c.dtype), _listed(x, axes)
    if math.isinf(power):
        return reduce("Max" if power > 0 else "Min", x.map(np.abs), axes, keep)
    if power == 0:
        return reduce("Sum", x.map(lambda x: x != 0).astype(c.dtype), axes, keep)
    if power == 1:
        return reduce("Sum", x.map(np.abs), axes, keep)
    terms = x.map(np.square if power == 2 else lambda x: abs(x) ** power)
    return _root(reduce("Sum", terms, axes, keep), power)


def along_rows(name: str, x: Value, axis: int) -> Value:
    """Applies an op that works on the last axis, and does not care for its order."""
    moved = x.with_rank(max(x.rank, 1)).move(axis, -1)
    rows, row = moved.layout.split(1)
    held = rows.size, row.size
    result = Value(op(name)(moved.arranged(rows + row).dense(held)), held, rows + row)
    return result.move(-1, axis).reshape(x.shape)


@rule("_softmax")
def _softmax(c: Call, x: Value, axis: int, widen: bool) -> Value:
    return along_rows("Softmax", x, axis)


@rule("_log_softmax")
def _log_softmax(c: Call, x: Value, axis: int, widen: bool) -> Value:
    return along_rows("LogSoftmax", x, axis)
