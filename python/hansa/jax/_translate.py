"""Adds a program's steps to the current graph."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from hansa.arrays._array import Array, add
from hansa.jax import _sizes
from hansa.jax._program import Program, Step, Var
from hansa.jax._sizes import UnsupportedError
from hansa.jax._values import Value, full

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}
"""By primitive: from a `Step` and a `Value` for each input to a `Value` or an array, or a list."""

_problems: contextvars.ContextVar[dict[str, None]] = contextvars.ContextVar("problems")


def rule(names: str) -> Callable[[_Rule], _Rule]:
    """Registers it for the primitives, which have spaces between."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def add_problem(place: str | None, what: str) -> None:
    _problems.get()[f"{place}: {what}" if place else what] = None


@contextlib.contextmanager
def listing_problems(heading: str) -> Iterator[None]:
    """Raises one `ValueError` at its end for all that had no translation."""
    found: dict[str, None] = {}
    token = _problems.set(found)
    try:
        yield
    finally:
        _problems.reset(token)
    if found:
        raise ValueError(heading + ":" + "".join(f"\n  {problem}" for problem in found))


def _results(step: Step, operands: Sequence[Value]) -> list[Any]:
    try:
        if step.name not in RULES:
            raise UnsupportedError
        results = RULES[step.name](step, *operands)
        return results if isinstance(results, list) else [results]
    # The last two are those of an op that does not take a dtype.
    except (UnsupportedError, TypeError, ValueError) as error:
        reason = f" here: {str(error).splitlines()[0]}" if error.args else ""
        add_problem(step.users_line(), f"the primitive '{step.name}' is not supported{reason}")
        return [full(var.shape, 0, var.dtype) for var in step.outputs]


def run(program: Program, arguments: Sequence[Value]) -> list[Value]:
    """Its outputs, inside a scope of sizes."""
    values = dict(zip(program.inputs, arguments, strict=True))

    def read(var: Var) -> Value:
        if var not in values:
            values[var] = Value.of(var.constant, var.shape)
        return values[var]

    for step in program.steps:
        operands = list(map(read, step.inputs))
        for var, result in zip(step.outputs, _results(step, operands), strict=True):
            value = result if isinstance(result, Value) else Value.of(result, var.shape)
            assert (value.shape, value.dtype) == (var.shape, var.dtype), step.name
            values.setdefault(var, dataclasses.replace(value, maker=step, operands=operands))
    return list(map(read, program.outputs))


def translate(program: Program, arguments: Sequence[Array]) -> list[Array]:
    """Its outputs, inside `listing_problems`. The arguments are cast to its inputs' dtypes."""
    pairs = list(zip(program.inputs, arguments, strict=True))
    sources = {
        str(size): (array, axis)
        for var, array in reversed(pairs)
        for axis, size in enumerate(var.shape)
        if _sizes.is_symbolic(size)
    }
    with _sizes.scope(sources):
        given = [Value.of(array.astype(var.dtype), var.shape) for var, array in pairs]
        outputs = [value.dense for value in run(program, given)]
    if not program.has_own_gradient:
        return outputs
    # TensorFlow's mark for such a part, at which Hansa's own differentiation is refused.
    return add("IdentityN", *outputs, *arguments, _gradient_op_type="Custom")[: len(outputs)]
