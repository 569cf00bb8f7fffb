"""What a module and the modules inside it give, as an algorithm's own loss reads it."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch._C import _functorch


def copied(output: Any) -> Any:
    """Its tensors as they are now, in plain containers. Anything else becomes `()`."""
    if isinstance(output, torch.Tensor):
        return output.clone()
    if not isinstance(output, Mapping) and dataclasses.is_dataclass(output):
        output = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    if isinstance(output, Mapping):
        return collections.OrderedDict((str(key), copied(x)) for key, x in output.items())
    if isinstance(output, tuple) and hasattr(output, "_make"):
        return output._make(map(copied, output))
    return tuple(map(copied, output)) if isinstance(output, (list, tuple)) else ()


def _first_tensor(output: Any) -> Any:
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, (list, tuple)):
        return next((x for x in map(_first_tensor, output) if x is not None), None)
    return output if isinstance(output, torch.Tensor) else None


@contextlib.contextmanager
def tapping(module: Any) -> Iterator[collections.OrderedDict[str, Any]]:
    """Gathers the first tensor of each inner module's last call, in the order in which they end."""
    taps: collections.OrderedDict[str, Any] = collections.OrderedDict()
    copies: dict[Any, tuple[Any, Any]] = {}

    def keep(name: str, _module: Any, _arguments: Any, output: Any) -> None:
        taps.pop(name, None)
        tensor = _first_tensor(output)
        # A tensor cannot leave one of `torch.func`'s transforms.
        if tensor is not None and not _functorch.is_functorch_wrapped_tensor(tensor):
            # What follows may change it in place. A module often gives what its last part gave.
            changes = object() if tensor.is_inference() else tensor._version
            state = id(tensor), changes, tensor.requires_grad, torch.is_grad_enabled()
            if state not in copies:
                copies[state] = tensor, tensor.clone()
            taps[name] = copies[state][1]

    with contextlib.ExitStack() as hooks:
        for name, inner in module.named_modules():
            if name:
                hooks.enter_context(inner.register_forward_hook(functools.partial(keep, name)))
        yield taps
