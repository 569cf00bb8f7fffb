"""NumPy's dtypes and layouts, as the extension module needs them."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

ndarray = np.ndarray
STRING = np.dtype(np.str_)

_STRING_CODE = 7
_BFLOAT16_CODE = 14
# The numbers are those of `hansa::DType`.
_DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(name)
    for code, name in {
        1: "float32",
        2: "float64",
        3: "int32",
        4: "uint8",
        5: "int16",
        6: "int8",
        7: "str",
        8: "complex64",
        9: "int64",
        10: "bool",
        17: "uint16",
        18: "complex128",
        19: "float16",
        22: "uint32",
        23: "uint64",
    }.items()
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def dtype_of(code: int) -> np.dtype[Any]:
    if code == _BFLOAT16_CODE:
        bfloat16: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
        return bfloat16
    if code not in _DTYPES:
        raise TypeError("a resource or a variant has no NumPy dtype")
    return _DTYPES[code]


def code_of(dtype: np.dtype[Any]) -> int:
    """Arrays of objects count as strings, since that is how strings of any length are held."""
    code = _CODES.get(dtype)
    if code is not None:
        return code
    dtype = np.dtype(dtype)
    if dtype.kind in "OSTU":
        return _STRING_CODE
    if dtype.name == "bfloat16":
        return _BFLOAT16_CODE
    code = _CODES.get(dtype.newbyteorder("="))
    if code is None:
        raise TypeError(f"a tensor holds numbers, booleans or strings, not {dtype}")
    return code


def canonical(dtype: Any) -> np.dtype[Any]:
    """The dtype that a tensor type has for arrays of this one."""
    return dtype_of(code_of(dtype))


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy's letter for a canonical dtype, with "f" for bfloat16 too."""
    return "f" if dtype.kind == "V" else dtype.kind


def as_array(value: Any) -> NDArray[Any]:
    """One of PyTorch's tensors of bfloat16, which NumPy refuses, becomes float32."""
    try:
        return np.asarray(value)
    except TypeError:
        if str(getattr(value, "dtype", None)) != "torch.bfloat16":
            raise
        return np.asarray(value.float())


def dense(value: Any) -> NDArray[Any]:
    """`value` itself if it is an aligned row-major array in this machine's byte order."""
    array = as_array(value)
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def encoded(array: NDArray[Any]) -> list[bytes]:
    """The elements of an array of strings."""
    items = np.asarray(array).ravel().tolist()
    for item in items:
        if not isinstance(item, (bytes, str)):
            raise TypeError(f"an array of objects may hold only strings, got {type(item).__name__}")
    return [item.encode() if isinstance(item, str) else item for item in items]


def of_strings(items: list[bytes], shape: list[int]) -> NDArray[np.object_]:
    array = np.empty(len(items), object)
    array[:] = items
    return array.reshape(shape)
