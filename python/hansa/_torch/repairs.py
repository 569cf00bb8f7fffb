"""Mends, for the time of an export, faults of PyTorch's, mostly in the shapes of losses."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_CROSS_ENTROPY = torch.ops.aten.cross_entropy_loss.default


def _cross_entropy(
    x: Any,
    target: Any,
    weight: Any = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    """PyTorch's own fixes the size of the batch if the targets are probabilities."""
    if x.dim() < 2 or x.dim() != target.dim() or x.shape != target.shape or ignore_index >= 0:
        arguments = x, target, weight, reduction, ignore_index, label_smoothing
        return _CROSS_ENTROPY._op_dk(_COMPOSITE, *arguments)
    if not target.is_floating_point():
        raise RuntimeError(f"targets of the scores' shape must be probabilities: {target.dtype}")
    chances = target * (1 - label_smoothing) + label_smoothing / x.shape[1]
    terms = (-x.log_softmax(1) * chances).movedim(1, -1)
    losses = (terms if weight is None else terms * weight).sum(-1)
    return losses if reduction == 0 else losses.mean() if reduction == 1 else losses.sum()


@contextlib.contextmanager
def repaired() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # This rewriting takes `reduction="none"` for a sum.
        table = stack.enter_context(mock.patch.dict(torch._decomp.decomposition_table))
        table.pop(torch.ops.aten.nll_loss.default, None)
        if torch.__version__ < "2.13":
            # It broadcasts the weights of binary cross-entropy, and takes only numbers.
            functional = torch.nn.functional
            stack.enter_context(
                mock.patch.object(functional, "_infer_size", torch.broadcast_shapes)
            )
            kernels = {_COMPOSITE: _cross_entropy}
            stack.enter_context(mock.patch.dict(_CROSS_ENTROPY.py_kernels, kernels))
            stack.callback(_CROSS_ENTROPY._dispatch_cache.clear)
            _CROSS_ENTROPY._dispatch_cache.clear()
        # Before 2.13, a collection in the midst of an export can free a tensor that is still in
        # use. Later it only takes time.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield
