"""Between types and TensorFlow's specs, and between nested values and their leaves."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hansa import _containers, _types
from hansa._struct import Struct
from hansa._types import SequenceType, StructType, TensorType, Type
from hansa.tensorflow._module import tf

Build = Callable[[StructType, Sequence[Any]], Any]
"""Makes the container for a struct's values."""


def tensor_type(dtype: Any, shape: Any = ()) -> TensorType:
    dtype = dtype.base_dtype
    if dtype == tf.string:
        return TensorType(np.str_, shape)
    if dtype.is_quantized or dtype in (tf.variant, tf.resource):
        raise TypeError(f"a tensor holds numbers, booleans or strings, not {dtype.name}")
    return TensorType(dtype.as_numpy_dtype, shape)


def tensor_spec(leaf: Type) -> Any:
    """The spec of the tensor that carries a leaf: a sequence is a scalar variant."""
    if not isinstance(leaf, TensorType):
        return tf.TensorSpec((), tf.variant)
    return tf.TensorSpec(leaf.shape, tf.string if leaf.dtype.kind == "U" else leaf.dtype)


def _sparse_type(spec: Any) -> StructType:
    rank = spec.shape.rank
    fields = {
        "indices": TensorType(np.int64, (None, rank)),
        "values": tensor_type(spec.dtype, (None,)),
        "dense_shape": TensorType(np.int64, (rank,)),
    }
    return _types.struct_type(fields.items(), tf.SparseTensor)


def _ragged_type(spec: Any) -> StructType:
    inner = None if spec.shape.rank is None else (None, *spec.shape[spec.ragged_rank + 1 :])
    splits = [(None, tensor_type(spec.row_splits_dtype, (None,)))] * spec.ragged_rank
    fields = {
        "flat_values": tensor_type(spec.dtype, inner),
        "nested_row_splits": _types.struct_type(splits, tuple),
    }
    return _types.struct_type(fields.items(), tf.RaggedTensor)


def type_of_spec(spec: Any) -> Type:
    if isinstance(spec, tf.DType):
        return tensor_type(spec)
    if isinstance(spec, tf.TensorSpec):
        return tensor_type(spec.dtype, spec.shape)
    if isinstance(spec, tf.data.DatasetSpec):
        return SequenceType(spec.element_spec)
    if isinstance(spec, tf.SparseTensorSpec):
        return _sparse_type(spec)
    if isinstance(spec, tf.RaggedTensorSpec):
        return _ragged_type(spec)
    raise TypeError(
        "expected a tf.DType, or the spec of a tensor, a dataset or a sparse or ragged tensor;"
        f" got a {type(spec).__name__}"
    )


def is_composite(container: type | None) -> bool:
    """Whether it is the class of sparse or of ragged tensors, which are structs to Hansa."""
    return container in (tf.SparseTensor, tf.RaggedTensor)


def compose(container: Any, values: Sequence[Any]) -> Any:
    if container is tf.SparseTensor:
        return tf.SparseTensor(*values)
    return tf.RaggedTensor.from_nested_row_splits(values[0], list(values[1]), validate=False)


def elements_of(value: Any) -> _containers.Elements | None:
    """As `_containers.elements_of`, for sparse and ragged tensors too."""
    if isinstance(value, tf.SparseTensor):
        return [(name, getattr(value, name)) for name in ("indices", "values", "dense_shape")]
    if isinstance(value, tf.RaggedTensor):
        return [(name, getattr(value, name)) for name in ("flat_values", "nested_row_splits")]
    return _containers.elements_of(value)


def mismatch(spec: Type, got: object, path: str) -> TypeError:
    return TypeError(f"{f'at {path}: ' if path else ''}expected {spec}, got {got}")


def leaves(value: Any, spec: Type, path: str = "") -> Iterator[tuple[Any, Type, str]]:
    """Each part of `value` that stands for a tensor or a sequence, with its type and its path."""
    if not isinstance(spec, StructType):
        yield value, spec, path
        return
    elements = elements_of(value)
    if elements is None:
        raise mismatch(spec, value if isinstance(value, Type) else type(value).__name__, path)
    elements = _containers.in_order(elements, spec._names)
    names = [name for name, _ in elements]
    if len(names) != len(spec) or any(
        name and wanted and name != wanted for name, wanted in zip(names, spec._names, strict=True)
    ):
        fields = ", ".join(name or f"[{index}]" for index, name in enumerate(names))
        raise mismatch(spec, value if isinstance(value, Type) else f"the fields ({fields})", path)
    for index, (_, element) in enumerate(elements):
        step = _containers.path_step(spec._names[index], index)
        yield from leaves(element, spec[index], path + step)


def leaf_types(spec: Type) -> list[Type]:
    return [leaf for _, leaf, _ in leaves(spec, spec)]


def pack(spec: Type, flat: Iterator[Any], build: Build) -> Any:
    """Takes the leaves of a value of type `spec` from `flat`."""
    if isinstance(spec, StructType):
        return build(spec, [pack(field, flat, build) for field in spec])
    return next(flat)


def as_struct(spec: StructType, values: Sequence[Any]) -> Any:
    return Struct(zip(spec._names, values, strict=True))


def as_container(spec: StructType, values: Sequence[Any]) -> Any:
    return _containers.build(spec.python_container, spec._names, values)


def as_declared(spec: StructType, values: Sequence[Any]) -> Any:
    """The container that the type remembers, or else a `Struct`."""
    return (as_struct if spec.python_container is None else as_container)(spec, values)


def as_element(spec: StructType, values: Sequence[Any]) -> Any:
    """The container that the type remembers, if tf.data can look inside one."""
    container = spec.python_container
    if container is not None and (
        issubclass(container, (tuple, Mapping))
        or hasattr(container, "__attrs_attrs__")
        or is_composite(container)
    ):
        return as_container(spec, values)
    if not spec._names or None in spec._names:
        return tuple(values)
    return collections.OrderedDict(zip(spec._names, values, strict=True))


def type_to_tf_tensor_specs(type_spec: Type) -> Any:
    """A `tf.TensorSpec` for each tensor type, in the containers of the structs around them."""
    spec = _types.to_type(type_spec)
    if not spec._native.is_tensors:
        raise ValueError(f"expected only tensors and structs, got {spec}")
    return pack(spec, map(tensor_spec, leaf_types(spec)), as_container)
