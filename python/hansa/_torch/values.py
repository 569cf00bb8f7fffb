"""PyTorch's tensors as traced arrays. Permuting or reshaping one adds no node to the graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hansa import _core
from hansa._torch import sizes
from hansa._torch.layout import Layout, inverse
from hansa._torch.sizes import Shape, Size
from hansa.arrays._array import Array, apply, indices, traced


def shaped(array: Array, shape: Sequence[Size]) -> Array:
    """`array`, with the graph told of what is known about its shape."""
    _core.local.refine_shape(array._symbol, sizes.known(shape))
    return array


def reshape(array: Array, shape: Sequence[Size]) -> Array:
    known = sizes.known(shape)
    if known.count(None) == 1 and 0 not in known:
        target = indices([-1 if size is None else size for size in known])
    else:
        target = sizes.vector(shape)
    return shaped(apply("Reshape", array, target), shape)


def scalar(number: Size, dtype: np.dtype[Any]) -> Array:
    value = sizes.traced(number)
    return (
        value.astype(dtype) if isinstance(value, Array) else traced(np.array(value).astype(dtype))
    )


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor whose elements lie in `array`, of the shape `held`, as `layout` says."""

    array: Array
    held: Shape
    layout: Layout
    # For a weight whose layout is not chosen yet: is told how it is wanted, and in which shape.
    ask: Callable[[Layout, Shape], None] | None = None
    # Whether such a weight never changes. A product then takes it in the orientation that it has.
    is_frozen: bool = False
    # The slices along an axis, once it has been taken apart.
    slices: dict[int, list[Value]] = dataclasses.field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        shaped(self.array, self.held)

    @staticmethod
    def of(array: Array, shape: Sequence[Size], order: Sequence[int] | None = None) -> Value:
        """The tensor of that shape, whose axes `array` has in that order."""
        held = tuple(shape if order is None else (shape[axis] for axis in order))
        return Value(array, held, Layout.of(shape, order))

    @staticmethod
    def constant(value: Any, dtype: np.dtype[Any]) -> Value:
        array = np.asarray(value, dtype)
        return Value.of(traced(array), array.shape)

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def rank(self) -> int:
        return len(self.layout.axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    def axis(self, axis: int) -> int:
        """Counted from the front. A scalar has the axis 0, as in PyTorch."""
        return axis % max(self.rank, 1)

    def permute(self, order: Sequence[int]) -> Value:
        return dataclasses.replace(self, layout=self.layout.permuted(order))

    def move(self, source: int, target: int) -> Value:
        order = list(range(self.rank))
        order.insert(self.axis(target), order.pop(source))
        return self.permute(order)

    def reshape(self, shape: Sequence[Size]) -> Value:
        if tuple(shape) == self.shape:
            return self
        layout = self.layout.reshaped(shape)
        if layout is None:
            return Value.of(self.dense(shape), shape)
        return dataclasses.replace(self, layout=layout)

    def with_rank(self, rank: int) -> Value:
        axes = ((),) * (rank - self.rank) + self.layout.axes
        return dataclasses.replace(self, layout=Layout(self.layout.runs, axes))

    def dense(self, shape: Sequence[Size] | None = None) -> Array:
        """The elements in row-major order. This is the only place where they move."""
        wanted = self.shape if shape is None else tuple(shape)
        flat = self.layout.flattened()
        if self.ask is not None:
            self.ask(flat, wanted)
        array, held = self.array, self.held
        if not flat.is_plain:
            array = array if held == flat.runs else reshape(array, flat.runs)
            array = apply("Transpose", array, indices(flat.sequence))
            held = tuple(flat.runs[run] for run in flat.sequence)
        return array if held == wanted else reshape(array, wanted)

    def ordered(self, order: Sequence[int]) -> Array:
        """With its axes in that order."""
        return self.permute(order).dense()

    def arranged(self, layout: Layout) -> Value:
        """With an axis for each run of `layout`, of size 1 where this tensor is broadcast."""
        own = self.with_rank(len(layout.axes))
        split = [
            1 if size == 1 else layout.runs[run]
            for size, axis in zip(own.shape, layout.axes, strict=True)
            for run in axis
        ]
        return own.reshape(split).permute(inverse(layout.sequence))

    def map(self, function: Callable[[Any], Any]) -> Value:
        """Applies an elementwise function."""
        result = function(self.arranged(self.layout).dense(self.held))
        return Value(result, self.held, self.layout)

    def astype(self, dtype: np.dtype[Any]) -> Value:
        return self if dtype == self.dtype else self.map(lambda x: x.astype(dtype))

    def expand(self, shape: Sequence[Size]) -> Value:
        own = self.with_rank(len(shape))
        if own.shape == tuple(shape):
            return own
        order = own.layout.order
        target = sizes.vector([shape[axis] for axis in order])
        return Value.of(apply("BroadcastTo", own.ordered(order), target), shape, order)

    def narrow(self, axis: int, start: Size, length: Size) -> Value:
        if length == self.shape[axis]:
            return self
        order = self.layout.order
        begin = sizes.vector([start if one == axis else 0 for one in order])
        counts = sizes.vector([length if one == axis else -1 for one in order])
        shape = replaced(self.shape, axis, length)
        return Value.of(apply("Slice", self.ordered(order), begin, counts), shape, order)


def replaced(shape: Shape, axis: int, *new: Size) -> Shape:
    return (*shape[:axis], *new, *shape[axis + 1 :])


def as_value(operand: Value | Size, dtype: np.dtype[Any]) -> Value:
    if isinstance(operand, Value):
        return operand.astype(dtype)
    return Value.of(scalar(operand, dtype), ())


def full(shape: Sequence[Size], number: Size, dtype: np.dtype[Any]) -> Value:
    return Value.of(apply("Fill", sizes.vector(shape), scalar(number, dtype)), shape)


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((size for size in column if size != 1), 1) for column in columns)


def leader_of(values: Sequence[Value]) -> Value:
    """The one whose layout the others take. A layout that is not plain was made for a kernel."""
    return next((value for value in values if not value.layout.is_plain), values[0])


def combine(function: Callable[..., Array], *operands: Value) -> Value:
    """Applies an elementwise function that broadcasts."""
    shape = broadcast_shape([x.shape for x in operands])
    operands = tuple(x.with_rank(len(shape)) for x in operands)
    whole = [x for x in operands if x.shape == shape]
    layout = leader_of(whole).layout if whole else Layout.of(shape)
    parts = [x.arranged(layout) for x in operands]
    if whole and all(x.shape == shape or not x.layout.runs for x in operands):
        # With no reshaping between them, the engine fuses the ops of a chain.
        held = leader_of(whole).held
        arrays = [
            part.dense(held if x.shape == shape else ())
            for x, part in zip(operands, parts, strict=True)
        ]
        return Value(function(*arrays), held, layout)
    return Value(function(*(part.dense() for part in parts)), layout.runs, layout)


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    order = leader_of(parts).layout.order
    joined = apply("ConcatV2", *(part.ordered(order) for part in parts), order.index(axis))
    length = sizes.plain(sum(part.shape[axis] for part in parts))
    return Value.of(joined, replaced(parts[0].shape, axis, length), order)


def reduce(op: str, x: Value, axes: Sequence[int], keep: bool = False) -> Value:
    if not axes or x.rank == 0:
        return x
    chosen = {x.axis(axis) for axis in axes}
    places = sorted(run for axis in chosen for run in x.layout.axes[axis])
    stay = [axis for axis in range(x.rank) if axis not in chosen]
    layout, _ = x.layout.permuted([*stay, *chosen]).split(len(chosen))
    result = Value(apply(op, x.arranged(x.layout).dense(), indices(places)), layout.runs, layout)
    return (
        result.reshape([1 if a in chosen else s for a, s in enumerate(x.shape)]) if keep else result
    )
