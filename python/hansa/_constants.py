"""From Python's numbers, strings and lists to arrays, and from values to their types."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa import _containers, _core, _foreign, _native_types, _numpy, _types
from hansa._errors import LimitError
from hansa._placements import PlacementLiteral
from hansa._types import TensorType, Type

_MAX_RANK = 32
_MAX_ELEMENTS = 2**31
# The kinds of dtype that Python's own values of each kind may be given.
_FITS = {"b": "b", "i": "iufc", "u": "iufc", "f": "fc", "c": "c"}


def check_lists(value: object) -> object:
    """Gives the first element of nested lists, unless NumPy would take for ever to read them."""
    elements = 1
    for _ in range(_MAX_RANK + 1):
        if not isinstance(value, (list, tuple)) or not value:
            return value
        elements *= len(value)
        if elements > _MAX_ELEMENTS:
            break
        value = value[0]
    raise LimitError("lists are too large or too deep for a tensor, or hold themselves")


def cast(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Rounds floating-point numbers, but refuses to wrap integers around."""
    converted = array.astype(dtype)
    if dtype.kind in "iu" and not (converted == array).all():
        raise TypeError(f"{dtype} cannot hold {array if array.ndim == 0 else 'these numbers'}")
    return converted


def _from_python(value: object, dtype: np.dtype[Any] | None, wide: bool = False) -> NDArray[Any]:
    # NumPy's own strings lose their trailing zeros, and would swallow numbers.
    array = np.array(value, object if isinstance(check_lists(value), (str, bytes)) else None)
    kind = array.dtype.kind
    if kind in "OSU":
        return np.array(value, object)
    if wide:
        return array
    if dtype is None:
        if kind == "i" and (array.size == 0 or -(2**31) <= array.min() <= array.max() < 2**31):
            dtype = np.dtype(np.int32)
        else:
            dtype = np.dtype(np.float32) if kind == "f" else array.dtype
    elif array.size > 0 and _numpy.kind_of(dtype) not in _FITS.get(kind, ""):
        return _from_python(value, None)
    return cast(array, dtype)


def to_array(value: object, dtype: np.dtype[Any] | None = None, wide: bool = False) -> NDArray[Any]:
    """`value` as an array, of `dtype` if that loses nothing, and else of its own.

    Python's numbers have no width: they default to 32 bits or, if `wide`, to 64.
    """
    if isinstance(value, (np.ndarray, np.generic)) or hasattr(value, "__array__"):
        array = _numpy.as_array(value)
        if dtype is None or array.dtype == dtype:
            return array
        kinds = array.dtype.kind + dtype.kind
        widens = kinds in {"ii", "uu", "ui", "ff", "cc"} and np.can_cast(array.dtype, dtype)
        return array.astype(dtype) if widens else array
    if not isinstance(value, (int, float, complex, str, bytes, list, tuple, range)):
        raise TypeError(f"a tensor cannot be made of {type(value).__name__}")
    return _from_python(value, dtype, wide)


def type_of_array(array: NDArray[Any]) -> TensorType:
    if array.dtype.kind == "O":
        _numpy.encoded(array)
    return TensorType(_numpy.canonical(array.dtype), array.shape)


def infer_type(value: object, depth: int = 0) -> Type:
    """The type of a constant, a traced value or nested containers of these."""
    if isinstance(value, _types.TypedObject):
        return value.type_signature
    if isinstance(value, _core.Value):
        return _native_types.from_native(value.type)
    if isinstance(value, PlacementLiteral):
        return _types.PlacementType()
    elements = _containers.elements_of(value)
    if elements is not None:
        fields = [(name, infer_type(x, _containers.deeper(depth))) for name, x in elements]
        return _types.struct_type(fields, _containers.container_of(value))
    adapter = _foreign.adapter_for(value)
    return type_of_array(to_array(value)) if adapter is None else adapter.infer_type(value)


def with_expected(
    elements: _containers.Elements, expected: Type | None
) -> list[tuple[str | None, Any, Type | None]]:
    """Each element with its field of `expected`, and in that order, if that is such a struct."""
    if not isinstance(expected, _types.StructType) or len(expected) != len(elements):
        return [(name, element, None) for name, element in elements]
    ordered = _containers.in_order(elements, expected._names)
    return [
        (name, element, field) for (name, element), field in zip(ordered, expected, strict=True)
    ]
