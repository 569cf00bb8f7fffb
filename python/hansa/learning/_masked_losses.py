"""A Keras loss with a mask or an `ignore_class` is a mean over the positions that count.

So its batches add up by the number of those, and not by their rows. Each output has its own.
"""

from __future__ import annotations

import contextlib
import contextvars
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from hansa.learning._keras_objects import is_keras, library_of, mask_of

_MEANS = ("auto", "sum_over_batch_size", "mean", "mean_with_sample_weight")


class Term(NamedTuple):
    """What one output adds to a batch's loss."""

    mean: Any
    positions: Any


_noted: contextvars.ContextVar[list[Term] | None] = contextvars.ContextVar("terms", default=None)


def ignored_class(loss: Any) -> int | None:
    """The label that a loss leaves out."""
    label = getattr(loss, "_fn_kwargs", {}).get("ignore_class", getattr(loss, "ignore_class", None))
    return None if label is None else int(label)


def ignored_by_all(losses: Sequence[Any]) -> int | None:
    """The label that each of the losses leaves out."""
    labels = set(map(ignored_class, losses))
    return labels.pop() if len(labels) == 1 else None


def _may_make_mask(layer: Any) -> bool:
    own = type(layer).compute_mask.__module__.partition(".")[0] != library_of(layer).__name__
    return own or getattr(layer, "mask_zero", False) or is_keras(layer, "layers.Masking")


def most_terms(model: Any, losses: Sequence[Any], outputs: int) -> int:
    """For how many terms a Keras model needs totals, which are made before any trace shows it."""
    masks = any(map(_may_make_mask, model._flatten_layers()))
    return outputs if masks or any(ignored_class(x) is not None for x in losses) else 0


def counted_positions(loss: Any, labels: Any, output: Any) -> Any:
    """Their number, or `None` unless the loss is a mean that leaves some out."""
    mask, ignored = mask_of(output), ignored_class(loss)
    if loss.reduction not in _MEANS or (mask is None and ignored is None):
        return None
    if ignored is not None:
        kept = tf.not_equal(tf.cast(labels, tf.float64), float(ignored))
        mask = kept if mask is None else tf.cast(mask, tf.bool) & tf.reshape(kept, tf.shape(mask))
    return tf.reduce_sum(tf.cast(mask, tf.float32))


@contextlib.contextmanager
def noting_terms() -> Iterator[list[Term]]:
    """The list gains the terms of the first loss with any that is computed meanwhile."""
    terms: list[Term] = []
    token = _noted.set(terms)
    try:
        yield terms
    finally:
        _noted.reset(token)
    # Those of a branch or a loop cannot be read outside it.
    graph = tf.compat.v1.get_default_graph()
    terms[:] = [term for term in terms if getattr(term.mean, "graph", graph) is graph]


def note(terms: Sequence[Term]) -> None:
    """Hands one loss's terms to `noting_terms`."""
    noted = _noted.get()
    if noted is not None and not noted:
        noted.extend(terms)


def totals_of(loss: Any, rows: Any, terms: Sequence[Term], room: int) -> list[Any]:
    """A sum and its count for the rest of the loss, such as regularizers, and for `room` terms."""
    means = [tf.cast(term.mean, tf.float32) for term in terms[:room]]
    totals = [(loss - sum(means)) * rows, rows]
    for mean, term in zip(means, terms, strict=False):
        totals += [mean * term.positions, term.positions]
    return totals + [0.0, rows] * (room - len(means))


def mean_of(totals: Sequence[Any]) -> Any:
    """From the sums of `totals_of`. Without an example, or any position, it is NaN."""
    rest = totals[0] / totals[1]
    if len(totals) == 2:
        return rest
    terms = tf.math.divide_no_nan(tf.stack(totals[2::2]), tf.stack(totals[3::2]))
    return tf.where(tf.add_n(totals[3::2]) > 0, rest + tf.reduce_sum(terms), math.nan)
