"""From a client's `tf.data.Dataset` to tensors, eagerly or inside a TensorFlow computation.

All but `to_stacked_tensor` take batches of strings, and first cut each to `string_max_bytes`.
"""

from __future__ import annotations

from typing import Any

from hansa.tensorflow._module import tf

__all__ = [
    "get_all_elements",
    "get_capped_elements",
    "get_capped_elements_with_counts",
    "get_top_elements",
    "get_top_elements_with_counts",
    "get_top_multi_elements",
    "get_unique_elements",
    "get_unique_elements_with_counts",
    "to_stacked_tensor",
]

_CHUNK = 4096


def _check_positive(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 1:
            raise ValueError(f"{name} must be at least 1, got {number}")


def _tally(strings: Any) -> tuple[Any, Any]:
    distinct, _, counts = tf.unique_with_counts(strings, out_idx=tf.int64)
    return distinct, counts


def to_stacked_tensor(ds: Any) -> Any:
    """The dataset's elements, whose shapes must be static, stacked along a new first axis."""
    if not isinstance(ds, tf.data.Dataset):
        raise TypeError(f"expected a tf.data.Dataset, got {type(ds).__name__}")
    specs = ds.element_spec
    if not all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(specs)):
        raise ValueError(f"only elements of one static shape can be stacked, got {specs}")

    def append(rows: Any, chunk: Any) -> Any:
        return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), rows, chunk)

    no_rows = tf.nest.map_structure(lambda spec: tf.zeros([0, *spec.shape], spec.dtype), specs)
    return ds.batch(_CHUNK).reduce(no_rows, append)


def get_all_elements(dataset: Any, string_max_bytes: int | None = None) -> Any:
    """Every string, in order, as a vector."""
    spec = dataset.element_spec
    if not isinstance(spec, tf.TensorSpec) or spec.shape.rank != 1:
        raise ValueError(f"expected a dataset of vectors, got {spec}; batch it first")
    if spec.dtype != tf.string:
        raise TypeError(f"expected a dataset of strings, got {spec.dtype.name}")
    _check_positive(string_max_bytes=string_max_bytes)
    strings = to_stacked_tensor(dataset.unbatch())
    return strings if string_max_bytes is None else tf.strings.substr(strings, 0, string_max_bytes)


def get_capped_elements(
    dataset: Any,
    max_user_contribution: int,
    batch_size: int = 1,
    string_max_bytes: int | None = None,
) -> Any:
    """The strings of as many whole batches of `batch_size` as fit in `max_user_contribution`."""
    _check_positive(max_user_contribution=max_user_contribution, batch_size=batch_size)
    return get_all_elements(dataset.take(max_user_contribution // batch_size), string_max_bytes)


def get_capped_elements_with_counts(
    dataset: Any,
    max_user_contribution: int,
    batch_size: int = 1,
    string_max_bytes: int | None = None,
) -> tuple[Any, Any]:
    """The different strings of `get_capped_elements`, and their int64 counts."""
    return _tally(get_capped_elements(dataset, max_user_contribution, batch_size, string_max_bytes))


def get_unique_elements_with_counts(
    dataset: Any, string_max_bytes: int | None = None
) -> tuple[Any, Any]:
    """The different strings in order of first appearance, and their int64 counts."""
    return _tally(get_all_elements(dataset, string_max_bytes))


def get_unique_elements(dataset: Any, string_max_bytes: int | None = None) -> Any:
    """The different strings in order of first appearance."""
    return get_unique_elements_with_counts(dataset, string_max_bytes)[0]


def get_top_elements_with_counts(
    dataset: Any, max_user_contribution: int, string_max_bytes: int | None = None
) -> tuple[Any, Any]:
    """The `max_user_contribution` commonest strings, commonest first, and their int64 counts."""
    _check_positive(max_user_contribution=max_user_contribution)
    strings, counts = get_unique_elements_with_counts(dataset, string_max_bytes)
    top = tf.math.top_k(counts, tf.minimum(max_user_contribution, tf.size(counts)))
    return tf.gather(strings, top.indices), top.values


def get_top_elements(
    dataset: Any, max_user_contribution: int, string_max_bytes: int | None = None
) -> Any:
    """The `max_user_contribution` commonest strings, once each."""
    return get_top_elements_with_counts(dataset, max_user_contribution, string_max_bytes)[0]


def get_top_multi_elements(
    dataset: Any, max_user_contribution: int, string_max_bytes: int | None = None
) -> Any:
    """The `max_user_contribution` commonest strings, each as often as it occurs."""
    top = get_top_elements_with_counts(dataset, max_user_contribution, string_max_bytes)
    return tf.repeat(*top)
