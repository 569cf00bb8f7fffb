"""The table of rules.

A rule takes a `Call` and then its operator's arguments, with `Value`s for tensors. Those that may
be given by position always are, defaults included. It gives a `Value` or a list of them, which may
leave out the last results. For arguments that it cannot honour it raises an `UnsupportedError`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from hansa._torch import sizes
from hansa._torch.sizes import Shape, UnsupportedError

Rule = Callable[..., Any]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[str, Rule] = {}
"""By an operator's name, which covers all its overloads, or by "name.overload"."""

_DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")
}


def widened(dtype: Any) -> Any:
    """Of bfloat16, only frozen tensors and the operands of products stay so in Hansa."""
    return torch.float32 if dtype == torch.bfloat16 else dtype


def dtype_of(dtype: Any) -> np.dtype[Any]:
    if widened(dtype) not in _DTYPES:
        other = " or bfloat16, as module.float() and module.bfloat16() give" * (dtype == torch.half)
        raise UnsupportedError(f"{dtype} is not supported; use float32{other}")
    return _DTYPES[widened(dtype)]


def array_of(tensor: Any) -> NDArray[Any]:
    """It shares the tensor's memory, unless that is of bfloat16."""
    array: NDArray[Any] = tensor.detach().to(widened(tensor.dtype)).numpy(force=True)
    return array


def shape_of(tensor: Any) -> Shape:
    return tuple(map(sizes.plain, tensor.shape))


class Call:
    """A node, with the shapes of its results and the shape and the dtype of the first."""

    def __init__(self, node: Any) -> None:
        results = node.meta["val"]
        results = results if isinstance(results, (list, tuple)) else [results]
        self.node = node
        self.shapes = [shape_of(result) for result in results]
        self.shape = self.shapes[0]
        self.dtype = dtype_of(results[0].dtype)
        self.is_bfloat16 = results[0].dtype == torch.bfloat16

    def common_dtype(self) -> np.dtype[Any]:
        """The dtype in which PyTorch compares the first two arguments."""
        given = (x.meta["val"] if hasattr(x, "meta") else x for x in self.node.args[:2])
        numbers = {torch.SymInt: 1, torch.SymFloat: 1.0}
        plain = (
            torch.empty((1,) * min(x.dim(), 1), dtype=x.dtype)
            if isinstance(x, torch.Tensor)
            else numbers.get(type(x), x)
            for x in given
        )
        return dtype_of(torch.result_type(*plain))


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def find(op: Any) -> Rule | None:
    if not isinstance(op, torch._ops.OpOverload) or op.namespace not in ("aten", "hansa"):
        return None
    if op._schema.is_mutable:
        return None
    return RULES.get(op.__name__) or RULES.get(op.__name__.partition(".")[0])


def refuse_if(condition: object, what: str) -> None:
    if condition:
        raise UnsupportedError(f"{what} is not supported")
