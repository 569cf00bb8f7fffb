"""The losses that have a kernel, or whose plain formulas have wrong values or gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.layout import Layout
from hansa._torch.rules.checks import within
from hansa._torch.rules.registry import Call, rule
from hansa._torch.values import Value, combine, reduce, scalar
from hansa.arrays._array import Array, add, apply

# The values of PyTorch's argument `reduction`.
_NONE, _MEAN = 0, 1


def _reduced(losses: Value, reduction: int) -> Value:
    if reduction == _NONE:
        return losses
    return reduce("Mean" if reduction == _MEAN else "Sum", losses, range(losses.rank))


def _rows(x: Value, layout: Layout | None = None) -> tuple[Array, Layout]:
    """A matrix with a column for each class, and the layout of its rows."""
    x = x.move(min(x.rank - 1, 1), -1)
    rows = layout or x.layout.split(1)[0]
    return x.arranged(rows + Layout.of(x.shape[-1:])).dense((rows.size, x.shape[-1])), rows


def _of_labels(
    losses_of: Any, rows: Layout, target: Value, weight: Value | None, reduction: int, ignored: int
) -> Value:
    """`losses_of(labels, weights)` gives the loss of each row."""
    labels = target.arranged(rows).dense([rows.size]).astype(np.int64)
    counts = labels != ignored
    labels = apply("SelectV2", counts, labels, np.int64(0))
    weights = None if weight is None else apply("GatherV2", weight.dense(), labels, 0)
    losses = losses_of(labels, weights)
    zero = np.zeros((), losses.dtype)
    losses = apply("SelectV2", counts, losses, zero)
    if reduction != _MEAN:
        return _reduced(Value(losses, (rows.size,), rows), reduction)
    shares = (
        counts.astype(zero.dtype) if weights is None else apply("SelectV2", counts, weights, zero)
    )
    return Value.of(losses.sum() / shares.sum(), ())


def _classes(c: Call, x: Value, target: Value, ignored: int) -> Value:
    """`target`, checked. Only the kernel of cross-entropy has a clear error of its own."""
    counted = target.astype(np.dtype(np.int64)).map(lambda y: np.where(y == ignored, 0, y))
    last = x.shape[min(x.rank - 1, 1)] - 1
    return within(counted, c.node, 0, last, "the labels that are not ignored", then=target)


@rule("cross_entropy_loss")
def _cross_entropy(
    c: Call,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    smoothing: float,
) -> Value:
    logits, rows = _rows(x)
    classes = scalar(x.shape[min(x.rank - 1, 1)], x.dtype)

    def surprises() -> Any:
        each = -apply("LogSoftmax", logits)
        return each if weight is None else each * weight.dense()

    if target.dtype.kind == "f":
        chances = _rows(target, rows)[0] * (1 - smoothing) + smoothing / classes
        return _reduced(Value((surprises() * chances).sum(1), (rows.size,), rows), reduction)

    def losses_of(labels: Array, weights: Array | None) -> Any:
        losses = add("SparseSoftmaxCrossEntropyWithLogits", logits, labels)[0]
        losses = losses if weights is None else losses * weights
        return losses * (1 - smoothing) + surprises().mean(1) * smoothing if smoothing else losses

    target = target if weight is None else _classes(c, x, target, ignored)
    return _of_labels(losses_of, rows, target, weight, reduction, ignored)


@rule("nll_loss_nd", "nll_loss")
def _nll(
    c: Call, x: Value, target: Value, weight: Value | None, reduction: int, ignored: int
) -> Value:
    scores, rows = _rows(x)
    target = _classes(c, x, target, ignored)

    def losses_of(labels: Array, weights: Array | None) -> Any:
        losses = -apply("GatherV2", scores, labels, 1, batch_dims=1)
        return losses if weights is None else losses * weights

    return _of_labels(losses_of, rows, target, weight, reduction, ignored)


@rule("binary_cross_entropy")
def _binary_cross_entropy(
    c: Call, x: Value, target: Value, weight: Value | None, reduction: int
) -> Value:
    """PyTorch bounds the logarithms and the slope each by itself, so the slope is attached."""

    def loss(chance: Any, truth: Any) -> Any:
        fixed = apply("StopGradient", chance)
        logs = (np.maximum(log, -100) for log in (np.log(fixed), np.log1p(-fixed)))
        value = -truth * next(logs) - (1 - truth) * next(logs)
        # Taken half way, the slope gives the second derivative too.
        middle = fixed + (chance - fixed) / 2
        slope = (middle - truth) / np.maximum(middle * (1 - middle), 1e-12)
        return value + (chance - fixed) * slope

    x = within(x, c.node, 0, 1, "the inputs of binary_cross_entropy, which are probabilities,")
    target = within(target, c.node, 0, 1, "the targets of binary_cross_entropy")
    losses = combine(loss, x, target)
    return _reduced(losses if weight is None else combine(np.multiply, losses, weight), reduction)


@rule("multilabel_margin_loss")
def _multilabel_margin(c: Call, x: Value, target: Value, reduction: int) -> Value:
    """PyTorch's own rewriting of it also counts the places after a row's first -1."""
    x, target = x.with_rank(2), target.with_rank(2)
    classes = sizes.fixed(x.shape[1], "the number of classes")
    labels = within(target, c.node, -1, classes - 1, "the labels of multilabel_margin_loss").dense()
    is_listed = (labels < 0).astype(np.int32).cumsum(1) == 0
    is_class = is_listed[:, :, None] & (labels[:, :, None] == np.arange(classes))
    counts, scores = is_class.astype(c.dtype).sum(1), x.dense()
    margins = apply("Relu", 1 - scores[:, :, None] + scores[:, None, :])
    losses = (margins * counts[:, :, None] * (counts[:, None, :] == 0)).sum((1, 2)) / classes
    return _reduced(Value.of(losses, x.shape[:1]), reduction).reshape(c.shape)
