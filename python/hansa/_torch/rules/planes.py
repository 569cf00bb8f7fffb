"""Sequences and volumes as the images, with their channels last, on which the kernels work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hansa._torch import sizes
from hansa._torch.sizes import Size
from hansa._torch.values import Value

NHWC = (0, 2, 3, 1)
Widths = Sequence[tuple[int, int]]
"""The padding before and after each axis."""


def for_each_axis(numbers: Sequence[int], count: int) -> list[int]:
    """PyTorch lets one number stand for all."""
    return list(numbers) * (count // len(numbers))


def padding_attributes(widths: Widths) -> dict[str, Any]:
    flat = [width for axis in widths for width in axis]
    if not any(flat):
        return {"padding": "VALID"}
    return {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *flat, 0, 0]}


def planes_of(volumes: Value) -> Value:
    """From [N, C, D, H, W] to [N * D, C, H, W]."""
    count, channels, depth, *plane = volumes.shape
    return volumes.move(2, 1).reshape((sizes.product((count, depth)), channels, *plane))


def volumes_of(planes: Value, count: Size, depth: Size) -> Value:
    """Undoes `planes_of`."""
    return planes.reshape((count, depth, *planes.shape[1:])).move(1, 2)
