"""The `data` and `test` of `hansa.train`, as the native library takes them."""

from __future__ import annotations

import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import _containers, _core, _types
from hansa._torch import datasets
from hansa.data import _sequences, _tables
from hansa.data._federation import Federation
from hansa.data._texts import Texts

# An array, or a struct: a list of names, which may be empty, and parts.
Part = Any

_FORMS = (
    "(x, y), (x, y, weights), a dictionary with those keys or the model's, or a list or a PyTorch "
    "Dataset of examples"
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


def _part(value: Any, path: str, packs: bool, depth: int = 0) -> Part:
    """If it `packs`, a list of sequences that differ in length is one array."""
    if packs and _sequences.are_ragged(value):
        return _sequences.packed(value)
    if (fields := _fields_of(value)) is not None:
        inner = _containers.deeper(depth)
        return [
            (name, _part(part, _inside(path, name, at), packs, inner))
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


def _flat_parts(value: Mapping[Any, Any]) -> list[Any] | None:
    """The same of a flat dict, by the keys that labels and weights usually have."""
    labels = {key: part for key, part in value.items() if datasets.is_label(str(key))}
    weights = [value[key] for key in datasets.WEIGHT_KEYS if key in value]
    features = {k: v for k, v in value.items() if k not in labels and k not in datasets.WEIGHT_KEYS}
    return [features, labels, *weights] if features and labels and len(weights) < 2 else None


def _leaf_counts(batch: _core.Type | None) -> tuple[int, int]:
    if batch is None or batch.kind != _core.TypeKind.STRUCT or len(batch.fields) not in (2, 3):
        return 1, 1
    x, y = (batch.fields[place][1] for place in _core.learning.features_and_labels(batch))
    return len(_sequences.leaves_of(x)), len(_sequences.leaves_of(y))


def _example(value: Any, batch: _core.Type | None, packs: bool = False) -> Part:
    """`<x,y>` or `<x,y,w>`, of one example or of many."""
    if isinstance(value, Mapping) and (named := _named_parts(value, batch) or _flat_parts(value)):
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
    return [(name, _part(part, name, packs)) for name, part in zip("xyw", parts, strict=False)]


def _outline(part: Part) -> object:
    return [(name, _outline(p)) for name, p in part] if isinstance(part, list) else None


def _stacked(items: list[Part], path: str, packs: bool) -> Part:
    if isinstance(items[0], list):
        return [
            (name, _stacked([item[at][1] for item in items], _inside(path, name, at), packs))
            for at, (name, _) in enumerate(items[0])
        ]
    if packs and _sequences.are_ragged(items):
        return _sequences.packed(items)
    for index, item in enumerate(items):
        if item.shape != items[0].shape:
            raise ValueError(
                f"{path} has the shape {list(item.shape)} in example {index}, but"
                f" {list(items[0].shape)} in example 0; pad them to one shape"
            )
    return np.stack(items)


def _without_text(item: Any, batch: _core.Type | None) -> Any:
    """A tokenized example often still has the text that it was made from."""
    if not isinstance(item, Mapping) or "input_ids" not in item:
        return item
    is_kept = batch is not None and _named_parts(item, batch)
    unused = [k for k, v in item.items() if isinstance(v, str) and not datasets.is_label(str(k))]
    return item if is_kept else {key: part for key, part in item.items() if key not in unused}


def _is_listed(value: Any, batch: _core.Type | None) -> bool:
    """Whether it is a list of single examples, each a dict."""
    if not isinstance(value, list) or not all(isinstance(item, Mapping) for item in value):
        return False
    return not value or bool(_named_parts(value[0], batch) or _flat_parts(value[0]))


def _read_dataset(dataset: Any, batch: _core.Type | None, packs: bool) -> Part:
    """Each item is read once, so a random transform is drawn once."""
    if type(dataset).__name__ == "TensorDataset" and type(dataset).__module__.startswith("torch."):
        return _example(dataset.tensors, batch)
    is_stream = datasets.is_instance(dataset, "torch.utils.data", "IterableDataset")
    is_stream = is_stream or _tables.is_hugging_face(dataset)
    source = dataset if is_stream else (dataset[index] for index in range(len(dataset)))
    items = [_example(_without_text(item, batch), batch) for item in source]
    if not items:
        return [("x", np.zeros(0)), ("y", np.zeros(0))]
    first = _outline(items[0])
    for index, item in enumerate(items):
        if _outline(item) != first:
            raise ValueError(f"example {index} has other fields than example 0")
    return _stacked(items, "", packs)


def _examples(value: Any, batch: _core.Type | None, place: str, at_site: bool = False) -> Part:
    packs = at_site or _sequences.takes_any_length(batch)
    try:
        if datasets.is_instance(value, "torch.utils.data", "DataLoader"):
            raise TypeError("a run makes its own batches; give the DataLoader's `dataset`")
        if datasets.is_dataset(value) or _tables.is_hugging_face(value) or _is_listed(value, batch):
            return _read_dataset(value, batch, packs)
        return _example(value, batch, packs)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{place}: {error}") from error


def _has_one_sequence(value: Any) -> bool:
    """Whether a dict is one example of tokens, and not a client's."""
    first = value.get("input_ids", next(iter(value.values())))
    return not _sequences.are_ragged(first) and _fields_of(first) is None and np.ndim(first) == 1


def _clients_of(value: Any, batch: _core.Type | None) -> list[tuple[Any, Any]] | None:
    """`None` if these are examples that belong to no client."""
    if isinstance(value, Mapping):
        return None if _named_parts(value, batch) else list(value.items())
    is_listed = _sequences.takes_any_length(batch) and _is_listed(value, batch) and value
    if is_listed and _has_one_sequence(value[0]):
        return None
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
        data: A `Federation`, `Texts`, a mapping from ids to clients' examples, or a list of those.
        test: `None`, examples, or such a mapping. It replaces a federation's own test data.
        batch_type: The model's. With `None`, the examples are encoded as an npz file's would be.
    """
    batch = None if batch_type is None else batch_type._native
    if isinstance(data, Texts):
        data, test = data.train, data.test if test is None else test
    if isinstance(test, (Federation, Texts)):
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


def save_for_site(data: Any, file: pathlib.Path) -> None:
    """`data` is one client's examples, or `Texts`, whose training examples are all the site's."""
    if isinstance(data, Texts):
        if data.has_found_classes:
            raise ValueError(
                "data: all sites must number the classes alike; list them in read_jsonl's classes="
            )
        data = [example for own in data.train.values() for example in own]
    examples = _core.data.Examples("data", [], [_examples(data, None, "data", True)], None)
    _core.data.save_for_site(examples, file)
