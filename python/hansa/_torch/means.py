"""Takes a loss or a metric apart into totals that add up, and the arithmetic that follows them.

A mean over the labels that are not ignored is one sum divided by another. With both added up over
batches and clients, the division gives what the function would give for the whole set as one batch.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from hansa._torch import nodes, sizes
from hansa._torch.capture import Captured
from hansa._torch.probes import Probes
from hansa._torch.problems import Problems
from hansa._torch.rules.registry import dtype_of
from hansa._torch.translate import translate
from hansa._torch.values import Value, scalar
from hansa.arrays._array import Array, apply

# Values of PyTorch's argument `reduction`.
_MEAN, _SUM = 1, 2
_MOST_ELEMENTS = 4096
_EXTREMES = {"all", "amax", "amin", "any", "argmax", "argmin", "max", "min", "topk"}
_ADDING = {"add", "sub", "rsub", "neg", "sum", "mean", "cat", "stack", "nan_to_num"}


class _Kind(enum.Enum):
    SUM = enum.auto()
    # Over the examples.
    MEAN = enum.auto()
    # A cross-entropy's mean, over the class weights of the labels that are not ignored, or any
    # other over elements of which examples have different numbers.
    WEIGHTED = enum.auto()


def _maker(node: Any) -> Any:
    """The node with the operator, which may have several results."""
    return node.args[0] if node.target is operator.getitem else node


def _of_scalars(node: Any) -> bool:
    """Whether it and its arguments are each one floating-point number."""
    values = (one.meta.get("val") for one in (node, *node.all_input_nodes))
    return all(torch.is_tensor(x) and x.is_floating_point() and x.dim() == 0 for x in values)


def _is_linear(node: Any, varying: Sequence[Any]) -> bool:
    """In `varying`, which are some of its arguments."""
    name = nodes.name_of(node)
    if name == "mul":
        return sum(one in varying for one in node.args) < 2
    if name == "div":
        return node.args[1] not in varying and not node.kwargs.get("rounding_mode")
    if name == "where":
        return node.args[0] not in varying
    return not varying or name in _ADDING or nodes.rearranges(node)


def _has_classes(node: Any) -> bool:
    is_loss = nodes.name_of(node) in nodes.LABEL_LOSSES
    return is_loss and not nodes.argument(node, "target").meta["val"].is_floating_point()


def _is_mean(node: Any) -> bool:
    name = nodes.name_of(node)
    is_loss = name in (*nodes.LABEL_LOSSES, "binary_cross_entropy", "multilabel_margin_loss")
    return name == "mean" or (is_loss and nodes.argument(node, "reduction") == _MEAN)


def _weight_of(node: Any, values: Mapping[Any, Value]) -> Any:
    """Of a part that is `WEIGHTED`."""
    if not _has_classes(node):
        return scalar(sizes.plain(node.args[0].meta["val"].numel()), np.dtype(np.float64))
    labels = values[nodes.argument(node, "target")].dense().astype(np.int64)
    counts = (labels != nodes.argument(node, "ignore_index")).astype(np.float64)
    if (weight := nodes.argument(node, "weight")) is None:
        return counts.sum()
    weights = values[weight].dense().astype(np.float64)
    return (counts * apply("GatherV2", weights, labels.clip(0, len(weights) - 1), 0)).sum()


class Formula:
    """`root` as arithmetic on `parts`, whose values for a whole set come from totals."""

    def __init__(self, captured: Captured, root: Any, parts: Mapping[Any, _Kind]) -> None:
        self._parts = dict(parts)
        graph, copies = torch.fx.Graph(), {}
        for index, node in enumerate(parts):
            copies[node] = graph.placeholder(f"part_{index}")
            copies[node].meta["val"] = node.meta["val"]
        names = {copy.name: (copy.name, None) for copy in copies.values()}

        def copy_of(node: Any) -> Any:
            if node not in copies:
                copies[node] = graph.node_copy(node, copy_of)
            return copies[node]

        self._root = copy_of(root)
        self._rest = dataclasses.replace(captured, graph=graph, tensors=names)

    def is_like(self, other: Formula) -> bool:
        """Whether the totals of the two mean the same."""

        def outline(formula: Formula) -> Any:
            order = {node: at for at, node in enumerate(formula._rest.graph.nodes)}
            steps = [
                (node.target, torch.fx.map_arg((node.args, node.kwargs), order.__getitem__))
                for node in order
            ]
            return steps, [(kind, n.meta["val"].shape) for n, kind in formula._parts.items()]

        return bool(outline(self) == outline(other))

    def pack(self, totals: Sequence[Any]) -> Any:
        """The totals in a container that tells what they mean, as one who reads a state must know.

        A bare one is the value times the examples. With `sum` and `weight`, it is their quotient.
        """
        kinds = list(self._parts.values()) if self._root.op == "placeholder" else []
        if kinds == [_Kind.MEAN]:
            return totals[0]
        if kinds == [_Kind.WEIGHTED]:
            return collections.OrderedDict(sum=totals[0], weight=totals[1])
        return tuple(totals)

    def needs(self) -> list[Any]:
        """The nodes whose values `count` reads."""
        weighted = [
            x for x, kind in self._parts.items() if kind is _Kind.WEIGHTED and _has_classes(x)
        ]
        more = (nodes.argument(node, name) for node in weighted for name in ("target", "weight"))
        return [*self._parts, *(node for node in more if node is not None)]

    def zeros(self) -> list[Any]:
        """The totals of no batch."""
        return [
            np.zeros(node.meta["val"].shape)
            for node, kind in self._parts.items()
            for _ in range(2 if kind is _Kind.WEIGHTED else 1)
        ]

    def count(self, values: Mapping[Any, Value], rows: Array) -> list[Array]:
        """The totals of one batch."""
        totals = []
        for node, kind in self._parts.items():
            value = values[node].dense().astype(np.float64)
            if kind is _Kind.SUM:
                totals.append(value)
                continue
            weight = rows if kind is _Kind.MEAN else _weight_of(node, values)
            # A mean of nothing is NaN, and must add nothing.
            totals.append(apply("SelectV2", weight != 0, value * weight, np.float64(0)))
            if kind is _Kind.WEIGHTED:
                totals.append(weight)
        return totals

    def finalize(self, totals: Sequence[Array], rows: Array, problems: Problems) -> Array:
        """The value for all the batches."""
        remaining, pooled = iter(totals), {}
        for name, (node, kind) in zip(self._rest.tensors, self._parts.items(), strict=True):
            value = next(remaining)
            if kind is not _Kind.SUM:
                value = value / (rows if kind is _Kind.MEAN else next(remaining))
            if self._root.op == "placeholder":
                return value
            dtype = dtype_of(node.meta["val"].dtype)
            value = value if dtype.kind == "f" else value.round()
            pooled[name] = Value.of(value.astype(dtype), tuple(node.meta["val"].shape))
        (result,) = translate(self._rest, pooled, [], [("loss", self._root)], problems)
        return result.dense().astype(np.float64)


class Analysis:
    """Of one graph. `labels` are the nodes of `y`."""

    def __init__(self, captured: Captured, labels: Sequence[Any]) -> None:
        self._captured = captured
        inputs = captured.graph.find_nodes(op="placeholder")
        batch = {node for node in inputs if node.name not in captured.tensors}
        self._of_batch = self._descendants(batch, through_sizes=True)
        self._of_features = self._descendants(batch - set(labels), through_sizes=False)
        self.probes = functools.cache(functools.partial(Probes, captured, labels))

    def has_totals_by_position(self, root: Any) -> bool:
        """Whether it adds up the examples but keeps an axis that varies, as no total can."""
        lengths = self._captured.lengths
        return any(
            lengths.rows not in (own := nodes.symbols_of(node))
            and not own.isdisjoint(lengths.hints)
            and any(lengths.rows in nodes.symbols_of(one) for one in node.all_input_nodes)
            for node in nodes.ancestors(root)
            if not nodes.is_in_module(node)
        )

    def loss(self, root: Any) -> Formula:
        """What cannot be pooled, such as a loss of pairs, counts as a mean over examples."""

        def parts_of(node: Any) -> dict[Any, _Kind]:
            if (parts := self._parts(node, trusts_means=True)) is not None:
                return parts
            varying = [one for one in node.all_input_nodes if one in self._of_batch]
            if self._is_part(node) or not _of_scalars(node) or not _is_linear(node, varying):
                return {node: _Kind.MEAN}
            return {k: v for one in node.all_input_nodes for k, v in parts_of(one).items()}

        return self._formula(root, parts_of(root))

    def metric(self, root: Any) -> Formula | None:
        """`None` unless it is a mean over the examples, or over those that the labels choose."""
        if any(map(self._is_extreme, self._find_parts(root))):
            return None
        parts = self._parts(root, trusts_means=False)
        if parts is not None and self._is_linear_in(self._of_features, root, parts):
            is_mean = _Kind.SUM not in parts.values() or self.probes(root).ignores_size()
        else:
            is_mean = self.probes(root).is_mean(may_ignore=parts is not None)
        return self._formula(root, parts or {root: _Kind.MEAN}) if is_mean else None

    def _formula(self, root: Any, parts: Mapping[Any, _Kind]) -> Formula:
        """What is linear in means is itself a mean, and needs one total."""
        if set(parts.values()) == {_Kind.MEAN} and self._is_linear_in(self._of_batch, root, parts):
            parts = {root: _Kind.MEAN}
        return Formula(self._captured, root, parts)

    def _descendants(self, sources: set[Any], through_sizes: bool) -> set[Any]:
        found = set(sources)
        for node in self._captured.graph.nodes:
            reads_values = nodes.name_of(node) not in ("full_like", "ones_like", "zeros_like")
            passes_on = through_sizes or (reads_values and not nodes.is_size(node))
            if passes_on and not found.isdisjoint(node.all_input_nodes):
                found.add(node)
        return found

    def _is_part(self, node: Any) -> bool:
        """Whether it is where the batch's axis ends, or is the same for any batch."""
        inputs = _maker(node).all_input_nodes
        return node not in self._of_batch or any(map(nodes.is_batched, inputs))

    def _find_parts(self, root: Any) -> list[Any]:
        parts, seen, pending = [], set(), [root]
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            if self._is_part(node):
                parts.append(node)
            else:
                pending += reversed(node.all_input_nodes)
        return parts

    def _parts(self, root: Any, trusts_means: bool) -> dict[Any, _Kind] | None:
        """`None` if one is neither a sum nor a mean."""
        parts = {}
        for node in self._find_parts(root):
            if (kind := self._kind(node, trusts_means)) is None:
                return None
            parts[node] = kind
        return parts

    def _is_extreme(self, part: Any) -> bool:
        """Drawn batches may all have the same largest value, so that no probe tells."""
        return part in self._of_batch and nodes.name_of(_maker(part)) in _EXTREMES

    def _is_ragged(self, node: Any) -> bool:
        """Whether the number of its elements varies with more than the number of examples."""
        return bool(nodes.symbols_of(node) - {self._captured.lengths.rows})

    def _kind(self, node: Any, trusts_means: bool) -> _Kind | None:
        value, name = node.meta.get("val"), nodes.name_of(node)
        if not torch.is_tensor(value) or nodes.is_batched(node) or value.numel() > _MOST_ELEMENTS:
            return None
        if self._is_extreme(node):
            return None
        if _is_mean(node) and not _has_classes(node) and self._is_ragged(node.args[0]):
            is_pooled = trusts_means or self.probes(node, times_count=True).is_sum()
            return _Kind.WEIGHTED if is_pooled else None
        if node not in self._of_batch or (trusts_means and name == "mean"):
            return _Kind.MEAN
        if name in nodes.LABEL_LOSSES:
            if nodes.argument(node, "reduction") == _SUM:
                return _Kind.SUM
            return _Kind.WEIGHTED if _has_classes(node) else _Kind.MEAN
        is_sum, is_mean = self.probes(node).is_sum(), self.probes(node).is_mean()
        # It is both only if it was zero for every batch.
        if is_sum and not (is_mean and name in ("mean", "div")):
            return _Kind.SUM
        return _Kind.MEAN if is_mean else None

    def _is_linear_in(self, changing: set[Any], node: Any, parts: Mapping[Any, _Kind]) -> bool:
        if node in parts:
            return True
        varying = [one for one in node.all_input_nodes if one in changing]
        return _is_linear(node, varying) and all(
            self._is_linear_in(changing, one, parts) for one in varying
        )
