"""Finds what a classifier's loss tells of its scores and labels."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from hansa._torch import nodes, sizes
from hansa._torch.capture import Captured

_BINARY_LOSSES = {"binary_cross_entropy", "binary_cross_entropy_with_logits"}


class OutputKind(enum.Enum):
    BINARY_LOGITS = enum.auto()
    BINARY_PROBABILITIES = enum.auto()
    CLASS_LOGITS = enum.auto()


class Scores(NamedTuple):
    """Two nodes, and what is known of how to read them."""

    outputs: Any
    labels: Any
    from_logits: bool | None = None
    ignore_index: int | None = None
    class_axis: int | None = None
    # Whether the labels give each class a probability.
    are_soft: bool = False


def _elements(node: Any) -> Any:
    return sizes.plain(node.meta["val"].numel())


def _only_loss(captured: Captured) -> Any:
    known = nodes.LABEL_LOSSES | _BINARY_LOSSES
    found = [n for n in nodes.ancestors(captured.results[0]) if nodes.name_of(n) in known]
    return found[0] if len(found) == 1 else None


def ignored_label(captured: Captured) -> int | None:
    """The `ignore_index` that all of the loss's cross-entropies have."""
    terms = nodes.ancestors(captured.results[0])
    labels = {
        nodes.argument(term, "ignore_index")
        for term in terms
        if nodes.name_of(term) in nodes.LABEL_LOSSES
    }
    return labels.pop() if len(labels) == 1 else None


def reads_weights(captured: Captured) -> bool:
    """Whether the loss depends on the last of the batch's tensors."""
    return captured.graph.find_nodes(op="placeholder")[-1] in nodes.ancestors(captured.results[0])


def _takes_outputs(loss: Any) -> bool:
    """Whether its scores are the module's, or a part of those, with nothing computed from them."""
    source = nodes.origin(loss.args[0])
    if nodes.name_of(source) == "_log_softmax":
        source = nodes.origin(source.args[0])
    return nodes.is_in_module(source) or source.op == "placeholder"


def _are_given(labels: Any, ignored: int | None) -> bool:
    """Whether they are the batch's own, moved, or padded with the label that is ignored."""
    source = nodes.origin(labels)
    if nodes.name_of(source) == "constant_pad_nd" and nodes.argument(source, "value") == ignored:
        source = nodes.origin(source.args[0])
    return bool(source.op == "placeholder")


def _is_all_of(node: Any, whole: Any) -> bool:
    return nodes.origin(node) is nodes.origin(whole) and _elements(node) == _elements(whole)


def _batch_of(captured: Captured) -> tuple[list[Any], list[Any]]:
    """The nodes of its features, and those of its labels and weights."""
    inputs = list(captured.graph.find_nodes(op="placeholder"))[-len(captured.lengths.shapes) :]
    return inputs[: captured.lengths.features], inputs[captured.lengths.features :]


def _needs_labels(captured: Captured, node: Any) -> bool:
    """Whether it reads them, or a length that only they have."""
    features, rest = _batch_of(captured)
    lengths = set().union(*map(nodes.symbols_of, rest)).difference(*map(nodes.symbols_of, features))
    return any(each in rest or nodes.symbols_of(each) & lengths for each in nodes.ancestors(node))


def has_aligned_labels(captured: Captured) -> bool:
    """Whether the loss is a cross-entropy of the batch's labels in their places, with no shift."""
    loss = _only_loss(captured)
    return (
        loss is not None
        and nodes.name_of(loss) in nodes.LABEL_LOSSES
        and any(_is_all_of(loss.args[1], labels) for labels in _batch_of(captured)[1])
    )


def prediction_of(captured: Captured, takes_labels: bool) -> Any:
    """The node that `hansa predict` gives and `evaluate.metrics` holds against the labels, or None.

    That is the module's one output, or else its `logits` if they are that without the labels.
    """
    if not isinstance(captured.outputs, Mapping):
        return None if takes_labels else captured.output
    logits = captured.outputs.get("logits")
    if not isinstance(logits, torch.fx.Node) or _needs_labels(captured, logits):
        return None
    if nodes.origin(logits) not in nodes.ancestors(captured.results[0]):
        return None
    if _batch_of(captured)[1][0].meta["val"].is_floating_point():
        return logits
    is_aligned = has_aligned_labels(captured) and _is_all_of(_only_loss(captured).args[0], logits)
    return logits if is_aligned else None


def kind_of_output(captured: Captured, prediction: Any) -> OutputKind | None:
    """What the loss takes all of that node for, unless integer labels tell that."""

    def takes_all(node: Any) -> bool:
        return _is_all_of(node.args[0], prediction)

    # PyTorch rewrites a binary cross-entropy of logits in terms of this.
    terms = nodes.ancestors(captured.results[0])
    if any(nodes.name_of(term) == "log_sigmoid" and takes_all(term) for term in terms):
        return OutputKind.BINARY_LOGITS
    loss = _only_loss(captured)
    if loss is None or not takes_all(loss):
        return None
    if nodes.name_of(loss) in _BINARY_LOSSES:
        has_logits = nodes.name_of(loss).endswith("logits")
        return OutputKind.BINARY_LOGITS if has_logits else OutputKind.BINARY_PROBABILITIES
    output, scores, labels = (node.meta["val"] for node in (prediction, *loss.args[:2]))
    is_matrix = output.dim() == scores.dim() == 2
    return OutputKind.CLASS_LOGITS if is_matrix and labels.is_floating_point() else None


def find_scores(captured: Captured, given: Sequence[Any], has_one_label: bool) -> Scores | None:
    """What the loss compares, which covers shifted tokens and a dict of outputs, or else `given`.

    That is the nodes of the output and of `y`, or none unless each is one tensor.
    """
    loss = _only_loss(captured)
    has_classes = loss is not None and nodes.name_of(loss) in nodes.LABEL_LOSSES
    ignored = ignored_label(captured)
    plain = Scores(given[0], given[1], ignore_index=ignored) if given else None
    # Of several tensors of labels, one may be a mask.
    if loss is None or not has_one_label or not _takes_outputs(loss):
        return plain
    outputs, labels = loss.args[:2]
    if not _are_given(labels, ignored) or outputs.meta["val"].dim() < 1 + has_classes:
        return plain
    if has_classes:
        return Scores(outputs, labels, None, ignored, 1, labels.meta["val"].is_floating_point())
    from_logits = False if nodes.name_of(loss) == "binary_cross_entropy" else None
    # A loss may flatten several labels, whose columns the metric keeps apart.
    is_whole = given and all(_elements(node) == _elements(outputs) for node in given)
    outputs, labels = given if is_whole else (outputs, labels)
    return Scores(outputs, labels, from_logits)
