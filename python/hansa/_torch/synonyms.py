"""Renames operators that are other words for those with rules.

Where that is all that a graph needs, it saves PyTorch's rewriting, which costs two exports' time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from hansa._torch import nodes, rules, sizes

_ATEN = torch.ops.aten
# An operator with its arguments and keywords, a node that has the same value, or `None` for a
# call that is left to PyTorch.
_Synonym = Any


def _permute(node: Any) -> _Synonym:
    order = list(range(node.meta["val"].dim()))
    if len(order) < 2:
        return node.args[0]
    a, b = node.args[1:] or (0, 1)
    order[a], order[b] = order[b], order[a]
    return _ATEN.permute.default, (node.args[0], order), {}


def _convert(node: Any) -> _Synonym:
    before, after = (x.meta["val"] for x in (node.args[0], node))
    if (before.device, before.layout) != (after.device, after.layout):
        return None
    strides = (list(map(sizes.plain, x.stride())) for x in (before, after))
    is_moved = next(strides) != next(strides)
    if before.dtype == after.dtype and not is_moved:
        return node.args[0]
    if nodes.name_of(node) == "contiguous":
        return _ATEN.clone.default, node.args[:1], {"memory_format": torch.contiguous_format}
    if nodes.name_of(node) == "to" and nodes.argument(node, "memory_format") is not None:
        return None
    return _ATEN._to_copy.default, node.args[:1], {"dtype": after.dtype}


def _pad(node: Any) -> _Synonym:
    if nodes.argument(node, "mode") != "constant":
        return None
    return _ATEN.constant_pad_nd.default, (*node.args[:2], nodes.argument(node, "value") or 0), {}


def _fill(number: int, node: Any) -> _Synonym:
    size = nodes.argument(node, "size")
    return _ATEN.full.default, (size, number), {"dtype": node.meta["val"].dtype}


def _split(node: Any) -> _Synonym:
    axis = nodes.argument(node, "dim")
    lengths = [sizes.plain(part.shape[axis]) for part in node.meta["val"]]
    if sizes.is_symbolic(sum(lengths)) or any(map(nodes.is_size, node.all_input_nodes)):
        return None
    return _ATEN.split_with_sizes.default, (node.args[0], lengths, axis), {}


def _drops(node: Any) -> bool:
    if node.target is _ATEN.dropout.default:
        return bool(nodes.argument(node, "train")) and nodes.argument(node, "p") != 0
    is_attention = node.target is _ATEN.scaled_dot_product_attention.default
    return is_attention and nodes.argument(node, "dropout_p") != 0


def _kept(node: Any) -> _Synonym:
    return node.target, node.args, node.kwargs


_SYNONYMS: dict[Any, Callable[[Any], _Synonym]] = {
    **dict.fromkeys([_ATEN.transpose.int, _ATEN.t.default], _permute),
    **dict.fromkeys([_ATEN.to.dtype, _ATEN.to.device, _ATEN.to.dtype_layout], _convert),
    **dict.fromkeys([_ATEN.type_as.default, _ATEN.contiguous.default], _convert),
    **dict.fromkeys([_ATEN.reshape.default, _ATEN.flatten.using_ints, _ATEN.unflatten.int], _kept),
    **dict.fromkeys([_ATEN.zeros.default, _ATEN.new_zeros.default], functools.partial(_fill, 0)),
    **dict.fromkeys([_ATEN.ones.default, _ATEN.new_ones.default], functools.partial(_fill, 1)),
    **dict.fromkeys([_ATEN.split.Tensor, _ATEN.chunk.default], _split),
    _ATEN.pad.default: _pad,
    _ATEN.arange.default: lambda x: (_ATEN.arange.start_step, (0, *x.args), x.kwargs),
    _ATEN.arange.start: lambda x: (_ATEN.arange.start_step, x.args, x.kwargs),
    _ATEN.__and__.Tensor: lambda x: (_ATEN.bitwise_and.Tensor, x.args, {}),
    _ATEN.__or__.Tensor: lambda x: (_ATEN.bitwise_or.Tensor, x.args, {}),
    _ATEN.dropout.default: lambda x: (
        _kept(x) if _drops(x) else (_ATEN.clone.default, x.args[:1], {})
    ),
    # `torch.tensor` ends with it.
    _ATEN.detach_.default: lambda x: (
        x.args[0] if x.args[0].target is _ATEN.lift_fresh_copy.default else None
    ),
}
# These compute no tensor.
_CHECKS = {"_assert_async", "_assert_scalar", "_assert_tensor_metadata"}


@functools.cache
def _preservable() -> frozenset[Any]:
    """Any other operator that PyTorch can rewrite, it always does."""
    return frozenset(torch.export.default_decompositions().keys())


def _is_final(op: Any) -> bool:
    """Whether it has a rule, and PyTorch would leave it as it is."""
    return rules.find(op) is not None and (not op._can_decompose() or op in _preservable())


def rename_operators(graph: Any) -> bool:
    """Whether the graph could be left with only such as have rules. If not, it is unchanged."""
    found = {}
    for node in graph.nodes:
        if not nodes.is_operator_or_size(node) or node.op == "get_attr":
            return False
        if node.target in _SYNONYMS:
            found[node] = _SYNONYMS[node.target]
            if found[node](node) is None:
                return False
        elif isinstance(node.target, torch._ops.OpOverload) and not (
            nodes.is_size(node) or nodes.name_of(node) in _CHECKS or _is_final(node.target)
        ):
            return False
    for node, find in found.items():
        if isinstance(synonym := find(node), tuple):
            node.target, node.args, node.kwargs = synonym
        else:
            node.replace_all_uses_with(synonym)
            graph.erase_node(node)
    return True


def without_dropout(graph: Any, count: int) -> Any:
    """A copy of a renamed graph, or `None` unless it has just so many dropouts."""
    if sum(map(_drops, graph.nodes)) != count:
        return None
    copy, copies = torch.fx.Graph(), dict[Any, Any]()
    copy.output(copy.graph_copy(graph, copies))
    for node in filter(_drops, copies.values()):
        if node.target is _ATEN.dropout.default:
            node.target, node.args, node.kwargs = _ATEN.clone.default, node.args[:1], {}
        elif "dropout_p" in node.kwargs:
            node.update_kwarg("dropout_p", 0.0)
        else:
            node.update_arg(4, 0.0)
    return copy
