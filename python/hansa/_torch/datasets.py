"""PyTorch's datasets as sequences of batches."""

from __future__ import annotations

import collections
import functools
import itertools
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hansa import _containers, _core, _numpy
from hansa._types import StructType, TensorType, Type

WEIGHT_KEYS = ("w", "weights", "sample_weight")
_LABELS = {"y", "label", "labels", "target", "targets", "start_positions", "end_positions"}


def is_label(key: str) -> bool:
    """Whether that entry of a flat dict is among the labels."""
    return key in _LABELS or key.endswith(("_label", "_labels"))


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether `value` is of one of PyTorch's classes, without importing it."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def is_module(value: object) -> bool:
    return is_instance(value, "torch.nn", "Module")


def is_dataset(value: object) -> bool:
    return is_instance(value, "torch.utils.data", "Dataset")


def regrouped(value: Mapping[str, Any], batch: _core.Type) -> Mapping[str, Any]:
    """A flat dict in the fields of a batch, if it has just their tensors' names. Else `value`."""
    inside = {
        name: [key for key, _ in part.fields] if part.kind == _core.TypeKind.STRUCT else []
        for name, part in batch.fields
    }
    keys = [key for name, own in inside.items() for key in own or [name]]
    is_flat = not any(isinstance(value.get(name), Mapping) for name in inside)
    if not is_flat or len(keys) != len(value) or set(keys) != set(value):
        return value
    return {
        name: {key: value[key] for key in own} if own else value[name]
        for name, own in inside.items()
    }


@functools.cache
def batch_class(shapes: tuple[tuple[int, ...], ...]) -> type:
    """The container of a batch, by which its type takes flat dicts and has the example's shapes."""
    members = {"batch_size": shapes[0][0], "shapes": shapes, "regrouped": staticmethod(regrouped)}
    return type("Batch", (collections.OrderedDict,), members)


def _is_batch(item: Any, spec: Type) -> bool:
    """Whether its first tensor has the batch's axis already."""
    if isinstance(item, Mapping) and isinstance(spec, StructType):
        item = regrouped(item, spec._native)
    while isinstance(spec, StructType) and (elements := _containers.elements_of(item)):
        item, spec = _containers.in_order(elements, spec._names)[0][1], spec[0]
    return isinstance(spec, TensorType) and np.ndim(item) == len(spec.shape or ())


class Batches:
    """A dataset's examples in their order, in batches of which the last may be smaller."""

    def __init__(self, dataset: Any, spec: Type) -> None:
        self._dataset = dataset
        self._spec = spec

    def _items(self) -> Iterator[Any]:
        if is_instance(self._dataset, "torch.utils.data", "IterableDataset"):
            return (item for item in self._dataset)
        return (self._dataset[index] for index in range(len(self._dataset)))

    def __iter__(self) -> Iterator[Any]:
        from torch.utils import data

        items = self._items()
        first = list(itertools.islice(items, 1))
        items = itertools.chain(first, items)
        if not first or _is_batch(first[0], self._spec):
            yield from items
            return
        size = getattr(getattr(self._spec, "python_container", None), "batch_size", None)
        if size is None:
            raise TypeError(
                "only a model of from_torch_module has a batch size for a Dataset of examples; "
                "give a DataLoader"
            )
        if type(self._dataset) is data.TensorDataset:
            arrays = [_numpy.as_array(tensor) for tensor in self._dataset.tensors]
            for start in range(0, len(self._dataset), size):
                yield tuple(array[start : start + size] for array in arrays)
            return
        while examples := list(itertools.islice(items, size)):
            yield data.default_collate(examples)


def read(value: object, element: Type) -> Batches | None:
    """This front end's `_foreign.DatasetReader`."""
    return Batches(value, element) if is_dataset(value) else None
