"""The `data` and `test` of `hansa.train`, as the native library takes them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import _containers, _core, _types
from hansa._torch import datasets
from hansa.data import _tables
from hansa.data._federation import Federation

# An array, or a struct: a list of names, which may be empty, and parts.
Part = Any

_FORMS = (
    "(x, y), (x, y, weights), a dictionary with those keys or the model's, or a PyTorch Dataset"
)


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "__array__")


def _fields_of(value: Any) -> list[tuple[str, Any]] | None:
    """A list of numbers is an array, and a list of arrays is several, as in Keras."""
    if isinstance(value, Mapping):
        return [(str(name), part) for name, part in value.items()]
    if isinstance(value, tuple):
        return list(zip(getattr(value, "_fields", [""] * len(value)), value, strict=True))
    if isinstance(value, list) and value and all(_is_array(v) and len(v.shape) for v in value):
        return [("", part) for part in value]
    return None


def _inside(path: str, name: str, index: int) -> str:
    return path + _containers.path_step(name or None, index) if path else name


def _part(value: Any, path: str, depth: int = 0) -> Part:
    if (fields := _fields_of(value)) is not None:
        inner = _containers.deeper(depth)
        return [
            (name, _part(part, _inside(path, name, at), inner))
            for at, (name, part) in enumerate(fields)
        ]
    if datasets.is_instance(value, "torch", "Tensor"):
        value = value.detach().cpu()
        # NumPy has no bfloat16.
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    try:
        return _tables.to_array(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{path}: {error}") from None


def _named_parts(value: Mapping[Any, Any], batch: _core.Type | None) -> list[Any] | None:
    """The features, the labels and any weights, if it has the usual keys or the model's."""
    weights = [name for name in datasets.WEIGHT_KEYS if name in value]
    if len(weights) < 2 and set(value) == {"x", "y", *weights}:
        return [value[name] for name in ("x", "y", *weights)]
    if batch is None or batch.kind != _core.TypeKind.STRUCT or len(batch.fields) not in (2, 3):
        return None
    names, fields = [name for name, _ in batch.fields], datasets.regrouped(value, batch)
    if set(fields) != set(names):
        return None
    places = dict.fromkeys([*_core.learning.features_and_labels(batch), *range(len(names))])
    return [fields[names[place]] for place in places]


def _leaf_counts(batch: _core.Type | None) -> tuple[int, int]:
    def count(spec: _core.Type) -> int:
        is_struct = spec.kind == _core.TypeKind.STRUCT
        return sum(count(field) for _, field in spec.fields) if is_struct else 1

    if batch is None or batch.kind != _core.TypeKind.STRUCT or len(batch.fields) not in (2, 3):
        return 1, 1
    x, y = (batch.fields[place][1] for place in _core.learning.features_and_labels(batch))
    return count(x), count(y)


def _example(value: Any, batch: _core.Type | None) -> Part:
    """`<x,y>` or `<x,y,w>`, of one example or of many."""
    if isinstance(value, Mapping) and (named := _named_parts(value, batch)):
        parts = named
    elif isinstance(value, (tuple, list)):
        parts = list(value)
        inputs, labels = _leaf_counts(batch)
        # A TensorDataset can only be flat.
        if len(parts) == inputs + labels > 2 and all(_is_array(part) for part in parts):
            parts = [tuple(parts[:inputs]), tuple(parts[inputs:])]
    else:
        got = f"the keys {list(value)}" if isinstance(value, Mapping) else type(value).__name__
        raise TypeError(f"expected {_FORMS}, got {got}")
    if len(parts) not in (2, 3):
        raise TypeError(f"expected {_FORMS}, got {len(parts)} parts; put several inputs in a tuple")
    return [(name, _part(part, name)) for name, part in zip("xyw", parts, strict=False)]


def _outline(part: Part) -> object:
    return [(name, _outline(p)) for name, p in part] if isinstance(part, list) else None


def _stacked(items: list[Part], path: str) -> Part:
    if isinstance(items[0], list):
        return [
            (name, _stacked([item[at][1] for item in items], _inside(path, name, at)))
            for at, (name, _) in enumerate(items[0])
        ]
    for index, item in enumerate(items):
        if item.shape != items[0].shape:
            raise ValueError(
                f"{path} has the shape {list(item.shape)} in example {index}, but"
                f" {list(items[0].shape)} in example 0; pad them to one shape"
            )
    return np.stack(items)


def _read_dataset(dataset: Any, batch: _core.Type | None) -> Part:
    """Each item is read once, so a random transform is drawn once."""
    if type(dataset).__name__ == "TensorDataset" and type(dataset).__module__.startswith("torch."):
        return _example(dataset.tensors, batch)
    is_stream = datasets.is_instance(dataset, "torch.utils.data", "IterableDataset")
    source = dataset if is_stream else (dataset[index] for index in range(len(dataset)))
    items = [_example(item, batch) for item in source]
    if not items:
        return [("x", np.zeros(0)), ("y", np.zeros(0))]
    first = _outline(items[0])
    for index, item in enumerate(items):
        if _outline(item) != first:
            raise ValueError(f"example {index} has other fields than example 0")
    return _stacked(items, "")


def _examples(value: Any, batch: _core.Type | None, place: str) -> Part:
    try:
        if datasets.is_instance(value, "torch.utils.data", "DataLoader"):
            raise TypeError("a run makes its own batches; give the DataLoader's `dataset`")
        return _read_dataset(value, batch) if datasets.is_dataset(value) else _example(value, batch)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{place}: {error}") from error


def _clients_of(value: Any, batch: _core.Type | None) -> list[tuple[Any, Any]] | None:
    """`None` if these are examples that belong to no client."""
    if isinstance(value, Mapping):
        return None if _named_parts(value, batch) else list(value.items())
    if isinstance(value, list) and not any(_is_array(item) for item in value):
        return list(enumerate(value))
    return None


def _pooled(value: Any, batch: _core.Type | None, origin: str) -> _core.data.Examples:
    clients = _clients_of(value, batch)
    if clients is None:
        return _core.data.Examples(origin, [], [_examples(value, batch, origin)], batch)
    for client, _ in clients:
        if not isinstance(client, (str, int, np.integer)):
            raise TypeError(
                f"{origin}: a client's id is a string or a whole number, got {client!r}"
            )
    ids = [str(client) for client, _ in clients]
    parts = [
        _examples(own, batch, f'{origin}: client "{client}"')
        for client, (_, own) in zip(ids, clients, strict=True)
    ]
    return _core.data.Examples(origin, ids, parts, batch)


def data_settings(data: Any, test: Any, batch_type: _types.Type | None) -> _core.data.DataSettings:
    """Takes a copy of the examples, and checks them against the model.

    Args:
        data: A `Federation`, or a mapping from ids to clients' examples, or a list of those.
        test: `None`, examples, or such a mapping. It replaces a federation's own test data.
        batch_type: The model's. With `None`, the examples are encoded as an npz file's would be.
    """
    batch = None if batch_type is None else batch_type._native
    if isinstance(test, Federation):
        raise TypeError("test: expected examples, or a mapping of clients, such as its `test`")
    if isinstance(data, Federation):
        tests = None if test is None else _pooled(test, batch, "test")
        return _core.data.loaded_settings(data._native, tests, batch)
    if _clients_of(data, batch) is None:
        raise TypeError(
            "data: expected a Federation, or a mapping from each client's id to its examples, got"
            f" {type(data).__name__}; hansa.data.from_table deals examples to clients"
        )
    train = _pooled(data, batch, "data")
    return _core.data.given_settings(
        train, None if test is None else _pooled(test, batch, "test"), batch
    )
