"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from hansa._torch.layout import Layout
from hansa._torch.rules.registry import Call, rule
from hansa._torch.rules.shapes import sliced
from hansa._torch.sizes import Shape
from hansa._torch.values import Value, broadcast_shape, combine
from hansa.arrays._array import Array, apply


def _matrices(x: Value, stack: Layout, rows: Layout, columns: Layout) -> tuple[Array, bool]:
    """`x` as a stack of matrices, and whether they are transposed, which the kernels can undo."""
    count = len(stack.axes)
    leading: Shape = (stack.size,) if stack.runs else ()
    upright = x.arranged(stack + rows + columns)
    if (x.ask is None or x.is_frozen) and not upright.layout.is_plain:
        middle = count + len(rows.axes)
        swapped = x.permute([*range(count), *range(middle, x.rank), *range(count, middle)])
        swapped = swapped.arranged(stack + columns + rows)
        if swapped.layout.is_plain:
            return swapped.dense((*leading, columns.size, rows.size)), True
    return upright.dense((*leading, rows.size, columns.size)), False


def precision_attributes(rounds: bool) -> dict[str, Any]:
    return {"_precision": "bfloat16"} if rounds else {}


def linear(x: Value, matrix: Value, bias: Value | None = None, rounds: bool = False) -> Value:
    """`x @ matrix + bias`. The matrix's rows take the order in which `x` has its last axis.

    With `rounds`, the product's operands are rounded to bfloat16.
    """
    rows, inner = x.layout.split(1)
    none, columns = Layout.of(()), Layout.of(matrix.shape[1:])
    a, turn_a = _matrices(x, none, rows, inner)
    b, turn_b = _matrices(matrix, none, inner, columns)
    precision = precision_attributes(rounds)
    product = apply("MatMul", a, b, transpose_a=turn_a, transpose_b=turn_b, **precision)
    if bias is not None and bias.shape == columns.shape:
        product, bias = apply("BiasAdd", product, bias.dense()), None
    result = Value(product, (rows.size, columns.size), rows + columns)
    return result if bias is None else combine(np.add, result, bias)


def _of_stacks(a: Value, b: Value) -> Value:
    shape = broadcast_shape([a.shape[:-2], b.shape[:-2]])
    a, b = (x.expand((*shape, *x.shape[-2:])) for x in (a, b))
    stack, _ = a.layout.split(2)
    rows, inner, columns = (Layout.of([size]) for size in (*a.shape[-2:], b.shape[-1]))
    left, turn_a = _matrices(a, stack, rows, inner)
    right, turn_b = _matrices(b, stack, inner, columns)
    product = apply("BatchMatMulV2", left, right, adj_x=turn_a, adj_y=turn_b)
    held = (*([stack.size] if stack.runs else []), rows.size, columns.size)
    return Value(product, held, stack + rows + columns)


@rule("linear")
def _linear(c: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    return linear(x, weight.with_rank(2).permute([1, 0]), bias, c.is_bfloat16).reshape(c.shape)


def linear_of_slice(
    c: Call, x: Value, weight: Value, bias: Value | None, rounds: bool, axis: int, *bounds: Any
) -> Value:
    """A slice of a linear layer's output, along another axis than the last."""
    return linear(sliced(c, x, axis, *bounds), weight.permute([1, 0]), bias, rounds)


@rule("matmul", "mm.default", "bmm.default")
def _matmul(c: Call, a: Value, b: Value) -> Value:
    right = b.reshape((*b.shape, 1)) if b.rank == 1 else b
    left = a.with_rank(max(a.rank, 2))
    if right.rank > 2:
        return _of_stacks(left, right).reshape(c.shape)
    return linear(left, right, None, c.is_bfloat16).reshape(c.shape)


@rule("addmm.default")
def _addmm(c: Call, bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    if alpha == beta == 1:
        return linear(a, b, bias, c.is_bfloat16)
    product = linear(a, b, None, c.is_bfloat16).map(lambda x: x * alpha)
    return product if beta == 0 else combine(lambda x, y: x + y * beta, product, bias)
