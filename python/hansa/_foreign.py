"""The objects of TensorFlow and PyTorch, which the core understands through their front ends.

`import hansa` registers both front ends here, and imports neither framework.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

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

    def pack_graph_def(self, graph_def: Any) -> Any:
        """The protobuf `Any` in which a computation holds a `GraphDef`."""


DatasetReader = Callable[[object, "Type"], Iterable[Any] | None]
"""Gives a framework's dataset as elements of a type, and `None` for any other value."""

_adapter: Callable[[], Adapter]
_dataset_readers: list[DatasetReader] = []


def register_tensorflow(load: Callable[[], Adapter]) -> None:
    """`load` is called when the first object of TensorFlow's is met."""
    global _adapter
    _adapter = functools.cache(load)


def register_dataset_reader(reader: DatasetReader) -> None:
    """Lets the datasets that `reader` knows stand for sequences."""
    _dataset_readers.append(reader)


def read_dataset(value: Any, element: Type) -> Any:
    """The elements of a dataset that a front end knows; any other value as it is."""
    found = (read(value, element) for read in _dataset_readers)
    return next((elements for elements in found if elements is not None), value)


@functools.lru_cache(maxsize=256)
def _is_tensorflows(kind: type) -> bool:
    return any(str(base.__module__).partition(".")[0] == "tensorflow" for base in kind.__mro__)


def adapter_for(value: object) -> Adapter | None:
    """The adapter, if `value` is of one of TensorFlow's classes."""
    return adapter_for_class(type(value))


def adapter_for_class(kind: type) -> Adapter | None:
    """The adapter, if `kind` is one of TensorFlow's classes."""
    return _adapter() if _is_tensorflows(kind) else None


def adapter_in_use() -> Adapter | None:
    """The adapter, if the program has imported TensorFlow."""
    return _adapter() if sys.modules.get("tensorflow") is not None else None
