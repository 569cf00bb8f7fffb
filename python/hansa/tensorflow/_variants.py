"""Datasets as the variant tensors that carry them through graphs.

A variant's components have no names. They are in the order of `_core.graph.component_order`, which
is also TensorFlow's unless a named tuple or an attrs class has unsorted fields.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hansa import _core, _types
from hansa._types import SequenceType, StructType, TensorType, Type
from hansa.tensorflow import _structures
from hansa.tensorflow._module import tf


def check_elements(given: Type, declared: Type, path: str) -> None:
    """Raises a `TypeError` unless elements fit. Named fields may be in any order."""
    for part, leaf, place in _structures.leaves(given, declared, path):
        if isinstance(part, SequenceType) and isinstance(leaf, SequenceType):
            check_elements(part.element, leaf.element, place + "[*]")
        elif not leaf.is_assignable_from(part):
            raise _structures.mismatch(leaf, part, place)


def leaf_order(element_spec: Any, element: Type) -> list[int] | None:
    """For each component of a dataset, which leaf of `element` it is; `None` unless all are."""
    specs = tf.nest.flatten(element_spec)
    if not all(isinstance(spec, tf.TensorSpec) for spec in specs):
        return None
    positions = tf.nest.pack_sequence_as(element_spec, list(range(len(specs))))
    components = [position for position, _, _ in _structures.leaves(positions, element)]
    return sorted(range(len(specs)), key=components.__getitem__)


def _map(dataset: Any, function: Callable[..., Any]) -> Any:
    return dataset.map(tf.autograph.experimental.do_not_convert(function))


def to_variant(dataset: Any, element: Type, path: str = "") -> Any:
    """Raises a `TypeError` unless the dataset's elements fit `element`."""
    spec = dataset.element_spec
    check_elements(_types.to_type(spec), element, path + "[*]")
    order = _core.graph.component_order(element._native)

    def to_components(*parts: Any) -> tuple[Any, ...]:
        flat = [
            to_variant(part, leaf.element) if isinstance(leaf, SequenceType) else part
            for part, leaf, _ in _structures.leaves(
                parts if type(spec) is tuple else parts[0], element
            )
        ]
        return tuple(flat[leaf] for leaf in order)

    if leaf_order(spec, element) != order:
        dataset = _map(dataset, to_components)
    return tf.data.experimental.to_variant(dataset)


def _has_only_tensors(spec: Type) -> bool:
    if isinstance(spec, StructType):
        return not _structures.is_composite(spec.python_container) and all(
            map(_has_only_tensors, spec)
        )
    return isinstance(spec, TensorType)


def from_variant(variant: Any, element: Type) -> Any:
    """A dataset whose elements have the containers of `element`."""
    types = _structures.leaf_types(element)
    specs = [_structures.tensor_spec(leaf) for leaf in types]
    order = _core.graph.component_order(element._native)
    if _has_only_tensors(element):
        structure = _structures.pack(element, iter(specs), _structures.as_element)
        if leaf_order(structure, element) == order:
            return tf.data.experimental.from_variant(variant, structure)

    def from_components(*components: Any) -> Any:
        by_leaf = dict(zip(order, components, strict=True))
        flat = (from_tensor(by_leaf[index], leaf) for index, leaf in enumerate(types))
        return _structures.pack(element, flat, _structures.as_element)

    components = tuple(specs[leaf] for leaf in order)
    return _map(tf.data.experimental.from_variant(variant, components), from_components)


def from_tensor(tensor: Any, leaf: Type) -> Any:
    """The value of a leaf, given the tensor that carries it."""
    return from_variant(tensor, leaf.element) if isinstance(leaf, SequenceType) else tensor
