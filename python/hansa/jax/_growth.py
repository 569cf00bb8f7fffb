"""How each value of a program grows with the batch, which tells a sum over examples from a mean."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any, Literal, TypeAlias

from hansa.jax import _sizes
from hansa.jax._program import Program, Step, Var
from hansa.jax._sizes import Shape

Degree: TypeAlias = int | Literal["zero"] | None
"""Repeating each example `k` times multiplies the value by `k` to this power. A zero has every
degree, and `None` is for a value that has none, or that depends on the examples' order."""

ADDING_UP = {"dim_as_value", "dot_general", "reduce_sum", "scatter-add"}

_LINEAR = {"add", "add_any", "sub", "neg", "abs", "max", "min", "convert_element_type", "copy"}
_LINEAR |= {"broadcast_in_dim", "concatenate", "reshape", "slice", "squeeze", "stack", "transpose"}
_LINEAR |= {"reduce_max", "reduce_min", "reduce_precision", "name", "stop_gradient"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_ORDERED = {"cummax", "cummin", "cumprod", "cumsum", "rev", "sort", "top_k", "argmax", "argmin"}


def _common(degrees: Sequence[Degree]) -> Degree:
    distinct = set(degrees) - {"zero"}
    return None if len(distinct) > 1 else distinct.pop() if distinct else "zero"


def _product(*degrees: Degree) -> Degree:
    if "zero" in degrees:
        return "zero"
    return None if None in degrees else sum(int(degree or 0) for degree in degrees)


def _of_size(size: Any) -> Degree:
    small, large = (_sizes.evaluate(size, lambda _, rows=rows: rows) for rows in (1009, 2018))  # type: ignore[misc]
    return next((power for power in range(4) if large == small * 2**power), None)


def _summed(shape: Shape, output: Var) -> Degree:
    """That of the number of terms in each element of the output."""
    terms, kept = (_of_size(math.prod(one)) for one in (shape, output.shape))
    return terms - kept if isinstance(terms, int) and isinstance(kept, int) else None


def _is_ordered(step: Step) -> bool:
    """Whether it runs along the batch, or takes a part of it."""
    if step.name in ("slice", "split", "pad", "concatenate"):
        sizes = [
            [n for n in var.shape if _sizes.is_symbolic(n)] for var in (*step.inputs, *step.outputs)
        ]
        return any(own and own != sizes[-1] for own in sizes) or bool(sizes[0] and not sizes[-1])
    if step.name not in _ORDERED:
        return False
    params = step.params
    axes = params.get(
        "axes", params.get("dimensions", [params.get("axis", params.get("dimension", -1))])
    )
    return any(_sizes.is_symbolic(step.inputs[0].shape[axis]) for axis in axes)


def _of_scan(step: Step, given: list[Degree]) -> list[Degree]:
    first, count = step.params["num_consts"], step.params["num_carry"]
    while True:
        found = degrees(step.bodies[0], given)
        results = [found[var] for var in step.bodies[0].outputs]
        carry = [_common(pair) for pair in zip(given[first:][:count], results, strict=False)]
        if carry == given[first:][:count]:
            return carry + results[count:]
        given = [*given[:first], *carry, *given[first + count :]]


def _of_step(step: Step, given: list[Degree]) -> Degree:
    name, output = step.name, step.outputs[0]
    if name == "dim_as_value":
        return _of_size(step.params["dim"])
    if _is_ordered(step):
        return None
    if name in _LINEAR:
        return _common(given)
    if name == "mul":
        return _product(*given)
    if name == "div" and output.dtype.kind not in "iu":
        return _product(given[0], -given[1] if isinstance(given[1], int) else None)
    if name == "reduce_sum":
        return _product(given[0], _summed(step.inputs[0].shape, output))
    if name == "dot_general":
        summed = (step.inputs[0].shape[axis] for axis in step.params["dimension_numbers"][0][0])
        return _product(*given, _of_size(math.prod(summed)))
    if name == "scatter-add":
        return _common([given[0], _product(given[2], _summed(step.inputs[2].shape, output))])
    if name == "select_n":
        return _common(given[1:]) if given[0] in (0, "zero") else None
    # An index along the batch is counted from its size, as in `x[jnp.arange(n), y]`.
    if name == "gather" and step.inputs[0].is_batched and output.is_batched:
        return given[0]
    if name in _COMPARISONS:
        return None if _common(given) is None else 0
    return 0 if _common(given) in (0, "zero") else None


def degrees(
    program: Program, of_inputs: Sequence[Degree], of_data: Collection[Var] = ()
) -> dict[Var, Degree]:
    """An example's value has none if it reads a total over the batch that is among `of_data`."""
    found = dict(zip(program.inputs, of_inputs, strict=True))

    def read(var: Var) -> Degree:
        if var not in found:
            found[var] = 0 if var.constant is None or var.constant.any() else "zero"
        return found[var]

    for step in filter(lambda step: step.outputs, program.steps):
        given = list(map(read, step.inputs))
        reads_total = any(var in of_data and not var.is_batched for var in step.inputs)
        if reads_total and step.outputs[0].is_batched:
            results: list[Degree] = [None] * len(step.outputs)
        elif step.name == "scan" and not _sizes.is_symbolic(step.params["length"]):
            results = _of_scan(step, given)
        elif step.bodies:
            # Its bodies may add up over the batch, which leaves no trace in the shapes.
            is_plain = _common(given) in (0, "zero")
            results = [0 if is_plain and var.is_batched else None for var in step.outputs]
        else:
            results = [_of_step(step, given)] * len(step.outputs)
        found.update(zip(step.outputs, results, strict=True))
    for var in program.outputs:
        read(var)
    return found
