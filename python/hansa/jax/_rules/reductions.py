"""Products, and primitives that reduce, accumulate or sort along axes."""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from hansa import _numpy
from hansa.arrays._array import Array, add, apply, indices
from hansa.jax import _sizes
from hansa.jax._program import Step
from hansa.jax._translate import rule
from hansa.jax._values import Value, combine, others, replaced

_REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "or": "Any", "and": "All"}
_OF_BOOLEANS = {"Max": "Any", "Min": "All"}


def matrix_product(a: Value, a_axis: int, b: Value, b_axis: int, dtype: Any) -> Array:
    """Of two matrices, over those axes."""
    factors = (one.dense.astype(dtype) for one in (a, b))
    return apply("MatMul", *factors, transpose_a=bool(a_axis == 0), transpose_b=bool(b_axis == 1))


@rule("dot_general")
def _dot(step: Step, a: Value, b: Value) -> Array:
    (a_summed, b_summed), (a_batch, b_batch) = step.params["dimension_numbers"]
    result = step.outputs[0].dtype
    dtype = np.dtype(np.int32) if result == np.bool_ else result
    if a.rank == b.rank == 2 and len(a_summed) == 1 and not a_batch:
        return matrix_product(a, a_summed[0], b, b_summed[0], dtype).astype(result)
    left = string.ascii_letters[: a.rank]
    shared = dict(zip([*b_summed, *b_batch], [*a_summed, *a_batch], strict=True))
    right = "".join(string.ascii_letters[shared.get(i, a.rank + i)] for i in range(b.rank))
    kept = [left[axis] for axis in (*a_batch, *others(a.rank, a_summed, a_batch))]
    kept += [right[axis] for axis in others(b.rank, b_summed, b_batch)]
    factors = (one.dense.astype(dtype) for one in (a, b))
    return apply("Einsum", *factors, equation=f"{left},{right}->{''.join(kept)}").astype(result)


@rule(" ".join(f"reduce_{kind}" for kind in _REDUCTIONS))
def _reduce(step: Step, x: Value) -> Any:
    op, axes = _REDUCTIONS[step.name.removeprefix("reduce_")], list(map(int, step.params["axes"]))
    if all(x.shape[axis] == 1 for axis in axes):
        return x.reshape(step.outputs[0].shape)
    return apply(_OF_BOOLEANS.get(op, op) if x.dtype == np.bool_ else op, x.dense, indices(axes))


def _numbers(x: Value) -> Any:
    return x.dense.astype(np.int32) if x.dtype == np.bool_ else x.dense


@rule("argmax argmin")
def _arg_extreme(step: Step, x: Value) -> Any:
    (axis,), array = map(int, step.params["axes"]), _numbers(x)
    index = array.argmax(axis) if step.name == "argmax" else array.argmin(axis)
    if _numpy.kind_of(x.dtype) == "f":
        is_nan = np.isnan(array)
        index = np.where(is_nan.any(axis), is_nan.argmax(axis), index)
    return index.astype(step.outputs[0].dtype)


@rule("cumsum cumprod")
def _accumulate(step: Step, x: Value) -> Array:
    axis, reverse = int(step.params["axis"]), bool(step.params["reverse"])
    return apply(step.name.capitalize(), x.dense, axis, reverse=reverse)


@rule("cummax cummin")
def _running_extreme(step: Step, x: Value) -> Value:
    """Each pass doubles the stretch that an element has seen."""
    axis, reach = int(step.params["axis"]), 1
    size = _sizes.fixed(x.shape[axis], "its length")
    while reach < size:
        places = np.arange(size) + (reach if step.params["reverse"] else -reach)
        earlier = apply("GatherV2", x.dense, places.clip(0, size - 1).astype(np.int32), axis)
        extreme = np.maximum if step.name == "cummax" else np.minimum
        x, reach = combine(extreme, x, Value.of(earlier, x.shape)), 2 * reach
    return x


def _last(rank: int, axis: int) -> list[int]:
    return [*others(rank, [axis]), axis]


@rule("top_k")
def _top_k(step: Step, x: Value) -> list[Value]:
    order = _last(x.rank, step.params.get("axis", -1) % x.rank)
    moved, k = x.transpose(order), step.params["k"]
    found = add("TopKV2", _numbers(moved), _sizes.traced(k))
    shape = replaced(moved.shape, x.rank - 1, k)
    return [
        Value.of(array.astype(output.dtype), shape).untranspose(order)
        for array, output in zip(found, step.outputs, strict=True)
    ]


@rule("sort")
def _sort(step: Step, *operands: Value) -> list[Value]:
    rank = operands[0].rank
    order = _last(rank, step.params["dimension"])
    values = [operand.transpose(order) for operand in operands]
    shape = values[0].shape
    length = _sizes.traced(shape[-1])
    for key in reversed(range(step.params["num_keys"])):
        # `TopKV2` descends and keeps ties in order, so it ascends stably between two reversals.
        descending = add("TopKV2", np.flip(_numbers(values[key]), -1), length)[1]
        places = length - 1 - np.flip(descending, -1)
        values = [
            Value.of(apply("GatherV2", value.dense, places, rank - 1, batch_dims=rank - 1), shape)
            for value in values
        ]
    return [value.untranspose(order) for value in values]
