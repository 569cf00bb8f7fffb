"""From a Python function that uses TensorFlow to a compiled computation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hansa import _arguments, _context, _core
from hansa._computation import ConcreteComputation
from hansa._types import FunctionType, Type
from hansa.tensorflow import _graphs, _structures
from hansa.tensorflow._keras_names import fresh_keras_names
from hansa.tensorflow._module import any_pb2, tf

# What TensorFlow takes as the graph's seed for an op that has only a seed of its own.
_DEFAULT_GRAPH_SEED = 87654321
_GRAPH_URL = "type.googleapis.com/tensorflow.GraphDef"


def check_no_graph_seed(graph_def: Any) -> None:
    """Such a seed would give every client, in every round, the same random numbers."""
    for node in graph_def.node:
        if "seed" in node.attr and "seed2" in node.attr:
            seeds = node.attr["seed"].i, node.attr["seed2"].i
            if seeds != (0, 0) and seeds[0] != _DEFAULT_GRAPH_SEED:
                raise ValueError(
                    f"node '{node.name}' ({node.op}) has the graph-level random seed {seeds[0]},"
                    " which a computation cannot keep; use stateless random ops, or give each op a"
                    " seed of its own"
                )


def pack_graph_def(graph_def: Any) -> Any:
    """The protobuf `Any` in which a computation holds a `GraphDef`.

    Raises a `ValueError` if the graph was built under a graph-level random seed.
    """
    check_no_graph_seed(_arguments.instance(graph_def, tf.compat.v1.GraphDef, "graph_def"))
    return any_pb2.Any(type_url=_GRAPH_URL, value=graph_def.SerializeToString(deterministic=True))


class _GraphContext(_context.SyncContext):
    """Copies each computation that is called into the graph that is being traced."""

    def invoke(self, comp: ConcreteComputation, arg: Any) -> Any:
        if _core.framework.kind(comp._native) != _core.framework.Kind.COMPILED:
            raise ValueError(
                "a TensorFlow computation can call only other local computations, but this is a"
                f" federated computation of type {comp.type_signature}"
            )
        # The result may feed an initializer too, and each run must find fresh variables.
        _, result = _graphs.call(comp, arg, _structures.as_container, in_one_run=True)
        return result


def _initializers(graph: Any, created: list[Any]) -> list[Any]:
    keys = tf.compat.v1.GraphKeys
    # Neither source is complete: a `tf.function` makes its variables without asking the creators
    # around it, and a variable may be kept out of the collections.
    variables = [
        *created,
        *graph.get_collection(keys.GLOBAL_VARIABLES),
        *graph.get_collection(keys.LOCAL_VARIABLES),
    ]
    ops = [
        *(getattr(variable, "initializer", None) for variable in variables),
        *graph.get_collection(keys.TABLE_INITIALIZERS),
    ]
    return [op for op in ops if getattr(op, "graph", None) is graph]


def trace(
    body: Callable[[Any], Any],
    parameter: Type | None,
    name: str,
    build: _structures.Build = _structures.as_declared,
) -> ConcreteComputation:
    """The `_wrapper.Tracer` of TensorFlow computations."""
    if parameter is not None and not parameter._native.is_local:
        raise TypeError(
            f"{name}: a TensorFlow computation takes only tensors, structs and sequences, not"
            f" {parameter}; apply it to a placed value with federated_map"
        )
    created: list[Any] = []

    def record(create: Callable[..., Any], **options: Any) -> Any:
        created.append(create(**options))
        return created[-1]

    inputs: list[str] = []
    outputs: list[str] = []
    with tf.Graph().as_default() as graph, fresh_keras_names():
        whole = None if parameter is None else _graphs.stamp("arg", parameter, build, inputs)
        with _context.stack.install(_GraphContext()), tf.variable_creator_scope(record):
            result = body(whole)
        signature = FunctionType(parameter, _graphs.capture(result, outputs))
        initializers = _initializers(graph, created)
        init_op = tf.group(initializers, name="initialize").name if initializers else ""
    graph_def = graph.as_graph_def()
    if graph.seed is not None:
        check_no_graph_seed(graph_def)
    spec = graph_def.SerializeToString(), init_op, inputs, outputs
    return ConcreteComputation(_core.graph.make_program(signature._native, spec), signature)
