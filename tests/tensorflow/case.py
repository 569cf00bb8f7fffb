"""The table of cases, and the three ways to add to it. Each is also a decorator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import tensorflow as tf


@dataclass
class Case:
    kind: str
    name: str
    body: Callable
    # What `d.dtype` goes through. By default, an op's dtypes in TensorFlow, or else float32.
    dtypes: Sequence[tf.DType] | None = None
    trials: int | None = None
    # Scales the rounding error that is allowed. Zero asks for equal values.
    tolerance: float = 1.0
    # Maps each side's list of results to what is compared, where TensorFlow's are not unique.
    view: Callable | None = None
    # Whether TensorFlow is meant to refuse every trial. Otherwise one at least must succeed.
    fails: bool = False
    # False where TensorFlow's own gradient rule is no reference.
    gradient: bool = True
    # True where TensorFlow has no such kernel, so that only Hansa's engines are compared.
    xla_only: bool = False

    @property
    def family(self):
        return self.body.__module__.rpartition(".")[2]


CASES: list[Case] = []


def _add(kind, names, body, options):
    if body is None:
        return lambda body: _add(kind, names, body, options)
    CASES.extend(Case(kind, name, body, **options) for name in names)
    return body


def op(names: str, body=None, **options):
    """A case for each of the ops that `names` lists. `body` gives its inputs and attributes."""
    return _add("op", names.split(), body, options)


def function(name: str, body=None, **options):
    """`body` is traced as a `tf.function`, and gives any structure of tensors."""
    return _add("function", [name], body, options)


def graph(name: str, body=None, **options):
    """`body` builds in a v1 graph, and gives any structure of tensors."""
    return _add("graph", [name], body, options)
