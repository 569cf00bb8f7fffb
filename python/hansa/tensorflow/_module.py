"""TensorFlow, imported when one of its names is first used."""

from __future__ import annotations

import importlib
from typing import Any


class _LazyModule:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)  # Tools that inspect a module's globals ask for these.
        try:
            importlib.import_module("tensorflow")
        except ModuleNotFoundError as error:
            if error.name != "tensorflow":
                raise
            raise ModuleNotFoundError(
                "this part of Hansa needs TensorFlow 2.14 or later: pip install tensorflow."
                " hansa.local_computation traces array code without it",
                name="tensorflow",
            ) from None
        value = getattr(importlib.import_module(self._module), name)
        setattr(self, name, value)
        return value


tf: Any = _LazyModule("tensorflow")
any_pb2: Any = _LazyModule("google.protobuf.any_pb2")
protobuf_message: Any = _LazyModule("google.protobuf.message")
function_pb2: Any = _LazyModule("tensorflow.core.framework.function_pb2")
eager_context: Any = _LazyModule("tensorflow.python.eager.context")
op_def_registry: Any = _LazyModule("tensorflow.python.framework.op_def_registry")
