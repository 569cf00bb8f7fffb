"""Sequences of different lengths, which the native library holds packed and pads by batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa import _core


def leaves_of(spec: _core.Type) -> list[_core.Type]:
    if spec.kind != _core.TypeKind.STRUCT:
        return [spec]
    return [leaf for _, field in spec.fields for leaf in leaves_of(field)]


def takes_any_length(batch: _core.Type | None) -> bool:
    """Whether it has a matrix whose rows may have any length."""
    leaves = [] if batch is None else leaves_of(batch)
    return any(list(leaf.shape or ()) == [None, None] for leaf in leaves)


def are_ragged(rows: Any) -> bool:
    """Whether it is a list of vectors of numbers, whose lengths differ."""

    def is_vector(row: Any) -> bool:
        if isinstance(row, list):
            return not row or isinstance(row[0], (int, float, np.number))
        return getattr(row, "ndim", None) == 1 and getattr(row, "dtype", None) != np.dtype(object)

    return isinstance(rows, list) and all(map(is_vector, rows)) and len(set(map(len, rows))) > 1


def packed(rows: Sequence[Any]) -> Any:
    """An array with one element for each row."""
    values = np.concatenate([np.asarray(row) for row in rows if len(row)])
    if values.dtype.kind not in "biuf":
        raise TypeError(f"expected sequences of numbers, got {values.dtype}")
    return _core.data.pack(values, [len(row) for row in rows])
