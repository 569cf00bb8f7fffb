"""Checks of what a client's methods return."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hansa import _numpy
from hansa.run._plain._memory import Array, Spec


class BadAnswerError(TypeError):
    """Its message says all, so it needs no traceback."""


@dataclasses.dataclass
class Answer:
    """What came of one call.

    Attributes:
        metrics: Those that are numbers. An evaluation's begin with its loss.
        others: The names of the rest.
        specs: Of the arrays that are in the worker's memory.
        arrays: Those arrays, once they have been taken from there.
    """

    examples: int = 0
    metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    others: list[str] = dataclasses.field(default_factory=list)
    specs: list[Spec] = dataclasses.field(default_factory=list)
    arrays: list[Array] = dataclasses.field(default_factory=list)


def _kind(value: object) -> str:
    length = f" of {len(value)}" if isinstance(value, (list, tuple)) else ""
    return f"a {type(value).__name__}{length}"


def _name(dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    return f"{dtype}{list(shape)}"


def _number(value: Any) -> float | None:
    if isinstance(value, (str, bytes)) or getattr(value, "ndim", 0) != 0:
        return None
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def parts_of(returned: object, method: str, names: Sequence[str]) -> Sequence[Any]:
    if not isinstance(returned, (tuple, list)) or len(returned) != len(names):
        raise BadAnswerError(
            f"{method} must return ({', '.join(names)}), but returned {_kind(returned)}"
        )
    return returned


def arrays_of(parameters: object, source: str) -> list[Array]:
    if not isinstance(parameters, (list, tuple)):
        raise BadAnswerError(f"{source}: expected a list of arrays, got {_kind(parameters)}")
    arrays = []
    for position, item in enumerate(parameters):
        try:
            arrays.append(_numpy.dense(item))
            is_real = _numpy.kind_of(_numpy.canonical(arrays[-1].dtype)) in "biuf"
        except (TypeError, ValueError, RuntimeError) as error:
            raise BadAnswerError(f"{source}: parameter {position} is no array: {error}") from None
        if not is_real:
            raise BadAnswerError(
                f"{source}: parameter {position} must be real numbers, but is {arrays[-1].dtype}"
            )
    return arrays


def check_same_specs(arrays: Sequence[Array], specs: Sequence[Spec]) -> None:
    if len(arrays) != len(specs):
        raise BadAnswerError(f"fit was given {len(specs)} parameters, but returned {len(arrays)}")
    for position, (array, spec) in enumerate(zip(arrays, specs, strict=True)):
        if (array.dtype, array.shape) != spec:
            raise BadAnswerError(
                f"fit was given {_name(*spec)} as parameter {position}, but returned "
                f"{_name(array.dtype, array.shape)}; each must keep its dtype and its shape"
            )


def count_of(examples: Any, method: str) -> int:
    try:
        count = operator.index(examples)
    except TypeError:
        count = -1
    if not 0 <= count < 2**53:
        raise BadAnswerError(
            f"{method} must return a whole number of examples, from 0, but returned {examples!r}"
        )
    return count


def answer_of(method: str, examples: int, metrics: object, loss: Sequence[Any] = ()) -> Answer:
    """`loss` has one item for an evaluation."""
    if not isinstance(metrics, Mapping) or not all(isinstance(name, str) for name in metrics):
        raise BadAnswerError(
            f"{method} must return its metrics as a dict with names, but returned {metrics!r:.200}"
        )
    answer = Answer(examples)
    for value in loss:
        if (number := _number(value)) is None:
            raise BadAnswerError(f"{method} must return a number as its loss, not {_kind(value)}")
        answer.metrics["loss"] = number
    for name in sorted(set(metrics) - {"examples", *answer.metrics}):
        if (number := _number(metrics[name])) is None:
            answer.others.append(name)
        else:
            answer.metrics[name] = number
    return answer
