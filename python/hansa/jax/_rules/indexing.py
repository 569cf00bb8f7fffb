"""Primitives that read or write windows at computed places."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax import lax

from hansa.arrays._array import apply, traced
from hansa.jax import _sizes
from hansa.jax._program import Step
from hansa.jax._sizes import Shape, Size, UnsupportedError
from hansa.jax._translate import rule
from hansa.jax._values import Value, combine, full, iota, others

_SCATTERS = {"scatter": "Update", "scatter-add": "Add", "scatter-sub": "Sub"}
_SCATTERS |= {"scatter-max": "Max", "scatter-min": "Min"}


class _Windows:
    """A window of `sizes` in an array of shape `whole`, for each place of the shape `batch`.

    `starts` has a value of that shape for each axis along which they do not start at 0. One that
    does not fit is moved until it does, as `fits` tells. The elements come in the shape `shape`:
    the batch's axes, and then those of a window in the order `order`.
    """

    def __init__(
        self, whole: Shape, sizes: Sequence[Size], batch: Shape, starts: Mapping[int, Value]
    ) -> None:
        self._whole, self._sizes, self._batch = whole, sizes, batch
        self._given = starts
        # The ops take whole slices along the other axes, and need at least one index.
        self._indexed = [axis for axis, size in enumerate(whole) if sizes[axis] != size] or [0]
        self._starts = {axis: self._clipped(axis) for axis in starts}
        self.order = [*self._indexed, *others(len(whole), self._indexed)]
        self.shape = (*batch, *(sizes[axis] for axis in self.order))

    def _clipped(self, axis: int) -> Value:
        start, last = self._given[axis], _sizes.traced(self._whole[axis] - self._sizes[axis])
        wide = np.int64 if start.dtype.itemsize + (start.dtype.kind == "u") > 4 else np.int32
        return combine(lambda x: x.astype(wide).clip(0, last).astype(np.int32), start)

    @property
    def fits(self) -> Value:
        """Of the batch's shape."""
        each = [combine(operator.eq, self._given[i], x) for i, x in self._starts.items()]
        both = functools.partial(combine, operator.and_)
        return functools.reduce(both, each) if each else full(self._batch, True, np.bool_)

    def _places(self, fits: Value | None = None) -> Any:
        """The indices along the indexed axes of each element, on a last axis."""
        leading = range(len(self._batch))
        grid = self.shape[: len(self._batch) + len(self._indexed)]
        columns: list[Any] = []
        for position, axis in enumerate(self._indexed, start=len(self._batch)):
            column = self._starts.get(axis, full(self._batch, 0, np.int32)).broadcast(grid, leading)
            if grid[position] != 1:
                column = combine(operator.add, column, iota(grid, position))
            if fits is not None and not columns:
                kept = fits.broadcast(grid, leading)
                column = combine(lambda ok, x: np.where(ok, x, -1), kept, column)
            columns.append(column.dense)
        return apply("Pack", *columns, axis=len(grid))

    def read(self, x: Value) -> Value:
        return Value.of(
            apply("GatherNd", x.transpose(self.order).dense, self._places()), self.shape
        )

    def write(self, op: str, x: Value, updates: Value, clips: bool) -> Value:
        """`updates` has the batch's axes, and then those of a window in their own order."""
        count = len(self._batch)
        updates = updates.transpose([*range(count), *(count + axis for axis in self.order)])
        moved = x.transpose(self.order)
        places = self._places(None if clips else self.fits)
        written = apply(op, moved.dense, places, updates.dense, bad_indices_policy="IGNORE")
        return Value.of(written, moved.shape).untranspose(self.order)


def _starts(
    indices: Value, axes: Sequence[int], batching: Sequence[int], paired: Sequence[int]
) -> dict[int, Value]:
    """A batching axis of the operand is indexed by the place along its pair among the indices."""
    batch = indices.shape[:-1]
    columns = (indices.slice_axis(len(batch), at, 1).reshape(batch) for at in range(len(axes)))
    starts = dict(zip(axes, columns, strict=True))
    return starts | {axis: iota(batch, pair) for axis, pair in zip(batching, paired, strict=True)}


@rule("gather")
def _gather(step: Step, x: Value, indices: Value) -> Value:
    numbers, sizes = step.params["dimension_numbers"], step.params["slice_sizes"]
    batch, rank = indices.shape[:-1], len(step.outputs[0].shape)
    batching = numbers.operand_batching_dims, numbers.start_indices_batching_dims
    windows = _Windows(x.shape, sizes, batch, _starts(indices, numbers.start_index_map, *batching))
    found, leading = windows.read(x), range(len(batch))
    if step.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        fill = traced(np.asarray(step.params["fill_value"]).astype(x.dtype))
        fits = windows.fits.broadcast(found.shape, leading)
        found = combine(lambda ok, array: apply("SelectV2", ok, array, fill), fits, found)
    kept = others(x.rank, numbers.collapsed_slice_dims, batching[0])
    present = [axis for axis in windows.order if axis in kept]
    found = found.reshape([*batch, *(sizes[axis] for axis in present)])
    offsets = [numbers.offset_dims[kept.index(axis)] for axis in present]
    return found.untranspose([*others(rank, numbers.offset_dims), *offsets])


@rule(" ".join(_SCATTERS))
def _scatter(step: Step, x: Value, indices: Value, updates: Value) -> Value:
    numbers, formula = step.params["dimension_numbers"], step.params["update_jaxpr"]
    if step.name == "scatter" and formula is not None and formula.eqns:
        raise UnsupportedError("it applies a function; gather, apply it, and use set()")
    batch, window = indices.shape[:-1], numbers.update_window_dims
    batching = numbers.operand_batching_dims, numbers.scatter_indices_batching_dims
    kept = others(x.rank, numbers.inserted_window_dims, batching[0])
    sizes = [updates.shape[window[kept.index(i)]] if i in kept else 1 for i in range(x.rank)]
    updates = updates.transpose([*others(updates.rank, window), *window]).reshape([*batch, *sizes])
    starts = _starts(indices, numbers.scatter_dims_to_operand_dims, *batching)
    clips = step.params["mode"] == lax.GatherScatterMode.CLIP
    op = f"TensorScatter{_SCATTERS[step.name]}"
    return _Windows(x.shape, sizes, batch, starts).write(op, x, updates, clips)


@rule("dynamic_slice")
def _dynamic_slice(step: Step, x: Value, *starts: Value) -> Value:
    if step.outputs[0].shape == x.shape:
        return x
    windows = _Windows(x.shape, step.outputs[0].shape, (), dict(enumerate(starts)))
    return windows.read(x).untranspose(windows.order)


@rule("dynamic_update_slice")
def _dynamic_update(step: Step, x: Value, update: Value, *starts: Value) -> Value:
    if update.shape == x.shape:
        return update
    windows = _Windows(x.shape, update.shape, (), dict(enumerate(starts)))
    return windows.write("TensorScatterUpdate", x, update, clips=True)
