"""Takes a loss or a metric apart into totals that add up, and the arithmetic that follows them.

`jnp.mean` is a sum divided by a size. With both added up over batches and clients, the division
gives what the function would give for the whole set as one batch.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hansa import _numpy
from hansa.arrays._array import Array, apply
from hansa.jax._growth import ADDING_UP, Degree, degrees
from hansa.jax._program import Program, Step, Var
from hansa.jax._translate import translate

# By each value that is kept as a total: whether it is a sum, and not a mean over the examples.
Parts = dict[Var, bool]

_MOST_ELEMENTS = 4096
_LINEAR = {"add", "sub", "neg", "convert_element_type"}


def _descendants(program: Program, sources: Iterable[Var], through_sizes: bool) -> set[Var]:
    found = set(sources)
    for step in program.steps:
        reads_size = step.name == "dim_as_value" or any(var.is_batched for var in step.outputs)
        if (through_sizes and reads_size) or not found.isdisjoint(step.inputs):
            found.update(step.outputs)
    return found


def _widened(program: Program) -> Program:
    """In 64 bits, since a whole set's totals outgrow the dtypes of a batch's."""
    copies: dict[Var, Var] = {}

    def wide(var: Var) -> Var:
        if var not in copies:
            kinds = {"f": np.float64, "i": np.int64, "u": np.int64}
            dtype = np.dtype(kinds.get(_numpy.kind_of(var.dtype), var.dtype))
            constant = None if var.constant is None else var.constant.astype(dtype)
            copies[var] = Var(var.shape, dtype, constant)
        return copies[var]

    def step_of(step: Step) -> Step:
        inputs, outputs = (list(map(wide, part)) for part in (step.inputs, step.outputs))
        bodies = list(map(_widened, step.bodies))
        name = "copy" if step.name == "reduce_precision" else step.name
        return dataclasses.replace(step, name=name, inputs=inputs, outputs=outputs, bodies=bodies)

    steps = list(map(step_of, program.steps))
    return Program(list(map(wide, program.inputs)), steps, list(map(wide, program.outputs)))


class Formula:
    """A value of a program as arithmetic on `parts`, whose values for a whole set are totals."""

    def __init__(self, program: Program, root: Var, parts: Parts) -> None:
        self.parts = parts
        pure = [step for step in program.steps if not step.has_effects]
        self._rest = _widened(dataclasses.replace(program, steps=pure).cut(parts, [root]))

    def zeros(self) -> tuple[Any, ...]:
        """The totals of no batch."""
        return tuple(np.zeros(var.shape) for var in self.parts)

    def count(self, totals: Sequence[Array], values: Mapping[Var, Array], rows: Array) -> Any:
        """The totals with a batch counted in. `rows` counts its examples, as a float64."""
        counted = []
        for total, (var, is_sum) in zip(totals, self.parts.items(), strict=True):
            value = values[var].astype(np.float64)
            # A mean of nothing is NaN, and must add nothing.
            term = value if is_sum else apply("SelectV2", rows != 0, value * rows, np.float64(0))
            counted.append(total + term)
        return tuple(counted)

    def finalize(self, totals: Sequence[Array], rows: Array) -> Array:
        """The value for all the batches."""
        pairs = zip(totals, self.parts.values(), strict=True)
        (value,) = translate(self._rest, [x if is_sum else x / rows for x, is_sum in pairs])
        return value


class Analysis:
    """Of a program, whose batched inputs are the batch. With `exact`, examples may not meet."""

    def __init__(self, program: Program, exact: bool) -> None:
        self._program, self._exact = program, exact
        batch = [var for var in program.inputs if var.is_batched]
        self._varying = _descendants(program, program.inputs, through_sizes=True)
        self._of_batch = _descendants(program, batch, through_sizes=True)
        of_data = _descendants(program, batch, through_sizes=False) if exact else set()
        self._degrees: dict[Var, Degree] = degrees(program, [0] * len(program.inputs), of_data)
        self._found: dict[Var, Parts | None] = {}

    def loss(self, root: Var) -> Formula:
        """A term that cannot be pooled, such as a loss of pairs, counts as a mean over examples."""

        def parts_of(var: Var) -> Parts:
            if (parts := self._parts(var)) is not None:
                return parts
            if var.maker is None or not self._is_linear(var.maker):
                return {var: False}
            return {k: v for one in var.maker.inputs for k, v in parts_of(one).items()}

        return Formula(self._program, root, parts_of(root))

    def metric(self, root: Var) -> Formula | None:
        """`None` unless it follows from sums over the examples."""
        parts = self._parts(root)
        return None if parts is None else Formula(self._program, root, parts)

    def _is_linear(self, step: Step) -> bool:
        varying = [var in self._of_batch for var in step.inputs]
        scales = (step.name == "mul" and not all(varying)) or (
            step.name == "div" and not varying[1]
        )
        is_scalar = all(not var.shape and var.dtype.kind == "f" for var in step.inputs)
        return is_scalar and (scales or step.name in _LINEAR)

    def _parts(self, var: Var) -> Parts | None:
        if var not in self._found:
            self._found[var] = self._find_parts(var)
        return self._found[var]

    def _find_parts(self, var: Var) -> Parts | None:
        if var not in self._varying:
            return {}
        can_be_mean = var.dtype.kind == "f" and math.prod(var.shape) <= _MOST_ELEMENTS
        if var not in self._of_batch or var.maker is None:
            return {var: False} if can_be_mean else None
        step, degree = var.maker, self._degrees[var]
        if step.name == "dim_as_value" or any(one.is_batched for one in step.inputs):
            is_total = step.name in ADDING_UP or (bool(step.bodies) and not self._exact)
            if is_total and (degree == 1 or (degree == 0 and can_be_mean)):
                return {var: degree == 1}
            return None
        # These would mean something else in 64 bits.
        if step.name in ("bitcast_convert_type", "nextafter"):
            return None
        parts: Parts = {}
        for one in step.inputs:
            if (own := self._parts(one)) is None:
                return None
            parts |= own
        return parts
