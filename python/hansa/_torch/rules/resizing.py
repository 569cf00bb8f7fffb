"""`interpolate`, as weighted sums of pixels along one axis after another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hansa._torch import sizes
from hansa._torch.rules.creation import count_to
from hansa._torch.rules.registry import Call, refuse_if, rule
from hansa._torch.rules.shapes import take
from hansa._torch.values import Value, combine, scalar

# For each new position, an old one and its share, which `None` has as 1.
_Tap = tuple[Value, Value | None]


def _weights(c: Call, x: Value, axis: int, flags: Sequence[Any], scales: Any) -> NDArray[Any]:
    """A row for each new position. PyTorch resizes unit vectors, so its roundings carry over."""
    old, new = x.shape[axis], c.shape[axis]

    def on_axis(number: float) -> list[float]:
        return [number if other == axis else 1 for other in range(2, x.rank)]

    units = torch.from_numpy(np.eye(old, dtype=c.dtype)).reshape(1, old, *on_axis(old))
    size, scales = (None, on_axis(scales[axis - 2])) if scales else (on_axis(new), None)
    weights: NDArray[Any] = c.node.target(units, size, *flags, scales).reshape(old, new).numpy().T
    return weights


def _fixed_taps(c: Call, x: Value, axis: int, flags: Sequence[Any], scales: Any) -> Iterator[_Tap]:
    weights = _weights(c, x, axis, flags, scales)
    count = np.count_nonzero(weights, axis=1).max()
    sources = np.argsort(-np.abs(weights), axis=1, kind="stable")[:, :count]
    for positions, shares in zip(sources.T, np.take_along_axis(weights, sources, 1).T, strict=True):
        factors = Value.constant(shares, c.dtype) if (shares != 1).any() else None
        yield Value.constant(positions, positions.dtype), factors


def _varying_taps(c: Call, x: Value, axis: int, flags: Sequence[Any], scales: Any) -> list[_Tap]:
    """For lengths that only a batch tells, with PyTorch's formulas in its precision."""
    name, shape = c.node.target.__name__, [c.shape[axis]]
    refuse_if("cubic" in name, "bicubic resizing of images whose size varies")
    # Where such a factor rounds to the same size or to twice that, PyTorch's kernels differ.
    is_fraction = scales and scales[axis - 2] > 0.5 and scales[axis - 2] % 1
    refuse_if(
        is_fraction, "a scale_factor above 0.5 that is not whole, for images whose size varies,"
    )
    kind = np.dtype(np.float32) if "nearest" in name else c.dtype
    old: Any = scalar(x.shape[axis], kind)
    new: Any = scalar(c.shape[axis], kind)
    places: Any = count_to(c.shape[axis]).array.astype(kind)
    ratio = kind.type(1 / scales[axis - 2]) if scales else old / new

    def at(positions: Any) -> Value:
        return Value.of(np.minimum(positions, old - 1).astype(np.int64), shape)

    if "nearest" in name:
        return [(at(np.floor((places + 0.5 * ("exact" in name)) * ratio)), None)]
    if flags[0]:
        sources = places * ((old - 1) / np.maximum(new - 1, 1))
    else:
        sources = np.maximum((places + 0.5) * ratio - 0.5, 0)
    first = np.floor(sources)
    share = (sources - first).astype(c.dtype)
    return [(at(first), Value.of(1 - share, shape)), (at(first + 1), Value.of(share, shape))]


@rule(
    *(f"upsample_nearest{count}d.vec" for count in (1, 2, 3)),
    *(f"_upsample_nearest_exact{count}d.vec" for count in (1, 2, 3)),
    "upsample_linear1d.vec",
    "upsample_bilinear2d.vec",
    "upsample_trilinear3d.vec",
    "upsample_bicubic2d.vec",
)
def _resize(c: Call, x: Value, size: Any, *settings: Any) -> Value:
    for axis in range(2, x.rank):
        varies = sizes.is_symbolic(x.shape[axis]) or sizes.is_symbolic(c.shape[axis])
        taps = (_varying_taps if varies else _fixed_taps)(c, x, axis, settings[:-1], settings[-1])
        terms = []
        for positions, shares in taps:
            term = take(x, axis, positions)
            if shares is not None:
                column = shares.reshape((c.shape[axis], *[1] * (x.rank - 1 - axis)))
                term = combine(np.multiply, term, column)
            terms.append(term)
        x = combine(lambda first, *others: sum(others, first), *terms)
    return x
