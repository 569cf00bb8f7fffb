"""What a converted model reports: its loss, its metrics and its count of examples."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from hansa._torch import nodes
from hansa._torch.capture import Captured
from hansa._torch.means import Analysis
from hansa._torch.problems import Problems
from hansa._torch.scores import Scores, find_scores
from hansa._torch.sizes import UnsupportedError
from hansa._torch.step import Tensors
from hansa.arrays._array import Array
from hansa.learning import _nest
from hansa.learning.metrics._pooled import (
    REMEDY,
    ClassificationMetric,
    Metric,
    Pooled,
    Reading,
    sharing_totals,
)
from hansa.learning.models._torch_pools import (
    ClassificationPool,
    MeanPool,
    Nodes,
    OwnPool,
    Pool,
    Values,
)


class Report:
    """Give `functions` to `capture`, and the graphs to `analyze`. Then it can count."""

    def __init__(self, metrics: Mapping[str, Metric], problems: Problems) -> None:
        self._metrics, self._problems = metrics, problems
        self._counts = dict.fromkeys(metrics, 1)
        self._trees: dict[str, Any] = {}
        self._pools: dict[str, Pool] = {}
        self.functions = {name: self._function(name, metric) for name, metric in metrics.items()}

    def labels(self) -> list[str]:
        """The path to blame for each of a graph's results."""
        each = (f"metrics.{name}" for name, count in self._counts.items() for _ in range(count))
        return ["loss", *each]

    def analyze(self, graphs: Mapping[bool, Captured], y: Sequence[Any], has_weights: bool) -> None:
        """`y` has the example batch's. It adds a problem for each metric that cannot be pooled."""
        by_graph = {id(graph): graph for graph in graphs.values()}
        distinct = {
            key: Analysis(graph, graph.graph.find_nodes(op="placeholder")[-len(y) - has_weights :])
            for key, graph in by_graph.items()
        }
        analyses = {mode: distinct[id(graph)] for mode, graph in graphs.items()}
        for label, root in zip(self.labels(), graphs[False].results, strict=True):
            if analyses[False].has_totals_by_position(root):
                what = "it adds up the examples at each position, so their length must be fixed"
                self._problems.add(label, None, what)
        losses = {mode: analyses[mode].loss(graph.results[0]) for mode, graph in graphs.items()}
        self._pools["loss"] = MeanPool("loss", losses, self._problems)
        groups = sharing_totals(self._metrics)
        first = 1
        for name, metric in self._metrics.items():
            last = first + self._counts[name]
            results = {mode: graph.results[first:last] for mode, graph in graphs.items()}
            first = last
            try:
                if isinstance(metric, Pooled):
                    self._pools[name] = self._own(name, metric, results, analyses[False])
                elif not isinstance(metric, ClassificationMetric):
                    self._pools[name] = self._mean(name, results, analyses)
                elif name in groups:
                    scores = {
                        mode: self._scores(metric.reading, graph, results[mode], y)
                        for mode, graph in graphs.items()
                    }
                    self._pools[name] = ClassificationPool(groups[name], metric.reading, scores)
            except UnsupportedError as error:
                self._problems.add(f"metrics.{name}", None, str(error))

    def needs(self, training: bool) -> list[Any]:
        """The nodes whose values `count` reads."""
        return [node for pool in self._pools.values() for node in pool.needs(training)]

    def zeros(self) -> Any:
        """The totals of no batch."""
        return self._packed([pool.zeros() for pool in self._pools.values()], np.int64(0))

    def count(self, training: bool, totals: Any, values: Values, examples: Array) -> Any:
        """The totals with a batch counted in."""
        rows = examples.astype(np.float64)
        counted = [
            pool.count(training, _nest.flatten(totals[name]), values, rows)
            for name, pool in self._pools.items()
        ]
        return self._packed(counted, totals["num_examples"] + examples)

    def finalize(self, totals: Any) -> Any:
        """The metrics."""
        rows, values = totals["num_examples"].astype(np.float64), {}
        for name, pool in self._pools.items():
            values.update(pool.finalize(_nest.flatten(totals[name]), rows))
        if self._problems:
            raise self._problems.error()
        values["num_examples"] = totals["num_examples"]
        names = ("loss", *self._metrics, "num_examples")
        return collections.OrderedDict((name, values[name]) for name in names)

    def _packed(self, totals: Sequence[Sequence[Any]], examples: Any) -> Any:
        def pack(pool: Pool, own: Sequence[Any]) -> Any:
            if isinstance(pool, MeanPool):
                return pool.pack(own)
            return own[0] if len(own) == 1 else tuple(own)

        each = map(pack, self._pools.values(), totals)
        return collections.OrderedDict(zip(self._pools, each, strict=True), num_examples=examples)

    def _function(self, name: str, metric: Metric) -> Callable[[Any, Any], Any]:
        def tensors(output: Any, y: Any) -> Tensors:
            if isinstance(metric, Pooled):
                leaves, self._trees[name] = _pytree.tree_flatten(metric.totals(output, y))
                leaves = [
                    x if torch.is_tensor(x) else torch.full((), x, dtype=torch.float64)
                    for x in leaves
                ]
            else:
                assert isinstance(metric, ClassificationMetric)
                pair = metric.reading.inputs(output, y) if metric.reading.inputs else (output, y)
                leaves = list(pair) if all(map(torch.is_tensor, pair)) else []
            self._counts[name] = len(leaves)
            return Tensors(leaf.clone() for leaf in leaves)

        return tensors if isinstance(metric, (Pooled, ClassificationMetric)) else metric

    def _mean(self, name: str, results: Nodes, analyses: Mapping[bool, Analysis]) -> MeanPool:
        formulas = {}
        for mode, (root,) in results.items():
            if (formula := analyses[mode].metric(root)) is None:
                raise UnsupportedError(
                    "it is not a mean over examples, so its value would depend on the batches and "
                    f"the clients; {REMEDY}"
                )
            formulas[mode] = formula
        return MeanPool(name, formulas, self._problems)

    def _own(self, name: str, metric: Pooled, results: Nodes, analysis: Analysis) -> OwnPool:
        if not results[False]:
            raise UnsupportedError("its totals have no tensor")
        for index, node in enumerate(results[False]):
            probes = None if nodes.is_batched(node) else analysis.probes(node)
            if probes is None or (probes.ran and not probes.is_sum()):
                raise UnsupportedError(
                    f"its total number {index + 1} is not a sum over the batch's examples, so it "
                    "cannot be added up; give sums and counts, and divide in the final step"
                )
        return OwnPool(name, metric, self._trees[name], results, self._problems)

    @staticmethod
    def _scores(
        reading: Reading, graph: Captured, given: Sequence[Any], y: Sequence[Any]
    ) -> Scores:
        found = find_scores(graph, given, len(y) == 1)
        if reading.inputs and len(given) == 2:
            return Scores(given[0], given[1], ignore_index=found.ignore_index if found else None)
        if reading.inputs or found is None:
            raise UnsupportedError(
                "it needs one tensor of scores and one of labels; choose them, as in "
                'hansa.learning.metrics.f1(inputs=lambda output, y: (output["logits"], y[0]))'
            )
        is_given = len(y) == 1 and nodes.origin(found.labels).op == "placeholder"
        if (
            is_given
            and not found.are_soft
            and y[0].is_floating_point()
            and (y[0].frac().abs() > 0).any()
        ):
            raise UnsupportedError(
                "it is for a classifier, but the example batch's labels are not whole numbers, as "
                "in a regression"
            )
        return found
