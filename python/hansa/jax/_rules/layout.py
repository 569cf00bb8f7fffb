"""Primitives that make arrays, or move their elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from hansa.arrays._array import apply, indices
from hansa.jax import _sizes
from hansa.jax._program import Step
from hansa.jax._rules.reductions import matrix_product
from hansa.jax._translate import rule
from hansa.jax._values import Value, full, iota


@rule("iota")
def _iota(step: Step) -> Value:
    return iota(step.outputs[0].shape, step.params["dimension"], step.outputs[0].dtype)


@rule("empty empty2")
def _empty(step: Step) -> Value:
    return full(step.outputs[0].shape, 0, step.outputs[0].dtype)


@rule("broadcast_in_dim")
def _broadcast(step: Step, x: Value) -> Value:
    axes = list(step.params["broadcast_dimensions"])
    return x.transpose(np.argsort(axes).tolist()).broadcast(step.outputs[0].shape, sorted(axes))


@rule("reshape squeeze")
def _reshape(step: Step, x: Value) -> Value:
    if step.name == "reshape" and step.params["dimensions"] is not None:
        x = x.transpose(step.params["dimensions"])
    return x.reshape(step.outputs[0].shape)


@rule("transpose")
def _transpose(step: Step, x: Value) -> Any:
    order, product = tuple(step.params["permutation"]), x.made_by("dot_general")
    # JAX writes the gradient of a dense layer's weights so, and SGD fuses only with a product.
    if order == (1, 0) and product and {one.rank for one in x.operands} == {2}:
        (left, right), batch = product["dimension_numbers"]
        if len(left) == 1 and not batch[0]:
            return matrix_product(x.operands[1], right[0], x.operands[0], left[0], x.dtype)
    return x.transpose(order)


@rule("rev")
def _reverse(step: Step, x: Value) -> Any:
    return apply("ReverseV2", x.dense, indices(list(map(int, step.params["dimensions"]))))


@rule("tile")
def _tile(step: Step, x: Value) -> Any:
    return apply("Tile", x.dense, _sizes.vector(step.params["reps"]))


@rule("concatenate")
def _concatenate(step: Step, *parts: Value) -> Any:
    if len(parts) == 1:
        return parts[0]
    return apply("ConcatV2", *(part.dense for part in parts), int(step.params["dimension"]))


@rule("stack")
def _stack(step: Step, *parts: Value) -> Any:
    return apply("Pack", *(part.dense for part in parts), axis=int(step.params["axis"]))


@rule("split unstack")
def _split(step: Step, x: Value) -> list[Value]:
    axis, start, parts = step.params["axis"], 0, []
    for output in step.outputs:
        size = output.shape[axis] if step.name == "split" else 1
        parts.append(x.slice_axis(axis, start, size).reshape(output.shape))
        start += size
    return parts


@rule("slice")
def _slice(step: Step, x: Value) -> Value:
    return x.slice(step.params["start_indices"], step.outputs[0].shape, step.params["strides"])


@rule("pad")
def _pad(step: Step, x: Value, fill: Value) -> Value:
    config = step.params["padding_config"]
    scalar = fill.thin if fill.number is None else fill.content
    spread = x.dilate([interior + 1 for _, _, interior in config], scalar)
    return spread.pad([widths[:2] for widths in config], scalar)
