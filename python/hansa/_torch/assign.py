"""Writes weights back into a module."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import _core


def assign(module: Any, parts: Any) -> None:
    """Sets parameters and buffers from mappings by name. It sets all, or none."""
    import torch

    tensors = dict(module.named_parameters(remove_duplicate=False))
    tensors.update(module.named_buffers(remove_duplicate=False))
    pairs = []
    for part in parts:
        if not isinstance(part, Mapping) and len(part) > 0:
            raise TypeError("these weights have no names, so they are not of from_torch_module")
        for stored_name, stored in dict(part).items():
            array = np.asarray(stored)
            name, restored = _core.learning.from_first_naming(stored_name, array) or (
                stored_name,
                None,
            )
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
