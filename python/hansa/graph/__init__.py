"""Tools for TensorFlow's graphs and functions, which take and give its own protobuf messages."""

from hansa.graph._composition import GraphSpec, compose_graph_specs, concatenate_inputs_and_outputs
from hansa.graph._functions import (
    FunctionGraph,
    function_def_to_graph,
    function_def_to_graph_def,
    graph_to_function_def,
    to_tf_graph,
)
from hansa.graph._graph_defs import unpack_graph_def
from hansa.tensorflow._tracing import pack_graph_def

__all__ = [
    "FunctionGraph",
    "GraphSpec",
    "compose_graph_specs",
    "concatenate_inputs_and_outputs",
    "function_def_to_graph",
    "function_def_to_graph_def",
    "graph_to_function_def",
    "pack_graph_def",
    "to_tf_graph",
    "unpack_graph_def",
]
