"""The totals behind each kind of metric: how a batch adds to them, and the final step."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils import _pytree

from hansa import _native_types
from hansa._torch import sizes
from hansa._torch.capture import capture
from hansa._torch.examples import Example
from hansa._torch.means import Formula
from hansa._torch.problems import Problems
from hansa._torch.rules.registry import array_of, dtype_of, shape_of
from hansa._torch.scores import Scores
from hansa._torch.sizes import UnsupportedError
from hansa._torch.step import Tensors
from hansa._torch.translate import translate
from hansa._torch.values import Value
from hansa._torch.variable_axes import VariableAxes
from hansa._types import TensorType
from hansa.arrays._array import Array, traced
from hansa.learning import _nest
from hansa.learning.metrics._pooled import (
    Pooled,
    Reading,
)

# For training, and for evaluation.
Nodes = Mapping[bool, Sequence[Any]]
Values = Mapping[Any, Value]


class Pool(Protocol):
    """The totals behind one metric or several. `rows` counts examples, as a float64."""

    def needs(self, training: bool) -> Sequence[Any]: ...

    def zeros(self) -> list[Any]: ...

    def count(
        self, training: bool, totals: list[Array], values: Values, rows: Array
    ) -> list[Array]: ...

    def finalize(self, totals: list[Array], rows: Array) -> dict[str, Array]: ...


def _added(totals: Sequence[Array], terms: Sequence[Array]) -> list[Array]:
    return [total + term for total, term in zip(totals, terms, strict=True)]


class MeanPool:
    """The loss, or a plain function."""

    def __init__(self, name: str, formulas: Mapping[bool, Formula], problems: Problems) -> None:
        self._name, self._formulas, self._problems = name, formulas, problems
        # If not, there are the totals of each mode, and then the examples that were trained on.
        self._are_alike = formulas[True].is_like(formulas[False])
        self._split = len(formulas[True].zeros())

    def needs(self, training: bool) -> Sequence[Any]:
        return self._formulas[training].needs()

    def zeros(self) -> list[Any]:
        more = [] if self._are_alike else [*self._formulas[False].zeros(), np.float64(0)]
        return [*self._formulas[True].zeros(), *more]

    def pack(self, totals: Sequence[Any]) -> Any:
        return self._formulas[True].pack(totals) if self._are_alike else tuple(totals)

    def count(
        self, training: bool, totals: list[Array], values: Values, rows: Array
    ) -> list[Array]:
        terms, split = self._formulas[training].count(values, rows), self._split
        if self._are_alike:
            return _added(totals, terms)
        if training:
            return [*_added(totals[:split], terms), *totals[split:-1], totals[-1] + rows]
        return [*totals[:split], *_added(totals[split:-1], terms), totals[-1]]

    def finalize(self, totals: list[Array], rows: Array) -> dict[str, Array]:
        value: Any = self._formulas[True].finalize(totals[: self._split], rows, self._problems)
        if not self._are_alike:
            other = self._formulas[False].finalize(totals[self._split : -1], rows, self._problems)
            value = np.where(totals[-1] > 0, value, other)
        return {self._name: value}


class ClassificationPool:
    """Built-in metrics that read the same scores. `kinds` has the kind of each by its name."""

    def __init__(
        self, kinds: Mapping[str, str], reading: Reading, scores: Mapping[bool, Scores]
    ) -> None:
        self._names, self._scores = list(kinds), scores
        found = scores[False]
        outputs, labels = (
            TensorType(dtype_of(node.meta["val"].dtype), sizes.known(shape_of(node.meta["val"])))
            for node in (found.outputs, found.labels)
        )
        if found.are_soft:
            first, _, *others = labels.shape or ()
            labels = TensorType(np.int32, [first, *others])
        known = {
            option: getattr(found, option)
            for option in ("from_logits", "ignore_index", "class_axis")
            if getattr(reading, option) is None
        }
        reading = dataclasses.replace(reading, **known)
        try:
            self._native = reading.native(list(kinds.values()), outputs, labels)
        except ValueError as error:
            raise UnsupportedError(str(error)) from None

    def needs(self, training: bool) -> Sequence[Any]:
        return self._scores[training][:2]

    def zeros(self) -> list[Any]:
        spec = _native_types.from_native(self._native.totals)
        return [np.broadcast_to(traced(np.int64(0)), leaf.shape) for leaf in _nest.flatten(spec)]

    def count(
        self, training: bool, totals: list[Array], values: Values, rows: Array
    ) -> list[Array]:
        outputs, labels = (values[node].dense() for node in self.needs(training))
        if self._scores[training].are_soft:
            labels = labels.argmax(1)
        before = [total._symbol for total in totals]
        return list(map(Array, self._native.count(before, outputs._symbol, labels._symbol)))

    def finalize(self, totals: list[Array], rows: Array) -> dict[str, Array]:
        values = self._native.finalize([total._symbol for total in totals])
        return dict(zip(self._names, map(Array, values), strict=True))


class OwnPool:
    """A `Pooled`. `tree` is the structure of its totals, and `totals` has their nodes."""

    def __init__(
        self, name: str, metric: Pooled, tree: Any, totals: Nodes, problems: Problems
    ) -> None:
        self._name, self._totals, self._problems = name, totals, problems
        self._shapes = [tuple(node.meta["val"].shape) for node in totals[False]]
        lengths = list(map(math.prod, self._shapes))

        def final(flat: Any, _: Any) -> Tensors:
            pieces = zip(flat.sum(0).split(lengths), self._shapes, strict=True)
            given = _pytree.tree_unflatten([x.reshape(shape) for x, shape in pieces], tree)
            value = metric.final(given)
            if not torch.is_tensor(value):
                raise TypeError(f"the final step of '{name}' must give one tensor, got {value!r}")
            return Tensors([value])

        # It is exported as the metric of a batch with one row, which has all the totals.
        batch = Example((torch.zeros(1, sum(lengths), dtype=torch.float64), torch.zeros(1)))
        step = torch.nn.Identity(), lambda _, y: y.sum(), {name: final}
        self._final = capture(*step, batch, VariableAxes(), problems)[False]

    def needs(self, training: bool) -> Sequence[Any]:
        return self._totals[training]

    def zeros(self) -> list[Any]:
        return [np.zeros(shape) for shape in self._shapes]

    def count(
        self, training: bool, totals: list[Array], values: Values, rows: Array
    ) -> list[Array]:
        return _added(totals, [values[n].dense().astype(np.float64) for n in self.needs(training)])

    def finalize(self, totals: list[Array], rows: Array) -> dict[str, Array]:
        arrays = {name: array_of(tensor) for name, tensor in self._final.tensors.values()}
        constants = {name: Value.constant(array, array.dtype) for name, array in arrays.items()}
        flat: Any = np.concatenate([total.reshape(1, -1) for total in totals], 1)
        wanted = [(f"metrics.{self._name}", self._final.results[1])]
        with self._final.lengths.bound_to([flat]) as batch:
            (value,) = translate(self._final, constants, batch, wanted, self._problems)
            return {} if self._problems else {self._name: value.dense()}
