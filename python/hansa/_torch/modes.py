"""Which parts of a module are in training mode during a step of training."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any


def _keeps_statistics(module: Any) -> bool:
    return module._buffers.get("running_mean") is not None


def _has_weights(module: Any) -> bool:
    """Other than those of batch norms."""
    return any(
        list(part.parameters(recurse=False)) and not _keeps_statistics(part)
        for part in module.modules()
    )


def _held(module: Any) -> Iterator[Any]:
    """The parts of a module in training mode that stay in evaluation mode.

    Where layers with weights are in evaluation mode, a whole network was put so, as
    `from_pretrained` does. It trains, but for its batch norms. Any other layer was singled out.
    """
    resting = [part for part in module.children() if not part.training]
    is_network = any(map(_has_weights, resting))
    for child in module.children():
        if child.training:
            yield from _held(child)
            continue
        for part in child.modules():
            if not part.training and (not is_network or _keeps_statistics(part)):
                yield part


@contextlib.contextmanager
def in_mode(step: Any, training: bool) -> Iterator[None]:
    """Sets the modes of the children of `step`, and restores them afterwards."""
    modes = [(module, module.training) for module in step.modules()]
    held = [part for root in step.children() if root.training for part in _held(root)]
    try:
        step.train(training)
        for part in held:
            part.training = False
        yield
    finally:
        for module, mode in modes:
            module.training = mode
