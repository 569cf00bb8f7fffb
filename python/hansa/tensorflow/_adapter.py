"""TensorFlow's objects for the rest of the package: the `Adapter` of `hansa._foreign`."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa import _constants, _types
from hansa._types import SequenceType, Type
from hansa.tensorflow import _datasets, _structures, _tracing
from hansa.tensorflow._module import tf

to_type = _structures.type_of_spec
from_sequence = _datasets.from_sequence
pack_graph_def = _tracing.pack_graph_def


def infer_type(value: Any) -> Type:
    if isinstance(value, tf.data.Dataset):
        return SequenceType(value.element_spec)
    elements = _structures.elements_of(value)
    if elements is not None:
        fields = ((name, _constants.infer_type(part)) for name, part in elements)
        return _types.struct_type(fields, type(value))
    if not tf.is_tensor(value):
        raise TypeError(f"a {type(value).__name__} has no type in the federated language")
    return _structures.tensor_type(tf.as_dtype(value.dtype), value.shape)


def to_array(value: Any) -> Any:
    """The contents of an eager tensor or of a variable. A tensor's memory is shared."""
    tensor = tf.convert_to_tensor(value)
    if tf.is_symbolic_tensor(tensor):
        raise TypeError(
            "a tensor of a graph has no contents; inside a tf.function, a computation can be called"
            " only while a tensorflow.computation is traced"
        )
    _structures.tensor_type(tensor.dtype)
    if tensor.dtype == tf.string:
        return np.array(tensor.numpy(), object)
    return np.asarray(tensor)


def to_plain(value: Any, type_spec: Type) -> object:
    if isinstance(value, tf.data.Dataset):
        if not isinstance(type_spec, SequenceType):
            raise _structures.mismatch(type_spec, infer_type(value), "")
        return _datasets.to_sequence(value, type_spec)
    if _structures.is_composite(type(value)):
        return collections.OrderedDict(_structures.elements_of(value) or ())
    return to_array(value) if tf.is_tensor(value) else value


def compose(container: type, values: Sequence[Any]) -> object | None:
    return _structures.compose(container, values) if _structures.is_composite(container) else None
