"""Eager `tf.data` datasets as the runtime's sequences, and back.

A dataset is handed over as its graph, which the native engine runs on the worker threads, with no
GIL and none of TensorFlow's cost per element. If the engine cannot run that graph, as when it calls
Python or reads files, TensorFlow iterates the dataset instead.
"""

from __future__ import annotations

import collections
import dataclasses
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from hansa import _core, _types
from hansa._types import SequenceType
from hansa._values import SequenceValue
from hansa.tensorflow import _structures, _variants
from hansa.tensorflow._module import tf

# A loaded graph has its own copy of the data: of all of it, even if the dataset takes only a part.
_GRAPH_BYTES = 100 * 2**20
_KEPT_GRAPH_BYTES = 512 * 2**20
# A result past these is not copied into TensorFlow, but read through a generator.
_COPIED_ELEMENTS = 100_000
_COPIED_BYTES = 256 * 2**20
# The values of `DatasetToGraphV2`'s `external_state_policy`.
_IGNORE_STATE, _REFUSE_STATE = 1, 2


@dataclasses.dataclass
class _Known:
    """What has been learnt about a dataset that is still alive."""

    graph: _core.graph.SequenceGraph | None = None
    needs_tensorflow: bool = False
    # The type that it was last found to fit, and the order of its components in that.
    layout: tuple[SequenceType | None, list[int] | None] = (None, None)
    # For a result: the runtime's own sequence, and the dataset whose variant this one shares.
    sequence: SequenceValue | None = None
    source: Any = None


class _Budget:
    """Counts the bytes that are kept for as long as some dataset lives."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._lock = threading.Lock()
        # A finalizer may run on a thread that holds the lock, so it only appends.
        self._returned: collections.deque[int] = collections.deque()

    def take(self, size: int, dataset: object) -> bool:
        with self._lock:
            while self._returned:
                self._left += self._returned.pop()
            if size > self._left:
                return False
            self._left -= size
        weakref.finalize(dataset, self._returned.append, size)
        return True


_known: weakref.WeakKeyDictionary[Any, _Known] = weakref.WeakKeyDictionary()
_budget = _Budget(_KEPT_GRAPH_BYTES)


def _serialize(variant: Any, policy: int) -> bytes | None:
    try:
        graph = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=policy)
    except tf.errors.OpError:
        return None
    return bytes(graph.numpy())


def _load(dataset: Any, known: _Known) -> _core.graph.SequenceGraph | None:
    variant = tf.data.experimental.to_variant(dataset)
    stateless = _serialize(variant, _REFUSE_STATE)
    graph = stateless or _serialize(variant, _IGNORE_STATE)
    try:
        loaded = _core.graph.SequenceGraph(graph) if graph and len(graph) <= _GRAPH_BYTES else None
    except (TypeError, ValueError):
        loaded = None
    known.needs_tensorflow = loaded is None
    # A variable or a mutable table is copied into the graph, and may change before the next call.
    if (
        loaded
        and stateless
        and b"Mutable" not in stateless
        and _budget.take(len(stateless), dataset)
    ):
        known.graph = loaded
    return loaded


def to_sequence(dataset: Any, spec: SequenceType) -> object:
    """A `_core.Value` for the dataset, or else an iterable of its elements."""
    if tf.is_symbolic_tensor(tf.data.experimental.to_variant(dataset)):
        raise TypeError("a dataset that belongs to a graph has no elements outside that graph")
    known = _known.setdefault(dataset, _Known())
    if known.sequence is not None and spec.is_assignable_from(known.sequence.type_signature):
        return known.sequence._native
    checked, order = known.layout
    if checked is not spec:
        _variants.check_elements(_types.to_type(dataset.element_spec), spec.element, "[*]")
        order = _variants.leaf_order(dataset.element_spec, spec.element)
        known.layout = spec, order
    if order is None or known.needs_tensorflow:
        return dataset
    graph = known.graph or _load(dataset, known)
    if graph is None:
        return dataset
    try:
        return graph.run(spec.element._native, order)
    except (TypeError, ValueError, RuntimeError):
        # The engine has the ops, but not this use of one, such as a cache in a file.
        known.graph, known.needs_tensorflow = None, True
        return dataset


def _generated(sequence: SequenceValue) -> Any:
    element = sequence.type_signature.element
    order = _core.graph.component_order(element._native)
    specs = [_structures.tensor_spec(leaf) for leaf in _structures.leaf_types(element)]

    def read() -> Iterator[tuple[Any, ...]]:
        for unpacked in sequence._native.read():
            flat = [array for array, _, _ in _structures.leaves(unpacked, element)]
            yield tuple(flat[leaf] for leaf in order)

    signature = tuple(specs[leaf] for leaf in order)
    return tf.data.Dataset.from_generator(read, output_signature=signature)


def from_sequence(sequence: SequenceValue) -> object:
    """A dataset, unless the elements are of a kind that no dataset has."""
    element = sequence.type_signature.element
    if not _structures.leaf_types(element) or not element._native.is_tensors:
        return sequence
    graph = _core.graph.graph_of_elements(sequence._native, _COPIED_ELEMENTS, _COPIED_BYTES)
    source = None
    if graph is None:
        source = _generated(sequence)
        variant = tf.data.experimental.to_variant(source)
    else:
        variant = tf.raw_ops.DatasetFromGraph(graph_def=graph)
    dataset = _variants.from_variant(variant, element)
    _known[dataset] = _Known(sequence=sequence, source=source)
    return dataset
