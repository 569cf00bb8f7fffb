"""What a module's `state_dict` has besides the weights that train or change."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

from hansa import _core
from hansa._torch.storage import Storage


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
            array = tensor.numpy(force=True)
            storage = listed[path] = layouts.get(path, Storage(array.shape))
            constants.add(name, storage.store(array), storage.native, array.shape)
    return constants, listed
