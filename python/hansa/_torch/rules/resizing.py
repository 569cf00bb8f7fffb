"""`interpolate`, as weighted sums of pixels along one axis after another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hansa._torch import sizes
from hansa._torch.rules.registry import Call, rule
from hansa._torch.rules.shapes import take
from hansa._torch.values import Value, combine


def _weights(c: Call, x: Value, axis: int, flags: Sequence[Any], scales: Any) -> NDArray[Any]:
    """A row for each new position. PyTorch resizes unit vectors, so its roundings carry over."""
    old, new = (sizes.fixed(shape[axis], "the size of an image") for shape in (x.shape, c.shape))

    def on_axis(number: float) -> list[float]:
        return [number if other == axis else 1 for other in range(2, x.rank)]

    units = torch.from_numpy(np.eye(old, dtype=c.dtype)).reshape(1, old, *on_axis(old))
    size, scales = (None, on_axis(scales[axis - 2])) if scales else (on_axis(new), None)
    weights: NDArray[Any] = c.node.target(units, size, *flags, scales).reshape(old, new).numpy().T
    return weights


@rule(
    "upsample_nearest1d.vec",
    "upsample_nearest2d.vec",
    "_upsample_nearest_exact1d.vec",
    "_upsample_nearest_exact2d.vec",
    "upsample_linear1d.vec",
    "upsample_bilinear2d.vec",
    "upsample_bicubic2d.vec",
)
def _resize(c: Call, x: Value, size: Any, *settings: Any) -> Value:
    for axis in range(2, x.rank):
        weights = _weights(c, x, axis, settings[:-1], settings[-1])
        count = np.count_nonzero(weights, axis=1).max()
        sources = np.argsort(-np.abs(weights), axis=1, kind="stable")[:, :count]
        terms = []
        for positions, shares in zip(
            sources.T, np.take_along_axis(weights, sources, 1).T, strict=True
        ):
            term = take(x, axis, Value.constant(positions, positions.dtype))
            if (shares != 1).any():
                column = shares.reshape(-1, *[1] * (x.rank - 1 - axis))
                term = combine(np.multiply, term, Value.constant(column, c.dtype))
            terms.append(term)
        x = combine(lambda first, *others: sum(others, first), *terms)
    return x
