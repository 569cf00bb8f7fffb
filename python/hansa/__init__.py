"""Federated computations, under the names of TensorFlow Federated: `import hansa as tff`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from hansa import _context, _core, _execution, _foreign, structure
from hansa._computation import Computation
from hansa._errors import ExecutionError, LimitError
from hansa._intrinsics import (
    federated_aggregate,
    federated_broadcast,
    federated_eval,
    federated_map,
    federated_max,
    federated_mean,
    federated_min,
    federated_secure_modular_sum,
    federated_secure_select,
    federated_secure_sum,
    federated_secure_sum_bitwidth,
    federated_select,
    federated_sum,
    federated_value,
    federated_zip,
    sequence_map,
    sequence_reduce,
    sequence_sum,
)
from hansa._placements import CLIENTS, SERVER
from hansa._torch import datasets as _torch_datasets
from hansa._traced import Value, federated_computation, to_value
from hansa._types import (
    FederatedType,
    FunctionType,
    SequenceType,
    StructType,
    StructWithPythonType,
    TensorType,
    Type,
    TypedObject,
    to_type,
    type_at_clients,
    type_at_server,
)

if TYPE_CHECKING:
    from hansa import aggregators as aggregators
    from hansa import analytics as analytics
    from hansa import arrays as arrays
    from hansa import backends as backends
    from hansa import data as data
    from hansa import framework as framework
    from hansa import graph as graph
    from hansa import jax as jax
    from hansa import learning as learning
    from hansa import privacy as privacy
    from hansa import program as program
    from hansa import ranks as ranks
    from hansa import run as run
    from hansa import templates as templates
    from hansa import tensorflow as tensorflow
    from hansa import test as test
    from hansa import types as types
    from hansa.arrays import grad as grad
    from hansa.arrays import local_computation as local_computation
    from hansa.arrays import value_and_grad as value_and_grad
    from hansa.learning._algorithm import Weights as Weights
    from hansa.learning._algorithm import algorithm as algorithm
    from hansa.run import TrainResult as TrainResult
    from hansa.run import join as join
    from hansa.run import serve as serve
    from hansa.run import sweep as sweep
    from hansa.run import train as train
    from hansa.tensorflow import computation as tf_computation  # noqa: F401

__version__: str = _core.version

__all__ = [
    "CLIENTS",
    "SERVER",
    "Computation",
    "ExecutionError",
    "FederatedType",
    "FunctionType",
    "LimitError",
    "SequenceType",
    "StructType",
    "StructWithPythonType",
    "TensorType",
    "Type",
    "TypedObject",
    "Value",
    "federated_aggregate",
    "federated_broadcast",
    "federated_computation",
    "federated_eval",
    "federated_map",
    "federated_max",
    "federated_mean",
    "federated_min",
    "federated_secure_modular_sum",
    "federated_secure_select",
    "federated_secure_sum",
    "federated_secure_sum_bitwidth",
    "federated_select",
    "federated_sum",
    "federated_value",
    "federated_zip",
    "sequence_map",
    "sequence_reduce",
    "sequence_sum",
    "structure",
    "to_type",
    "to_value",
    "type_at_clients",
    "type_at_server",
]


def _tensorflow_adapter() -> _foreign.Adapter:
    from hansa.tensorflow import _adapter

    return _adapter


# The core names nothing that is built on it, so this is where the parts are joined.
_context.stack._make_default = _execution.ExecutionContext
_foreign.register_tensorflow(_tensorflow_adapter)
_foreign.register_dataset_reader(_torch_datasets.read)

# These are imported on first use, so that `import hansa` is quick and needs no TensorFlow.
_SUBMODULES = (
    "aggregators",
    "analytics",
    "arrays",
    "backends",
    "data",
    "framework",
    "graph",
    "jax",
    "learning",
    "privacy",
    "program",
    "ranks",
    "run",
    "simulation",
    "templates",
    "tensorflow",
    "test",
    "types",
)
_LAZY_NAMES = {
    "TrainResult": ("run", "TrainResult"),
    "Weights": ("learning._algorithm", "Weights"),
    "algorithm": ("learning._algorithm", "algorithm"),
    "join": ("run", "join"),
    "serve": ("run", "serve"),
    "sweep": ("run", "sweep"),
    "train": ("run", "train"),
    "grad": ("arrays", "grad"),
    "local_computation": ("arrays", "local_computation"),
    "value_and_grad": ("arrays", "value_and_grad"),
    "tf_computation": ("tensorflow", "computation"),
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"hansa.{name}")
    if name in _LAZY_NAMES:
        module, attribute = _LAZY_NAMES[name]
        return getattr(importlib.import_module(f"hansa.{module}"), attribute)
    raise AttributeError(f"module 'hansa' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES, *_LAZY_NAMES, "__version__"])
