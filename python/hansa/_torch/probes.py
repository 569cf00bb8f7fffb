"""Runs a part of a captured graph on made-up batches, to see how it combines their examples.

The module is not run: its outputs are drawn, as the labels are. So the answers do not depend on the
example batch or on the present weights.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from hansa._torch import nodes, sizes
from hansa._torch.capture import Captured
from hansa._torch.rules.registry import widened

# The parts of a batch differ in size, and in how their values are spread.
_PARTS = ((2, 0.4), (3, 1.0), (7, 2.5))
_PARTS_OF_LARGE = ((1, 0.4), (2, 2.5))
_MOST_ELEMENTS = 2**24
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}


class _Style(NamedTuple):
    # Of floats: "signed", "unit" for between 0 and 1, or "binary".
    outputs: str
    labels: str
    # Integers are below it.
    classes: int = 2
    # A number that the graph looks for, such as an ignored label. Some labels or outputs get it.
    special: float | None = None
    in_labels: bool = True


class _Trial(NamedTuple):
    style: _Style
    rows: list[int]
    # Float64 values: of each part, of all as one batch, and of that batch twice over.
    parts: list[Any]
    whole: Any
    doubled: Any


def _agree(a: Any, b: Any, scale: Any) -> bool:
    return bool(((a - b).abs() <= 1e-4 * scale + 1e-6).all())


class Probes:
    """Of one node, whose shape does not depend on the batch. `labels` are the nodes of `y`.

    With `times_count`, of a mean times the number of elements that it is taken over.
    """

    def __init__(
        self, captured: Captured, labels: Sequence[Any], node: Any, times_count: bool = False
    ) -> None:
        self._times_count = times_count
        self._captured, self._labels, self._node = captured, labels, node
        self._at = captured.lengths.at
        needed, pending = {node}, [node]
        while pending:
            last = pending.pop()
            if not self._is_drawn(last) and not nodes.is_size(last):
                pending += set(last.all_input_nodes) - needed
                needed.update(last.all_input_nodes)
        self._nodes = [one for one in captured.graph.nodes if one in needed]
        self._drawn = [one for one in self._nodes if self._is_drawn(one)]
        self._generator = torch.Generator().manual_seed(0)
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            self._trials = self._try_all()

    @property
    def ran(self) -> bool:
        """Whether it took any of the batches. If not, it is found to be nothing."""
        return bool(self._trials)

    def is_sum(self) -> bool:
        """Whether a batch's value is the sum of its parts'."""
        return self.ran and all(
            _agree(t.whole, sum(t.parts), sum(map(abs, t.parts))) for t in self._trials
        )

    def is_mean(self, may_ignore: bool = False) -> bool:
        """Whether a batch's value is the mean of its parts', weighted by their sizes.

        With `may_ignore`, that need hold only where each label is surely a class.
        """

        def holds(t: _Trial) -> bool:
            shares = [part * n / sum(t.rows) for part, n in zip(t.parts, t.rows, strict=True)]
            return _agree(t.whole, sum(shares), sum(map(abs, shares)))

        def is_exempt(style: _Style) -> bool:
            return may_ignore and (
                style.classes > 2 or (style.in_labels and style.special is not None)
            )

        return self.ran and all(is_exempt(t.style) or holds(t) for t in self._trials)

    def ignores_size(self) -> bool:
        """Whether repeating each example changes nothing.

        One batch that shows it is enough, since labels that are drawn may make no sense as a mask.
        """
        telling = [t for t in self._trials if t.whole.any()]
        return self.ran and (
            not telling or any(_agree(t.whole, t.doubled, t.whole.abs()) for t in telling)
        )

    def _is_drawn(self, node: Any) -> bool:
        if node.op == "placeholder":
            return node.name not in self._captured.tensors
        if nodes.rearranges(node) or all(map(nodes.is_size, node.all_input_nodes)):
            return False
        # Of a module that computes its own loss, the last elementwise steps are part of that.
        tags = getattr(node.target, "tags", ())
        if nodes.is_in_module(self._node) and torch.Tag.pointwise in tags:
            return False
        is_tensor = torch.is_tensor(node.meta.get("val"))
        return is_tensor and nodes.is_in_module(node) and bool(self._row_axes(node))

    def _row_axes(self, node: Any) -> list[int]:
        has_rows = self._captured.lengths.has_rows
        return [axis for axis, length in enumerate(node.meta["val"].shape) if has_rows(length)]

    def _specials(self) -> list[float]:
        found = [math.nan]
        for node in self._nodes:
            if nodes.name_of(node) in nodes.LABEL_LOSSES:
                found.append(nodes.argument(node, "ignore_index"))
            elif nodes.name_of(node) in _COMPARISONS and isinstance(node.args[1], (int, float)):
                found += [node.args[1] + step for step in (0, -1, 1)]
        return list(dict.fromkeys([*found, -100]))

    def _styles(self) -> Iterator[_Style]:
        lengths = {self._at(length, 1) for node in self._drawn for length in node.meta["val"].shape}
        for outputs in ("signed", "unit"):
            yield from (_Style(outputs, labels) for labels in ("binary", "signed", "unit"))
            yield from (_Style(outputs, "binary", classes) for classes in sorted(lengths - {1, 2}))
            for special, in_labels in itertools.product(self._specials(), (True, False)):
                yield _Style(outputs, "binary", special=special, in_labels=in_labels)

    def _draw(self, node: Any, style: _Style, rows: int, spread: float) -> Any:
        like = node.meta["val"]
        shape = [self._at(length, rows) for length in like.shape]
        uniform = torch.rand(shape, generator=self._generator)
        is_label = node in self._labels or not like.is_floating_point()
        kind = style.labels if is_label else style.outputs
        if kind == "binary" or not like.is_floating_point():
            drawn = (uniform ** (1 / spread) * style.classes).floor().clamp(max=style.classes - 1)
        elif kind == "unit":
            drawn = 0.02 + 0.96 * uniform**spread
        else:
            drawn = spread * (4 * uniform - 2) + (spread - 1) / 2
            # Of many classes the first two are favoured, so that some predictions are right.
            for axis, length in enumerate(like.shape):
                if not is_label and not sizes.is_symbolic(sizes.plain(length)) and length > 4:
                    drawn.narrow(axis, 0, 2).add_(3 * spread)
        special = style.special if is_label == style.in_labels else None
        if special is not None and (like.is_floating_point() or math.isfinite(special)):
            drawn[torch.rand(shape, generator=self._generator) < spread / 4] = special
        return drawn.to(widened(like.dtype))

    def _run(self, parts: Sequence[dict[Any, Any]], rows: int) -> Any:
        values = {}
        for node in self._nodes:
            if node in self._drawn:
                (axis,) = self._row_axes(node)
                values[node] = torch.cat([part[node] for part in parts], axis)
            elif node.op == "placeholder":
                tensor = self._captured.tensors[node.name][1]
                values[node] = tensor.to(widened(tensor.dtype))
            elif nodes.is_size(node):
                values[node] = self._at(node.meta["val"], rows)
            elif nodes.name_of(node) == "stop_gradient":
                values[node] = values[node.args[0]]
            else:
                args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
                if "dtype" in kwargs:
                    kwargs = {**kwargs, "dtype": widened(kwargs["dtype"])}
                values[node] = node.target(*args, **kwargs)
        value = values[self._node].double()
        if not self._times_count:
            return value
        count = values[self._node.args[0]].numel()
        return value * count if count else torch.zeros_like(value)

    def _try(self, style: _Style, layout: Sequence[tuple[int, float]]) -> _Trial | None:
        rows = [count for count, _ in layout]
        try:
            parts = [{n: self._draw(n, style, *part) for n in self._drawn} for part in layout]
            whole = self._run(parts, sum(rows))
            if not whole.isfinite().all():
                return None
            each = [self._run([part], count) for part, count in zip(parts, rows, strict=True)]
            return _Trial(style, rows, each, whole, self._run(parts * 2, 2 * sum(rows)))
        except (IndexError, RuntimeError, ValueError):
            # Such as a label that is no class, or logits where probabilities are wanted.
            return None

    def _try_all(self) -> list[_Trial]:
        elements = 1 + sum(self._at(node.meta["val"].numel(), 1) for node in self._drawn)
        layout = _PARTS if 50 * elements < _MOST_ELEMENTS else _PARTS_OF_LARGE
        trials = filter(None, (self._try(style, layout) for style in self._styles()))
        return list(itertools.islice(trials, max(_MOST_ELEMENTS // (50 * elements), 1)))
