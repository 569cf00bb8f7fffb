"""Has peft write trained weights as its adapters."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa._torch.datasets import is_instance


def save(module: Any, trained: Mapping[str, Any], folder: str | os.PathLike[str]) -> None:
    """`trained` has arrays by their names in the module, which is not changed."""
    if not is_instance(module, "peft", "PeftModel"):
        raise TypeError(
            f"expected the module that peft.get_peft_model gave, got {type(module).__name__}; for "
            "any other, call assign_weights_to(module) and save the module"
        )
    import torch

    state = module.state_dict(keep_vars=True)
    for name, array in trained.items():
        if name not in state or tuple(state[name].shape) != array.shape:
            raise ValueError(
                f"the module has no '{name}' of the shape {array.shape}; give the one that was "
                "converted"
            )
    tensors = {name: torch.from_numpy(np.array(array)) for name, array in trained.items()}
    # A tied tensor has further names.
    fresh = {id(state[name]): tensor for name, tensor in tensors.items()}
    untrained = [n for n, p in module.named_parameters() if p.requires_grad and id(p) not in fresh]
    if untrained:
        raise ValueError(f"the run has not trained the module's {untrained}")
    state = {name: fresh.get(id(tensor), tensor.detach()) for name, tensor in state.items()}

    choose = importlib.import_module("peft").get_peft_model_state_dict
    kept = {
        tensor.data_ptr()
        for adapter in module.peft_config
        for tensor in choose(module, state_dict=state, adapter_name=adapter).values()
    }
    lost = [name for name, tensor in tensors.items() if tensor.data_ptr() not in kept]
    if lost:
        raise ValueError(
            f"the run has trained {lost}, which peft's adapters would leave out; name their layers "
            "in modules_to_save, or call assign_weights_to(module) and save all of the module"
        )
    module.save_pretrained(os.fspath(folder), state_dict=state)
