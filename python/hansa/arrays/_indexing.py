"""`array[key]`."""

from __future__ import annotations

from typing import Any

import numpy as np

from hansa.arrays._array import Array, apply, axis_of, indices, promote, traced


def _is_array(item: object) -> bool:
    return item.ndim > 0 if isinstance(item, (Array, np.ndarray)) else isinstance(item, list)


def _strided(array: Array, items: tuple[Any, ...]) -> Array:
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    bounds = []
    for position, item in enumerate(items):
        bit = 1 << position
        if isinstance(item, slice):
            masks["begin"] |= bit if item.start is None else 0
            masks["end"] |= bit if item.stop is None else 0
            given = zip((item.start, item.stop, item.step), (0, 0, 1), strict=True)
            bounds.append(tuple(default if x is None else x for x, default in given))
        elif item is None or item is Ellipsis:
            masks["new_axis" if item is None else "ellipsis"] |= bit
            bounds.append((0, 0, 1))
        else:
            masks["shrink_axis"] |= bit
            bounds.append((item, item + 1, 1))
    vectors = map(indices, zip(*bounds, strict=True))
    return apply("StridedSlice", array, *vectors, **{f"{k}_mask": v for k, v in masks.items()})


def _positions(array: Array, axis: int, index: Any) -> Array:
    """Integers along an axis, where the negative ones count from its end."""
    index = traced(index)
    if index.dtype.kind not in "iu":
        raise TypeError(f"an index must be an integer, got {index.type_signature}")
    index = index if index.dtype == np.int64 else index.astype(np.int32)
    return apply("SelectV2", index < 0, index + array._size(axis), index)


def take(a: Any, indices: Any, axis: int | None = None) -> Array:
    array = traced(a).ravel() if axis is None else traced(a)
    axis = axis_of(array, axis or 0)
    return apply("GatherV2", array, _positions(array, axis, indices), axis)


def get_item(array: Array, key: Any) -> Array:
    items = key if isinstance(key, tuple) else (key,)
    found = [axis for axis, item in enumerate(items) if _is_array(item)]
    if not found:
        return _strided(array, items) if items else array
    if len(items) == 1 and traced(items[0]).dtype == np.bool_:
        return apply("GatherNd", array, apply("Where", items[0]))
    if len(found) == 1 and all(isinstance(x, slice) or _is_array(x) for x in items):
        axis = found[0]
        sliced = array[(*items[:axis], slice(None), *items[axis + 1 :])] if items[1:] else array
        return take(sliced, items[axis], axis)
    if any(x is None or x is Ellipsis or isinstance(x, slice) for x in items):
        raise TypeError("index with one array among slices, or with arrays and integers alone")
    columns = promote(*(_positions(array, axis_of(array, i), x) for i, x in enumerate(items)))
    zeros = sum(apply("ZerosLike", column) for column in columns)
    return apply("GatherNd", array, apply("Pack", *(column + zeros for column in columns), axis=-1))
