"""The example batch of a conversion, checked."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from hansa import _containers
from hansa._torch import sizes
from hansa._torch.datasets import batch_class
from hansa._torch.rules.registry import dtype_of
from hansa._types import StructWithPythonType, TensorType, to_type


def example_of(input_spec: Any) -> tuple[Any, ...]:
    """The features, the labels and any weights, with a tensor for each array."""
    elements = _containers.elements_of(input_spec) or []
    for rest in ((), ("w",), ("weights",), ("sample_weight",)):
        elements = _containers.in_order(elements, ("x", "y", *rest))
    if len(elements) not in (2, 3):
        raise TypeError(
            "input_spec must be an example batch (x, y) or (x, y, weights), got "
            f"{type(input_spec).__name__}"
        )

    def tensor(leaf: Any) -> Any:
        if not isinstance(leaf, (np.ndarray, torch.Tensor)) or leaf.ndim == 0:
            raise TypeError(
                "input_spec must hold arrays or tensors whose first axis is the batch, but it has "
                f"{leaf!r}"
            )
        return torch.tensor(leaf) if isinstance(leaf, np.ndarray) else leaf.detach().cpu()

    parts: tuple[Any, ...] = _pytree.tree_map(tensor, tuple(part for _, part in elements))
    if not all(torch.is_tensor(w) and w.is_floating_point() and w.dim() == 1 for w in parts[2:]):
        raise TypeError(
            "the third part of input_spec is the weights, a floating-point number for each "
            "example; put several inputs, or several labels, in a tuple"
        )
    counts = [len(leaf) for leaf in _pytree.tree_leaves(parts)]
    if len(set(counts)) != 1 or counts[0] == 0:
        raise ValueError(
            f"input_spec's tensors must have one number of examples, above 0, but have {counts}"
        )
    return parts


def check_takes_weights(loss: Callable[..., Any]) -> None:
    """The third parameter of PyTorch's own functions is for the classes' weights, or the like."""
    function = loss.forward if isinstance(loss, torch.nn.Module) else loss
    if getattr(function, "__module__", "") != "torch.nn.functional":
        with contextlib.suppress(TypeError):
            inspect.signature(function).bind(None, None, None)
            return
    raise TypeError(
        "input_spec has weights, so the loss must take (output, y, w), as in lambda output, y, w: "
        '(F.cross_entropy(output, y, reduction="none") * w).mean()'
    )


def batch_type(example: tuple[Any, ...]) -> StructWithPythonType:
    """With a first axis of any size."""

    def type_of(leaf: Any) -> TensorType:
        try:
            return TensorType(dtype_of(leaf.dtype), [None, *leaf.shape[1:]])
        except sizes.UnsupportedError as error:
            raise TypeError(f"input_spec: {error}") from None

    types = map(to_type, _pytree.tree_map(type_of, example))
    size = len(_pytree.tree_leaves(example)[0])
    return StructWithPythonType(list(zip("xyw", types, strict=False)), batch_class(size))
