"""What a program's values are in the graph, and the changes of layout that many rules make."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa import _core
from hansa.arrays._array import Array, apply, indices, traced
from hansa.jax import _sizes
from hansa.jax._program import Step
from hansa.jax._sizes import Shape, Size


@dataclasses.dataclass(eq=False)
class Value:
    """A broadcast is put off, since most ops that read one broadcast by themselves."""

    # A traced array or a constant. Its shape `held` is `()`, or `shape` with some sizes of 1.
    content: Any
    held: Shape
    shape: Shape
    # The step that made it, and that step's inputs.
    maker: Step | None = None
    operands: Sequence[Value] = ()
    _dense: Array | None = None

    @staticmethod
    def of(content: Any, shape: Sequence[Size]) -> Value:
        """`content` has just that shape."""
        if isinstance(content, Array):
            _core.local.refine_shape(content._symbol, _sizes.known(shape))
        return Value(content, tuple(shape), tuple(shape))

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.content.dtype
        return dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def thin(self) -> Any:
        """An array that broadcasts to it."""
        return traced(self.content)

    @property
    def dense(self) -> Any:
        """An array of its shape."""
        if self._dense is None:
            self._dense = self.thin
            if self.held != self.shape:
                whole = apply("BroadcastTo", self._dense, _sizes.vector(self.shape))
                self._dense = Value.of(whole, self.shape).thin
        return self._dense

    @property
    def number(self) -> Any:
        """The constant that each element is, if there is one."""
        return None if self.held or isinstance(self.content, Array) else self.content.item()

    def made_by(self, name: str) -> dict[str, Any] | None:
        """The parameters of its step, if that has this primitive."""
        return self.maker.params if self.maker and self.maker.name == name else None

    def reshape(self, shape: Sequence[Size]) -> Value:
        if not self.held:
            return Value(self.content, (), tuple(shape))
        if tuple(shape) == self.shape:
            return self
        return Value.of(apply("Reshape", self.dense, _sizes.vector(shape)), shape)

    def transpose(self, order: Sequence[int]) -> Value:
        order = list(map(int, order))
        if earlier := self.made_by("transpose"):
            return self.operands[0].transpose([earlier["permutation"][axis] for axis in order])
        shape = [self.shape[axis] for axis in order]
        moved = [axis for axis in order if self.shape[axis] != 1]
        if not self.held or moved == sorted(moved):
            return self.reshape(shape)
        return Value.of(apply("Transpose", self.dense, indices(order)), shape)

    def untranspose(self, order: Sequence[int]) -> Value:
        """Axis `i` becomes axis `order[i]`."""
        return self.transpose(np.argsort(order).tolist())

    def broadcast(self, shape: Sequence[Size], axes: Sequence[int]) -> Value:
        """Axis `i` becomes axis `axes[i]`, which ascend."""
        if not self.held:
            return self.reshape(shape)
        sizes = dict(zip(axes, self.held, strict=True))
        held = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
        return Value(Value.of(self.thin, self.held).reshape(held).content, held, tuple(shape))

    def slice(
        self, starts: Sequence[Size], shape: Sequence[Size], strides: Sequence[int] | None = None
    ) -> Value:
        """`shape` is that of the result."""
        if not self.held or tuple(shape) == self.shape:
            return self.reshape(shape)
        if strides is None or set(strides) == {1}:
            return Value.of(apply("Slice", self.dense, *map(_sizes.vector, (starts, shape))), shape)
        ends = [a + (n - 1) * step + 1 for a, n, step in zip(starts, shape, strides, strict=True)]
        ends = [end if size != 0 else 0 for end, size in zip(ends, shape, strict=True)]
        bounds = map(_sizes.vector, (starts, ends, strides))
        return Value.of(apply("StridedSlice", self.dense, *bounds), shape)

    def slice_axis(self, axis: int, start: Size, size: Size, stride: int = 1) -> Value:
        return self.slice(
            replaced([0] * self.rank, axis, start),
            replaced(self.shape, axis, size),
            replaced([1] * self.rank, axis, stride),
        )

    def dilate(self, factors: Sequence[int], fill: Any = 0) -> Value:
        """Sets the elements that far apart, with the scalar `fill` between them."""
        shape = [(n - 1) * f + 1 if n != 0 else 0 for n, f in zip(self.shape, factors, strict=True)]
        if tuple(shape) == self.shape:
            return self
        bounds = [_sizes.vector(x) for x in (shape, [0] * self.rank, shape, factors)]
        spread = apply("StridedSliceGrad", *bounds, self.dense)
        if isinstance(fill, Array) or fill != 0:
            is_own = apply("StridedSliceGrad", *bounds, full(self.shape, True, np.bool_).dense)
            spread = apply("SelectV2", is_own, spread, traced(fill, self.dtype))
        return Value.of(spread, shape)

    def pad(self, widths: Sequence[Sequence[Size]], fill: Any = 0) -> Value:
        """A negative width cuts."""
        added = [[_at_least_zero(width) for width in pair] for pair in widths]
        shape = [size + sum(pair) for size, pair in zip(self.shape, added, strict=True)]
        padded = self
        if tuple(shape) != self.shape:
            amounts = _sizes.vector([width for pair in added for width in pair]).reshape(-1, 2)
            padded = Value.of(apply("PadV2", self.dense, amounts, traced(fill, self.dtype)), shape)
        starts = [more[0] - pair[0] for more, pair in zip(added, widths, strict=True)]
        return padded.slice(starts, [n + sum(p) for n, p in zip(self.shape, widths, strict=True)])


def _at_least_zero(size: Size) -> Size:
    return size.max(0) if _sizes.is_symbolic(size) else max(int(size), 0)


def replaced(items: Sequence[Any], index: int, item: Any) -> list[Any]:
    return [*items[:index], item, *items[index + 1 :]]


def others(rank: int, *taken: Sequence[int]) -> list[int]:
    """The axes that are in none of those lists."""
    return [axis for axis in range(rank) if not any(axis in one for one in taken)]


def full(shape: Sequence[Size], number: Any, dtype: Any) -> Value:
    return Value(np.asarray(number).astype(dtype), (), tuple(shape))


def iota(shape: Sequence[Size], axis: int, dtype: Any = np.int32) -> Value:
    counted = apply("Range", 0, _sizes.traced(shape[axis]), 1).astype(dtype)
    return Value.of(counted, [shape[axis]]).broadcast(shape, [axis])


def joined(shapes: Sequence[Shape]) -> Shape:
    """Of shapes that have one rank or none, and that broadcast."""
    columns = zip(*filter(None, shapes), strict=True)
    return tuple(next((size for size in column if size != 1), 1) for column in columns)


def combine(formula: Any, *values: Value) -> Value:
    """Applies an elementwise function of arrays. The shapes must broadcast."""
    held = joined([value.held for value in values])
    result = Value.of(formula(*(value.thin for value in values)), held)
    return Value(result.content, held, joined([value.shape for value in values]))
