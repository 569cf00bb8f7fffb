"""Writes weights back into a module."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import _core


def assign(module: Any, parts: Any) -> None:
    """Sets parameters and buffers from mappings by name. It sets all, or none."""
    import torch

    tensors = dict(module.named_parameters(remove_duplicate=False))
    tensors.update(module.named_buffers(remove_duplicate=False))
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    pairs = []
    for part in parts:
        if not isinstance(part, Mapping) and len(part) > 0:
            raise TypeError("these weights have no names, so they are not of from_torch_module")
        for stored_name, stored in dict(part).items():
            array = np.asarray(stored)
            found = _core.learning.from_first_naming(stored_name, array, shapes.get)
            name, array = found or (stored_name, array)
            if name not in tensors:
                raise ValueError(f"the module has no parameter or buffer '{name}'")
            shape = shapes[name]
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
