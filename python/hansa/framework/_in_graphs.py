"""Typed values and calls in a `tf.Graph` that the caller builds."""

from __future__ import annotations

from typing import Any

from hansa import _arguments, _computation, _core, _types
from hansa._blocks import serialized
from hansa._types import Type
from hansa.tensorflow import _graphs, _structures
from hansa.tensorflow._module import tf


def _as_default(graph: object) -> Any:
    return _arguments.instance(graph, tf.Graph, "graph").as_default()


def stamp_parameter_in_graph(
    parameter_name: str, parameter_type: object, graph: Any
) -> tuple[Any, Any]:
    """Adds a placeholder for each tensor and sequence of a type.

    Gives the value, made of tensors, datasets and `Struct`s, and its binding. Both are `None` if
    the type is.
    """
    _arguments.instance(parameter_name, str, "parameter_name")
    with _as_default(graph):
        if parameter_type is None:
            return None, None
        spec = _types.to_type(parameter_type)
        if not spec._native.is_local:
            raise ValueError(f"a graph holds only tensors, structs and sequences, not {spec}")
        tensors: list[str] = []
        value = _graphs.stamp(parameter_name, spec, _structures.as_struct, tensors)
    return value, serialized.make_binding(spec, iter(tensors))


def capture_result_from_graph(result: object, graph: Any) -> tuple[Type, Any]:
    """Gives the type and the binding of tensors, variables, datasets, constants or containers.

    Each tensor and dataset is passed through an `Identity`, which is what is bound.
    """
    tensors: list[str] = []
    with _as_default(graph):
        spec = _graphs.capture(result, tensors)
    return spec, serialized.make_binding(spec, iter(tensors))


def deserialize_and_call_tf_computation(
    computation_proto: object,
    arg: object,
    graph: Any,
    shared_names_suffix: str = "",
    session_token_tensor: object = None,
) -> tuple[Any, Any]:
    """Copies a serialized local computation into `graph`, with `arg` as its parameter.

    Gives the op to run first, or `None` if there is none, and the result. Each copy has variables
    of its own whatever `shared_names_suffix` is, and no graph reads `session_token_tensor`.
    """
    native = serialized.to_native(computation_proto)
    with _as_default(graph):
        if _core.framework.kind(native) != _core.framework.Kind.COMPILED:
            raise ValueError(f"expected a TensorFlow computation, got {native}")
        return _graphs.call(_computation.wrap(native), arg, _structures.as_struct)
