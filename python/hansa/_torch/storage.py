"""Weights in the layouts that the kernels want."""

from __future__ import annotations

import dataclasses
import math

from hansa import _core
from hansa._torch.layout import Layout, inverse
from hansa.arrays._array import Array


@dataclasses.dataclass(frozen=True)
class Storage:
    """A weight is read as `weight.reshape(runs).transpose(order).reshape(shape)`."""

    shape: tuple[int, ...]
    runs: tuple[int, ...] = ()
    order: tuple[int, ...] = ()

    @staticmethod
    def wanted(own: tuple[int, ...], flat: Layout, shape: tuple[int, ...]) -> Storage:
        """For a weight of the shape `own`, of which an op reads the view `flat` in that shape."""
        if flat.is_plain:
            return Storage(own)
        return Storage(shape, flat.runs, tuple(flat.sequence))

    @property
    def native(self) -> _core.learning.Layout:
        return _core.learning.Layout(self.runs, self.order, self.shape)

    def laid_out(self, weight: Array) -> Array:
        return Array(self.native.laid_out(weight._symbol))

    def as_shown(self, laid: Array, own: tuple[int, ...]) -> Array:
        return Array(self.native.as_shown(laid._symbol, own))

    def layout(self) -> Layout:
        """Of the weight, flattened."""
        if not self.order:
            return Layout.of([math.prod(self.shape)])
        return Layout(tuple(self.runs[run] for run in self.order), (tuple(inverse(self.order)),))
