"""Questions about the nodes of a captured graph."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch.utils import _pytree

from hansa._torch import sizes

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# They move, select or convert elements, and compute nothing.
_REARRANGING = {"_to_copy", "_unsafe_view", "alias", "clone", "detach", "expand", "permute"}
_REARRANGING |= {"select", "slice", "squeeze", "stop_gradient", "t", "transpose", "unsqueeze"}
_REARRANGING |= {"flatten", "reshape", "unflatten", "view"}

LABEL_LOSSES = {"cross_entropy_loss", "nll_loss", "nll_loss_nd"}
"""The operators that take a class for each position, and leave out those that are ignored."""


def name_of(node: Any) -> str:
    """Of its operator, without the overload."""
    return str(getattr(node.target, "__name__", "")).partition(".")[0]


def argument(node: Any, name: str) -> Any:
    """By its name in the operator's schema, with the default if it was not given."""
    for index, parameter in enumerate(node.target._schema.arguments):
        if parameter.name == name:
            given = node.args[index : index + 1]
            return given[0] if given else node.kwargs.get(name, parameter.default_value)
    raise KeyError(name)


def is_size(node: Any) -> bool:
    """Whether it is a number that comes of the shape of the batch alone."""
    value = node.meta.get("val")
    return isinstance(value, SYMBOLIC) and not sizes.depends_on_data(value.node.expr)


def is_operator_or_size(node: Any) -> bool:
    """If not, it is a region such as `autocast`, or a call that changes PyTorch's state."""
    return (
        node.op != "call_function"
        or isinstance(node.target, torch._ops.OpOverload)
        or node.target is operator.getitem
        or isinstance(node.meta.get("val"), SYMBOLIC)
    )


def writes(node: Any) -> bool:
    """Whether it changes the elements of a tensor in place."""
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return is_operator and node.target._schema.is_mutable and name_of(node) != "detach_"


def is_batched(node: Any) -> bool:
    """Whether it is a size that varies, or has one in its shape."""
    tensors = filter(torch.is_tensor, _pytree.tree_leaves(node.meta.get("val")))
    lengths = (sizes.plain(length) for tensor in tensors for length in tensor.shape)
    return isinstance(node.meta.get("val"), SYMBOLIC) or any(map(sizes.is_symbolic, lengths))


def symbols_of(node: Any) -> set[Any]:
    """Those on which its number of elements depends. There are none unless it is one tensor."""
    value = node.meta.get("val")
    return (
        sizes.symbols_in(sizes.plain(value.numel())) if isinstance(value, torch.Tensor) else set()
    )


def claims_about_sizes(graph: Any) -> dict[Any, Any]:
    """The nodes that assert something of sizes, with SymPy's relation for each."""
    found = graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default)
    return {node: node.args[0].meta["val"].node.expr for node in found}


def is_in_module(node: Any) -> bool:
    """Whether the module made it, and not the loss or a metric."""
    stack = node.meta.get("nn_module_stack") or {}
    return any(path.partition(".")[0] == "module" for path, _ in stack.values())


def rearranges(node: Any) -> bool:
    return name_of(node) in _REARRANGING


def origin(node: Any) -> Any:
    """The node that computed its elements."""
    while rearranges(node):
        node = node.args[0]
    return node


def ancestors(node: Any) -> set[Any]:
    """It and the nodes whose values it reads. A size reads none."""
    found, pending = {node}, [node]
    while pending:
        last = pending.pop()
        fresh = set() if is_size(last) else set(last.all_input_nodes) - found
        found |= fresh
        pending += fresh
    return found
