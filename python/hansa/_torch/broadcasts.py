"""Finds where labels and outputs broadcast so that each example meets every other one."""

from __future__ import annotations

from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.utils import _pytree

from hansa._torch.lengths import Lengths
from hansa._torch.problems import Problems, place_of


def show_shapes(nest: Any) -> str:
    """Such as "[?,3]", in the containers of `nest`."""

    def one(leaf: Any) -> str:
        if not isinstance(leaf, torch.Tensor):
            return type(leaf).__name__
        return f"[{','.join(str(x) if isinstance(x, int) else '?' for x in leaf.shape)}]"

    return str(_pytree.tree_map(one, nest)).replace("'", "")


def _operands(node: Any) -> list[Any]:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    name = getattr(node.target, "__name__", "")
    broadcasts = name.startswith(("broadcast_tensors", "__and__", "__or__", "__xor__", "where"))
    return node.all_input_nodes if is_pointwise or broadcasts else []


def _has_rows(node: Any, lengths: Lengths) -> bool:
    """Whether the batch's size is in its first axis alone."""
    value = node.meta.get("val")
    if not isinstance(value, torch.Tensor) or value.dim() == 0:
        return False
    return list(map(lengths.has_rows, value.shape)) == [True] + [False] * (value.dim() - 1)


def check_broadcasts(program: Any, lengths: Lengths, problems: Problems) -> None:
    """A loss over pairs of examples broadcasts in that way too, but labels or outputs alone."""
    specs = program.graph_signature.input_specs
    batch = [spec.arg.name for spec in specs if spec.kind == InputKind.USER_INPUT]
    from_features, from_batch = set(batch[: lengths.features]), set(batch)
    for node in program.graph.nodes:
        operands = [x for x in _operands(node) if x.name in from_batch and _has_rows(x, lengths)]
        for labels in (x.meta["val"] for x in operands if x.name not in from_features):
            for outputs in (x.meta["val"] for x in operands if x.name in from_features):
                if labels.dim() != outputs.dim():
                    problems.add(
                        *place_of(node, "the loss or a metric"),
                        f"it broadcasts y, of shape {show_shapes(labels)}, against an output of "
                        f"shape {show_shapes(outputs)}, which pairs each example with every other; "
                        "give the two one shape",
                    )
        if isinstance(node.meta.get("val"), (torch.Tensor, list, tuple)):
            for made_from in (from_features, from_batch):
                if any(x.name in made_from for x in node.all_input_nodes):
                    made_from.add(node.name)
