"""The example batch of a conversion, checked."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from hansa import _containers
from hansa._torch import sizes
from hansa._torch.datasets import WEIGHT_KEYS, batch_class, is_label
from hansa._torch.rules.registry import dtype_of
from hansa._types import StructWithPythonType, TensorType, to_type


@dataclasses.dataclass(frozen=True)
class Example:
    """The features, the labels and any weights, with a tensor for each array."""

    parts: tuple[Any, ...]
    # Those of the fields of a batch. Where a field is one entry of a flat dict, it has its key.
    names: tuple[str, ...] = ("x", "y", "w")

    @property
    def paths(self) -> list[str]:
        """Of each tensor, such as "x.input_ids"."""

        def inside(path: str, nest: Any) -> list[str]:
            elements = _containers.elements_of(nest)
            if elements is None:
                return [path]
            steps = ((_containers.path_step(n, at), x) for at, (n, x) in enumerate(elements))
            return [found for step, part in steps for found in inside(path + step, part)]

        pairs = zip(self.names, self.parts, strict=False)
        return [path for name, part in pairs for path in inside(name, part)]

    def batch_type(self, graphs: Sequence[Sequence[sizes.Shape]]) -> StructWithPythonType:
        """An axis is open if it is in each of the graphs, which give the shape of each tensor."""
        leaves, tree = _pytree.tree_flatten(self.parts)

        def type_of(leaf: Any, *shapes: sizes.Shape) -> TensorType:
            columns = list(zip(leaf.shape, *shapes, strict=True))[1:]
            rest = (None if all(map(sizes.is_symbolic, found)) else n for n, *found in columns)
            return TensorType(dtype_of(leaf.dtype), [None, *rest])

        types = _pytree.tree_unflatten(list(map(type_of, leaves, *graphs)), tree)
        fields = list(zip(self.names, map(to_type, types), strict=False))
        return StructWithPythonType(fields, batch_class(tuple(tuple(x.shape) for x in leaves)))


def _tensors(nest: Any, path: str) -> Any:
    """A tokenizer's mapping is no dict, and PyTorch would take it for a leaf."""
    elements = _containers.elements_of(nest)
    if elements is not None:
        names = [name for name, _ in elements]
        parts = [
            _tensors(part, path + _containers.path_step(name, at))
            for at, (name, part) in enumerate(elements)
        ]
        is_foreign = isinstance(nest, Mapping) and type(nest) is not collections.OrderedDict
        return _containers.build(dict if is_foreign else type(nest), names, parts)
    if not isinstance(nest, (np.ndarray, torch.Tensor)) or nest.ndim == 0:
        got = "a scalar" if getattr(nest, "ndim", None) == 0 else f"of type {type(nest).__name__}"
        raise TypeError(
            "input_spec must hold arrays or tensors whose first axis is the batch, but its "
            f"{path} is {got}"
        )
    tensor = torch.tensor(nest) if isinstance(nest, np.ndarray) else nest.detach().cpu()
    try:
        dtype_of(tensor.dtype)
    except sizes.UnsupportedError as error:
        raise TypeError(f"input_spec's {path}: {error}") from None
    return tensor


def _fields(batch: Mapping[str, Any], by_keyword: bool) -> dict[str, Any]:
    """Its keys tell which entries are labels and weights. The rest are the features."""
    labels = {k: v for k, v in batch.items() if is_label(k)}
    weights = {k: v for k, v in batch.items() if k in WEIGHT_KEYS}
    features = {k: v for k, v in batch.items() if k not in labels and k not in weights}
    if not labels or not features or len(weights) > 1:
        raise TypeError(
            f"input_spec has the keys {list(batch)}, which do not tell the features from the "
            'labels; call the labels "label" or "labels", or give each batch as (x, y)'
        )
    if len(features) > 1 or (by_keyword and "x" not in features):
        features = {"x": features}
    return features | (labels if len(labels) == 1 else {"y": labels}) | weights


def example_of(input_spec: Any, by_keyword: bool) -> Example:
    """`by_keyword` says whether the one feature of a flat dict reaches the module by its key."""
    names, elements = Example.names, _containers.elements_of(input_spec) or []
    if isinstance(input_spec, Mapping):
        fields = _fields(input_spec, by_keyword)
        names = tuple(fields)
        elements = list(fields.items())
    for rest in ((), *((name,) for name in WEIGHT_KEYS)):
        elements = _containers.in_order(elements, ("x", "y", *rest))
    if len(elements) not in (2, 3):
        raise TypeError(
            "input_spec must be an example batch (x, y) or (x, y, weights), or a dict with labels; "
            f"got {type(input_spec).__name__}"
        )
    parts = tuple(_tensors(part, name) for name, (_, part) in zip(names, elements, strict=False))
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
    return Example(parts, names)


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
