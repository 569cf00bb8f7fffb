"""Reading and writing at positions that tensors give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.layout import inverse
from hansa._torch.rules.checks import within
from hansa._torch.rules.creation import count_to
from hansa._torch.rules.registry import Call, refuse_if, rule
from hansa._torch.rules.shapes import take
from hansa._torch.sizes import Size
from hansa._torch.values import Value, as_value, broadcast_shape, combine, scalar
from hansa.arrays._array import Array, apply

_INT64 = np.dtype(np.int64)


def _inside(c: Call, positions: Value, length: Size, what: str, wraps: bool = False) -> Value:
    """The engine's kernels check too, but cannot say whose positions they are."""
    return within(positions, c.node, -length if wraps else 0, length - 1, what)


@rule("one_hot")
def _one_hot(c: Call, labels: Value, classes: Size) -> Value:
    labels = _inside(c, labels, classes, "the labels of one_hot")
    return combine(np.equal, labels.reshape((*labels.shape, 1)), count_to(classes)).astype(c.dtype)


@rule("embedding")
def _embedding(
    c: Call, table: Value, ids: Value, padding: int, by_frequency: bool, sparse: bool
) -> Value:
    refuse_if(by_frequency, "scale_grad_by_freq")
    ids = _inside(c, ids, table.shape[0], "the ids of an embedding")
    rows = take(Value.of(table.dense(), table.shape), 0, ids)
    if padding < 0:
        return rows

    def freeze(rows: Array, is_padding: Array) -> Array:
        return apply("SelectV2", is_padding, apply("StopGradient", rows), rows)

    return combine(freeze, rows, ids.map(lambda x: x == padding).reshape((*ids.shape, 1)))


@rule("index_select")
def _index_select(c: Call, x: Value, axis: int, positions: Value) -> Value:
    positions = _inside(c, positions, x.shape[x.axis(axis)], "the indices of index_select")
    return take(x, x.axis(axis), positions).reshape(c.shape)


def gather(x: Value, axis: int, positions: Value) -> Value:
    for other in range(x.rank):
        x = x if other == axis else x.narrow(other, 0, positions.shape[other])
    order = [*(other for other in x.layout.order if other != axis), axis]
    last = x.rank - 1
    picked = apply("GatherV2", x.ordered(order), positions.ordered(order), last, batch_dims=last)
    return Value.of(picked, positions.shape, order)


@rule("gather")
def _gather(c: Call, x: Value, axis: int, positions: Value, sparse_grad: bool = False) -> Value:
    x = x.with_rank(max(x.rank, 1))
    positions = _inside(c, positions, x.shape[axis], "the indices of gather")
    return gather(x, x.axis(axis), positions.with_rank(x.rank)).reshape(c.shape)


def _from_front(c: Call, positions: Value, length: Size) -> Value:
    refuse_if(positions.dtype.kind != "i", "a mask among other indices")
    positions = _inside(c, positions, length, "the indices", wraps=True)
    return positions.astype(_INT64).map(
        lambda x: apply("SelectV2", x < 0, x + scalar(length, _INT64), x)
    )


def _coordinates(columns: Sequence[Value]) -> Value:
    shape = broadcast_shape([column.shape for column in columns])
    packed = apply("Pack", *(column.expand(shape).dense() for column in columns), axis=-1)
    return Value.of(packed, (*shape, len(columns)))


class _Index:
    """NumPy's advanced indexing, with the indexed axes moved to the front."""

    def __init__(self, c: Call, x: Value, items: Sequence[Value | None]) -> None:
        given = {axis: item for axis, item in enumerate(items) if item is not None}
        self.axes = list(given)
        self.columns = [_from_front(c, item, x.shape[axis]) for axis, item in given.items()]
        self.order = [*given, *(axis for axis in range(x.rank) if axis not in given)]
        picks = broadcast_shape([column.shape for column in self.columns])
        self.shape = (*picks, *(x.shape[axis] for axis in self.order[len(given) :]))
        # If the indexed axes are neighbours, PyTorch puts the picks in their place.
        before = self.axes[0] if self.axes[-1] - self.axes[0] < len(given) else 0
        rest = list(range(len(picks), len(self.shape)))
        self.result_order = [*rest[:before], *range(len(picks)), *rest[before:]]


def _selected(c: Call, x: Value, axis: int, mask: Value) -> Value:
    """The mask covers the axes from that one on."""
    count = c.shape[axis]
    refuse_if(not getattr(count, "is_Symbol", False), f"a selection of {count} elements")
    flat = x.reshape((*x.shape[:axis], mask.layout.size, *x.shape[axis + mask.rank :]))
    positions = apply("Where", mask.dense([mask.layout.size]))
    sizes.bind(count, apply("Shape", positions)[0])
    return take(flat, axis, Value.of(positions, (count, 1)).reshape([count]))


@rule("index.Tensor", "_unsafe_index")
def _index(c: Call, x: Value, items: Sequence[Value | None]) -> Value:
    given = [(axis, item) for axis, item in enumerate(items) if item is not None]
    if len(given) == 1 and given[0][1].dtype.kind == "b":
        return _selected(c, x, *given[0])
    index = _Index(c, x, items)
    if len(index.axes) == 1:
        return take(x, index.axes[0], index.columns[0])
    picked = apply("GatherNd", x.ordered(index.order), _coordinates(index.columns).dense())
    return Value.of(picked, index.shape).permute(index.result_order)


def _scattered(adds: bool, x: Array, columns: Sequence[Value], updates: Array) -> Array:
    op = "TensorScatterAdd" if adds else "TensorScatterUpdate"
    return apply(op, x, _coordinates(columns).dense(), updates)


@rule("index_put")
def _index_put(c: Call, x: Value, items: Sequence[Value | None], new: Value, adds: bool) -> Value:
    new, mask = new.astype(c.dtype), items[-1]
    if mask is not None and mask.dtype.kind == "b" and not any(items[:-1]):
        refuse_if(new.layout.runs or adds, "writing more than one number through a mask")
        mask = mask.reshape((*mask.shape, *[1] * (x.rank - mask.rank - len(items) + 1)))
        return combine(lambda x, m, n: apply("SelectV2", m, n, x), x, mask, new.reshape(()))
    index = _Index(c, x, items)
    new = new.expand([index.shape[axis] for axis in index.result_order])
    updates = new.ordered(inverse(index.result_order))
    written = _scattered(adds, x.ordered(index.order), index.columns, updates)
    return Value.of(written, x.shape, index.order)


def _index_write(adds: bool, c: Call, x: Value, axis: int, positions: Value, new: Value) -> Value:
    """Unlike `index_put`, to which PyTorch would rewrite them, these take no negative index."""
    name = "index_add" if adds else "index_copy"
    positions = _inside(c, positions, x.shape[axis], f"the indices of {name}")
    return _index_put(c, x, [*[None] * x.axis(axis), positions.with_rank(1)], new, adds)


@rule("index_add")
def _index_add(c: Call, x: Value, axis: int, positions: Value, new: Value, alpha: Any = 1) -> Value:
    scaled = new if alpha == 1 else combine(np.multiply, new, as_value(alpha, new.dtype))
    return _index_write(True, c, x, axis, positions, scaled)


@rule("index_copy")
def _index_copy(c: Call, *arguments: Any) -> Value:
    return _index_write(False, c, *arguments)


def _scatter(adds: bool, c: Call, x: Value, axis: int, positions: Value, new: Any) -> Value:
    columns = [
        count_to(size).reshape((size, *[1] * (x.rank - 1 - other)))
        for other, size in enumerate(positions.shape)
    ]
    columns[axis] = _inside(c, positions, x.shape[axis], "the indices of scatter").astype(_INT64)
    new = as_value(new, c.dtype)
    for other in range(new.rank):
        new = new.narrow(other, 0, positions.shape[other])
    return Value.of(
        _scattered(adds, x.dense(), columns, new.expand(positions.shape).dense()), x.shape
    )


@rule("scatter.src", "scatter.value")
def _scatter_update(c: Call, *arguments: Any) -> Value:
    return _scatter(False, c, *arguments)


@rule("scatter_add")
def _scatter_add(c: Call, *arguments: Any) -> Value:
    return _scatter(True, c, *arguments)
