"""The memory through which a worker takes parameters, and gives back how they changed."""

from __future__ import annotations

import ctypes
import math
import mmap
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from hansa import _numpy

Array = npt.NDArray[Any]
Spec = tuple[np.dtype[Any], tuple[int, ...]]

_ALIGNMENT = 64


def specs_of(arrays: Sequence[Array]) -> list[Spec]:
    return [(array.dtype, array.shape) for array in arrays]


def dtype_of_change(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """As `PlainAnswer::changes` says."""
    is_narrow_float = _numpy.kind_of(dtype) == "f" and dtype.itemsize < 8
    return np.dtype(np.float32 if is_narrow_float else np.float64)


def nameless_file() -> int:
    """It is in memory, and unlike /dev/shm has no limit of its own in a container."""
    close_on_exec = 1
    # Conda's Pythons lack `os.memfd_create`.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"hansa", close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot share memory with a client's process")
    return descriptor


class SharedMemory:
    """A parameter and its change have the same place. It grows as needed, at either end."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._map: mmap.mmap | None = None

    def parameters(self, specs: Sequence[Spec]) -> list[Array]:
        offsets = [0]
        for dtype, shape in specs:
            size = math.prod(shape) * dtype_of_change(dtype).itemsize
            offsets.append(offsets[-1] + (size // _ALIGNMENT + 1) * _ALIGNMENT)
        if self._map is None or len(self._map) < offsets[-1]:
            if os.fstat(self.descriptor).st_size < max(offsets[-1], 1):
                os.ftruncate(self.descriptor, max(offsets[-1], 1))
            self._map = mmap.mmap(self.descriptor, 0)
        return [
            np.ndarray(shape, dtype, self._map, offset)
            for (dtype, shape), offset in zip(specs, offsets, strict=False)
        ]

    def changes(self, specs: Sequence[Spec]) -> list[Array]:
        return self.parameters([(dtype_of_change(dtype), shape) for dtype, shape in specs])

    def write(self, arrays: Sequence[Array]) -> None:
        for place, array in zip(self.parameters(specs_of(arrays)), arrays, strict=True):
            np.copyto(place, array)

    def subtract(self, returned: Sequence[Array]) -> None:
        """Turns each parameter into its change."""
        specs = specs_of(returned)
        triples = zip(self.parameters(specs), returned, self.changes(specs), strict=True)
        with np.errstate(all="ignore"):
            for given, new, change in triples:
                if not (is_finite := np.isfinite(given)).all():
                    # As for any statistic, such as a running minimum that starts as an infinity.
                    new = np.where(~is_finite & (given == new), 0, new)
                    given = np.where(is_finite, given, 0)
                np.subtract(given, new, out=change, dtype=change.dtype, casting="unsafe")

    def close(self) -> None:
        self._map = None
        os.close(self.descriptor)
