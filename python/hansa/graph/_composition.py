"""Graphs as functions, joined end to end or side by side."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from hansa import _arguments, _core
from hansa.graph import _graph_defs
from hansa.tensorflow._module import tf

NameMap = dict[str, str]


@dataclasses.dataclass(frozen=True, eq=False, init=False)
class GraphSpec:
    """A `GraphDef`, the op to run first or `None`, and the names of its input and output tensors.

    The names are looked up when the spec is used.
    """

    graph_def: Any
    init_op: str | None
    in_names: Sequence[str]
    out_names: Sequence[str]

    def __init__(
        self, graph_def: Any, init_op: str | None, in_names: Iterable[str], out_names: Iterable[str]
    ) -> None:
        fields = vars(self)
        fields["graph_def"] = _graph_defs.checked(graph_def)
        fields["init_op"] = (
            None if init_op is None else _arguments.instance(init_op, str, "init_op")
        )
        for field, given in (("in_names", in_names), ("out_names", out_names)):
            names = _arguments.names(given, field)
            fields[field] = given if isinstance(given, (list, tuple)) else names

    def to_meta_graph_def(self) -> Any:
        """A `MetaGraphDef` with the signature "FunctionSpec", from `arg_0`... to `output_0`..."""
        graph = _graph_defs.import_graph(self.graph_def)
        meta_graph = tf.compat.v1.MetaGraphDef(graph_def=self.graph_def)
        if self.init_op:
            collection = meta_graph.collection_def[tf.compat.v1.GraphKeys.INIT_OP]
            collection.node_list.value.append(self.init_op)
        signature = meta_graph.signature_def["FunctionSpec"]
        for infos, prefix, names in (
            (signature.inputs, "arg", self.in_names),
            (signature.outputs, "output", self.out_names),
        ):
            for index, name in enumerate(names):
                tensor = _graph_defs.find_tensor(graph, name)
                info = infos[f"{prefix}_{index}"]
                info.name, info.dtype = tensor.name, tensor.dtype.as_datatype_enum
                info.tensor_shape.CopyFrom(tensor.shape.as_proto())
        return meta_graph


def _lowered(specs: Iterable[object]) -> tuple[Any, Any]:
    given: list[GraphSpec] = [_arguments.instance(x, GraphSpec, "each graph") for x in specs]
    parts = [
        (x.graph_def.SerializeToString(), x.init_op or "", list(x.in_names), list(x.out_names))
        for x in given
    ]
    nodes = (node for spec in given for node in _graph_defs.nodes_of(spec.graph_def))
    return parts, _graph_defs.op_defs_for(nodes)


def compose_graph_specs(graph_spec_list: Sequence[GraphSpec]) -> tuple[Any, str, NameMap, NameMap]:
    """Joins graphs end to end: `[f, g]` gives f(g(x)). Each keeps its own variables.

    Returns:
        The `GraphDef`, the name of an op that runs every init op, and the new names of the last
        spec's inputs and of the first spec's outputs.

    Raises:
        ValueError: If a graph's outputs differ from the next one's inputs in count or in dtype.
    """
    if not isinstance(graph_spec_list, (list, tuple)):
        raise TypeError(
            f"expected a list or a tuple of specs, got {type(graph_spec_list).__name__}"
        )
    graph, init_op, inputs, outputs = _core.graph.compose(*_lowered(graph_spec_list))
    return tf.compat.v1.GraphDef.FromString(graph), init_op, inputs, outputs


def concatenate_inputs_and_outputs(
    arg_list: Iterable[GraphSpec],
) -> tuple[Any, str, list[NameMap], list[NameMap]]:
    """Sets graphs side by side. Each keeps its own variables.

    Returns:
        The `GraphDef`, the name of an op that runs every init op, and for each spec the new names
        of its inputs and of its outputs.
    """
    if isinstance(arg_list, (Set, Mapping)) or not isinstance(arg_list, Iterable):
        raise TypeError(f"expected specs in an order, as in a list; got {type(arg_list).__name__}")
    graph, init_op, inputs, outputs = _core.graph.concatenate(*_lowered(arg_list))
    return tf.compat.v1.GraphDef.FromString(graph), init_op, inputs, outputs
