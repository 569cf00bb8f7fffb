"""What a module's `state_dict` has besides the weights that train or change."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

import torch

from hansa import _core
from hansa._torch.storage import Storage


def _as_laid(tensor: Any, storage: Storage) -> tuple[Any, bool]:
    """A view with its elements in the storage's order, and whether they are bfloat16's bits."""
    is_bfloat16 = tensor.dtype == torch.bfloat16
    if is_bfloat16:
        array = tensor.detach().view(torch.int16).numpy(force=True).view("uint16")
    else:
        array = tensor.numpy(force=True)
    laid = array.reshape(storage.runs).transpose(storage.order) if storage.order else array
    return laid, is_bfloat16


def unlisted_constant(tensor: Any, storage: Storage, graph: _core.GraphBuilder) -> _core.Symbol:
    """For a frozen tensor that no `state_dict` has, such as one of the loss. It keeps its dtype."""
    laid, is_bfloat16 = _as_laid(tensor, storage)
    return _core.learning.Constants.unnamed(laid.reshape(storage.shape), graph, is_bfloat16)


def constants_of(
    module: Any, weights: Set[str], layouts: Mapping[str, Storage]
) -> tuple[_core.learning.Constants, dict[str, Storage]]:
    """Also gives the layout of each constant. Names here start with "module.", but not there."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    first_names = {id(tensor): name for name, tensor in reversed(tensors)}
    constants, listed = _core.learning.Constants(), {}
    for key, tensor in module.state_dict(keep_vars=True).items():
        name = first_names.get(id(tensor))
        if name is None:
            continue
        if key != name:
            constants.add_alias(key, name)
        path = f"module.{name}"
        if path not in weights and path not in listed:
            shape = tuple(tensor.shape)
            storage = listed[path] = layouts.get(path, Storage(shape))
            laid, is_bfloat16 = _as_laid(tensor, storage)
            constants.add(name, laid, storage.native, shape, bfloat16=is_bfloat16)
    return constants, listed
