"""TensorFlow's objects, understood without importing TensorFlow.

`hansa.tensorflow._adapter` is imported when the first object of TensorFlow's is met. It is a module
with the functions of `Adapter`.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, cast

if TYPE_CHECKING:
    from hansa._types import Type
    from hansa._values import SequenceValue


class Adapter(Protocol):
    def to_type(self, spec: object) -> Type:
        """The type for a `tf.DType`, a `tf.TensorSpec` or another spec. Raises a `TypeError`."""

    def infer_type(self, value: object) -> Type:
        """The type of a tensor, eager or not, of a variable or of a dataset."""

    def to_plain(self, value: object, type_spec: Type) -> object:
        """An eager value as arrays, containers and iterables, or as a `_core.Value`."""

    def from_sequence(self, sequence: SequenceValue) -> object:
        """What the user gets for a sequence in a result, once TensorFlow is imported."""

    def compose(self, container: type, values: Sequence[Any]) -> object | None:
        """A sparse or ragged tensor from its fields, if `container` is the class of one."""


@functools.lru_cache(maxsize=256)
def _is_tensorflows(kind: type) -> bool:
    return any(str(base.__module__).partition(".")[0] == "tensorflow" for base in kind.__mro__)


def _adapter() -> Adapter:
    return cast(Adapter, importlib.import_module("hansa.tensorflow._adapter"))


def adapter_for(value: object) -> Adapter | None:
    """The adapter, if `value` is of one of TensorFlow's classes."""
    return adapter_for_class(type(value))


def adapter_for_class(kind: type) -> Adapter | None:
    """The adapter, if `kind` is one of TensorFlow's classes."""
    return _adapter() if _is_tensorflows(kind) else None


def adapter_in_use() -> Adapter | None:
    """The adapter, if the program has imported TensorFlow."""
    return _adapter() if sys.modules.get("tensorflow") is not None else None
