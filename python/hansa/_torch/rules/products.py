"""Matrix products and attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.layout import Layout
from hansa._torch.rules.creation import count_to
from hansa._torch.rules.elementwise import dropout, in_dtype
from hansa._torch.rules.reductions import along_rows
from hansa._torch.rules.registry import Call, rule
from hansa._torch.sizes import Shape, Size
from hansa._torch.values import Value, broadcast_shape, combine, reduce, replaced
from hansa.arrays._array import Array, apply


def _matrices(x: Value, stack: Layout, rows: Layout, columns: Layout) -> tuple[Array, bool]:
    """`x` as a stack of matrices, and whether they are transposed, which the kernels can undo."""
    count = len(stack.axes)
    leading: Shape = (stack.size,) if stack.runs else ()
    upright = x.arranged(stack + rows + columns)
    if x.ask is None and not upright.layout.is_plain:
        middle = count + len(rows.axes)
        swapped = x.permute([*range(count), *range(middle, x.rank), *range(count, middle)])
        swapped = swapped.arranged(stack + columns + rows)
        if swapped.layout.is_plain:
            return swapped.dense((*leading, columns.size, rows.size)), True
    return upright.dense((*leading, rows.size, columns.size)), False


def linear(x: Value, matrix: Value, bias: Value | None = None) -> Value:
    """`x @ matrix + bias`. The matrix's rows take the order in which `x` has its last axis."""
    rows, inner = x.layout.split(1)
    none, columns = Layout.of(()), Layout.of(matrix.shape[1:])
    a, turn_a = _matrices(x, none, rows, inner)
    b, turn_b = _matrices(matrix, none, inner, columns)
    product = apply("MatMul", a, b, transpose_a=turn_a, transpose_b=turn_b)
    if bias is not None and bias.shape == columns.shape:
        product, bias = apply("BiasAdd", product, bias.dense()), None
    result = Value(product, (rows.size, columns.size), rows + columns)
    return result if bias is None else combine(np.add, result, bias)


def matmul(a: Value, b: Value) -> Value:
    """Of stacks of matrices."""
    if b.rank == 2:
        return linear(a, b)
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
    return linear(x, weight.with_rank(2).permute([1, 0]), bias).reshape(c.shape)


@rule("matmul", "mm.default", "bmm.default")
def _matmul(c: Call, a: Value, b: Value) -> Value:
    right = b.reshape((*b.shape, 1)) if b.rank == 1 else b
    return matmul(a.with_rank(max(a.rank, 2)), right).reshape(c.shape)


@rule("addmm.default")
def _addmm(c: Call, bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    if alpha == beta == 1:
        return linear(a, b, bias)
    product = linear(a, b).map(lambda x: x * alpha)
    return product if beta == 0 else combine(lambda x, y: x + y * beta, product, bias)


def _repeat_heads(x: Value, heads: int) -> Value:
    axis = x.rank - 3
    own = x.shape[axis]
    apart = x.reshape(replaced(x.shape, axis, own, 1))
    return apart.expand(replaced(x.shape, axis, own, heads // own)).reshape(
        replaced(x.shape, axis, heads)
    )


def _causal_mask(queries: Size, keys: Size, dtype: np.dtype[Any]) -> Value:
    """What is added to the scores."""
    is_later = combine(np.less, count_to(queries).reshape((queries, 1)), count_to(keys))
    return is_later.map(lambda x: apply("SelectV2", x, *np.array([-np.inf, 0], dtype)))


@rule("scaled_dot_product_attention")
def _attention(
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
    if enable_gqa:
        key, value = (_repeat_heads(x, query.shape[-3]) for x in (key, value))
    if scale is None:
        scale = 1 / math.sqrt(sizes.fixed(query.shape[-1], "the width of a head"))
    scores = matmul(in_dtype(c.dtype, np.multiply, query, scale), key.move(-1, -2))
    if is_causal:
        scores = combine(np.add, scores, _causal_mask(query.shape[-2], key.shape[-2], c.dtype))
    sees = None
    if mask is not None:
        zero, never = (np.array(number, c.dtype) for number in (0, -np.inf))
        if mask.dtype.kind == "b":
            mask = mask.map(lambda x: apply("SelectV2", x, zero, never))
        # A query that may see no key gives zeros, where the softmax would give NaN.
        sees = reduce("Any", mask.map(lambda x: x != never), [-1], True)
        mask = combine(lambda x, sees: apply("SelectV2", sees, x, zero), mask.astype(c.dtype), sees)
        scores = combine(np.add, scores, mask)
    result = matmul(dropout(along_rows("Softmax", scores, -1), rate), value)
    return result if sees is None else in_dtype(c.dtype, np.multiply, result, sees)
