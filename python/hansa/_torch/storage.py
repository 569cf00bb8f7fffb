"""Weights in the layouts that the kernels want, under names that say how to get PyTorch's back."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa._torch.layout import Layout, inverse

_SUFFIX = re.compile(r"(.*)@(\d+(?:x\d+)+):(\d+)")
# An axis is named by one digit.
_MOST_RUNS = 10


@dataclasses.dataclass(frozen=True)
class Storage:
    """A weight is kept as `weight.reshape(runs).transpose(order).reshape(shape)`."""

    shape: tuple[int, ...]
    runs: tuple[int, ...] = ()
    order: tuple[int, ...] = ()

    @staticmethod
    def wanted(own: tuple[int, ...], flat: Layout, shape: tuple[int, ...]) -> Storage:
        """For a weight of the shape `own`, of which an op reads the view `flat` in that shape."""
        if flat.is_plain or len(flat.runs) > _MOST_RUNS:
            return Storage(own)
        return Storage(shape, flat.runs, tuple(flat.sequence))

    def name(self, own: str) -> str:
        if not self.order:
            return own
        return f"{own}@{'x'.join(map(str, self.runs))}:{''.join(map(str, self.order))}"

    def store(self, weight: NDArray[Any]) -> NDArray[Any]:
        if self.order:
            weight = weight.reshape(self.runs).transpose(self.order)
        return np.array(weight, order="C").reshape(self.shape)

    def layout(self) -> Layout:
        """Of the weight, flattened."""
        if not self.order:
            return Layout.of([math.prod(self.shape)])
        return Layout(tuple(self.runs[run] for run in self.order), (tuple(inverse(self.order)),))


def _restored(name: str, stored: NDArray[Any]) -> tuple[str, NDArray[Any] | None]:
    """PyTorch's name and, if the weight is stored in another order, its elements in PyTorch's."""
    match = _SUFFIX.fullmatch(name)
    if match is None:
        return name, None
    runs, order = list(map(int, match[2].split("x"))), list(map(int, match[3]))
    if sorted(order) != list(range(len(runs))) or math.prod(runs) != stored.size:
        raise ValueError(f"the layout in the name '{name}' does not fit the shape {stored.shape}")
    return match[1], stored.reshape([runs[run] for run in order]).transpose(inverse(order))


def assign(module: Any, parts: Any) -> None:
    """Sets parameters and buffers from mappings of stored weights. It sets all, or none."""
    import torch

    tensors = dict(module.named_parameters(remove_duplicate=False))
    tensors.update(module.named_buffers(remove_duplicate=False))
    pairs = []
    for part in parts:
        if not isinstance(part, Mapping) and len(part) > 0:
            raise TypeError("these weights have no names, so they are not of from_torch_module")
        for stored_name, stored in dict(part).items():
            array = np.asarray(stored)
            name, restored = _restored(stored_name, array)
            if name not in tensors:
                raise ValueError(f"the module has no parameter or buffer '{name}'")
            shape = tuple(tensors[name].shape)
            if restored is not None and restored.size == math.prod(shape):
                array = restored.reshape(shape)
            if array.shape != shape:
                raise ValueError(
                    f"the module's '{name}' has the shape {shape}, which the weight "
                    f"'{stored_name}' of the shape {array.shape} does not fit"
                )
            pairs.append((tensors[name], torch.from_numpy(np.array(array))))
    given = {id(tensor) for tensor, _ in pairs}
    missing = [n for n, p in module.named_parameters() if p.requires_grad and id(p) not in given]
    if missing:
        raise ValueError(
            f"the weights lack the module's trainable {missing}; freeze and tie its parameters as "
            "in the module that was converted"
        )
    with torch.no_grad():
        for tensor, value in pairs:
            tensor.copy_(value)
