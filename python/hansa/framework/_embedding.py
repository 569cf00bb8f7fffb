"""A local computation as a plain function, with no runtime around it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from hansa import _arguments, _computation, _core, _errors, _execution, _types, _values
from hansa._blocks import serialized
from hansa._struct import Struct
from hansa._types import StructType, TensorType, Type


class DeviceArray(np.ndarray[Any, Any]):
    """An array that also answers as one of TensorFlow's eager tensors does."""

    _device = ""

    def __array_finalize__(self, source: Any) -> None:
        self._device = getattr(source, "_device", "")

    @property
    def device(self) -> Any:
        """The full name, such as "/job:localhost/replica:0/task:0/device:CPU:0"."""
        return self._device

    def numpy(self) -> Any:
        """A plain array, or a scalar if there are no dimensions."""
        return self.view(np.ndarray)[()]


def on_device(array: Any, device: str) -> DeviceArray:
    placed = np.asarray(array, object if isinstance(array, bytes) else None).view(DeviceArray)
    placed._device = device
    return placed


def _result(unpacked: Any, spec: Type, device: str) -> Any:
    if isinstance(spec, StructType):
        parts = (_result(part, field, device) for part, field in zip(unpacked, spec, strict=True))
        return Struct(zip(spec._names, parts, strict=True))
    if isinstance(spec, TensorType):
        return on_device(unpacked, device)
    return _values.from_unpacked(unpacked, spec)


def embed_tensorflow_computation(
    comp: object,
    type_spec: object = None,
    device: Any = None,
    *,
    xla_plugin: str | os.PathLike[str] | None = None,
) -> Callable[..., Any]:
    """Loads a serialized local computation, and gives a function that runs it.

    A result's tensors are arrays that also have `.numpy()` and `.device`, and its structs are
    `Struct`s. Variables start afresh on each call.

    Args:
        comp: The serialized computation.
        type_spec: If given, the type that it must have.
        device: A name such as "/GPU:0", or one of TensorFlow's logical devices. The native engine
            has the CPU, and XLA the others.
        xla_plugin: A PJRT plugin's library or folder, which then runs it even on the CPU.
    """
    native = serialized.to_native(comp)
    expected = None if type_spec is None else _types.to_type(type_spec)._native
    name = "" if device is None else getattr(device, "name", device)
    embedded = _core.framework.embed(
        native,
        expected,
        _arguments.instance(name, str, "device"),
        _execution.xla_options(xla_plugin),
    )
    signature = _computation.wrap(native).type_signature

    @_errors.shows_users_line
    def call(*args: Any, **kwargs: Any) -> Any:
        parameter = signature.parameter
        packed = _computation.pack_arguments(parameter, args, kwargs)
        argument = None if parameter is None else _values.to_native(packed, parameter)
        return _result(embedded.call(argument).unpack(), signature.result, embedded.device)

    return call
