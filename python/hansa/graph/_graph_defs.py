"""`GraphDef`s: packing them, and what every graph function needs of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from hansa import _arguments
from hansa.tensorflow import _graphs
from hansa.tensorflow._module import protobuf_message, tf


def checked(graph_def: object, what: str = "graph_def") -> Any:
    return _arguments.instance(graph_def, tf.compat.v1.GraphDef, what)


def nodes_of(graph_def: Any) -> Iterator[Any]:
    """Those of its functions too."""
    return itertools.chain(graph_def.node, *(f.node_def for f in graph_def.library.function))


def op_defs_for(nodes: Iterable[Any]) -> list[tuple[bytes, bool]]:
    return _graphs.op_defs(node.op for node in nodes)


def unpack_graph_def(any_pb: Any) -> Any:
    """The inverse of `pack_graph_def`. Raises a `ValueError` if the `Any` holds something else."""
    # The `Any` of a serialized computation's `.tensorflow` has a class of its own.
    descriptor = getattr(type(any_pb), "DESCRIPTOR", None)
    if getattr(descriptor, "full_name", None) != "google.protobuf.Any":
        raise TypeError(f"expected a protobuf Any, got {type(any_pb).__name__}")
    graph_def = tf.compat.v1.GraphDef()
    try:
        if any_pb.Unpack(graph_def):
            return graph_def
    except protobuf_message.DecodeError as error:
        raise ValueError(f"unable to unpack a GraphDef, which is damaged: {error}") from None
    raise ValueError(f"unable to unpack a GraphDef from an Any that holds {any_pb.type_url!r}")


def import_graph(graph_def: Any) -> Any:
    """A new `tf.Graph` with the same names."""
    with tf.Graph().as_default() as graph:
        try:
            tf.graph_util.import_graph_def(graph_def, name="")
        except tf.errors.OpError as error:
            raise ValueError(f"TensorFlow refuses the graph: {error.message}") from None
    return graph


def find_tensor(graph: Any, name: str) -> Any:
    """`name` may leave out ":0"."""
    try:
        return graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
    except KeyError:
        raise ValueError(f"the graph has no tensor '{name}'") from None
