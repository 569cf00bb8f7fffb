"""From graphs to `FunctionDef`s, and back."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Set
from typing import Any

from hansa import _arguments, _core, _types
from hansa._computation import ConcreteComputation
from hansa.framework import _embedding
from hansa.graph import _graph_defs, _library
from hansa.tensorflow import _structures, _tracing
from hansa.tensorflow._module import function_pb2, tf

_CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


def _names(given: Any, what: str) -> list[str]:
    """Takes tensors and operations, or their names."""
    if isinstance(given, Iterable) and not isinstance(given, (str, bytes, tf.Tensor)):
        given = [x.name if isinstance(x, (tf.Tensor, tf.Operation)) else x for x in given]
    return _arguments.names(given, what)


def graph_to_function_def(
    graph: Any,
    operations: Iterable[Any] | None,
    inputs: Iterable[Any],
    outputs: Iterable[Any],
    out_names: Iterable[str] | None = None,
    *,
    name: str = "_",
    control_outputs: Iterable[Any] = (),
) -> Any:
    """The `FunctionDef` for a part of a graph. Operations and tensors may be given by name.

    Args:
        graph: A `tf.Graph` or a `GraphDef`.
        operations: The function's body; `None` for the whole graph.
        inputs: The tensors that become its arguments, usually placeholders.
        outputs: The tensors that it returns.
        out_names: The outputs' names. By default they are named after their nodes.
        name: The function's name.
        control_outputs: Operations that run although no output uses them.
    """
    graph_def = graph.as_graph_def() if isinstance(graph, tf.Graph) else graph
    _graph_defs.checked(graph_def, "graph, unless it is a tf.Graph,")
    if operations is None:
        operations = (node.name for node in graph_def.node)
    serialized = _core.graph.to_function(
        graph_def.SerializeToString(),
        _arguments.instance(name, str, "name"),
        _names(operations, "operations"),
        _names(inputs, "inputs"),
        _names(outputs, "outputs"),
        [] if out_names is None else _arguments.names(out_names, "out_names"),
        _names(control_outputs, "control_outputs"),
        _graph_defs.op_defs_for(graph_def.node),
    )
    return function_pb2.FunctionDef.FromString(serialized)


def _checked_shapes(fdef: Any, input_shapes: object) -> list[Any]:
    count = len(fdef.signature.input_arg)
    if input_shapes is None:
        return [None] * count
    if isinstance(input_shapes, (str, Set, Mapping)) or not isinstance(input_shapes, Iterable):
        raise TypeError(f"input_shapes must be a list, got {type(input_shapes).__name__}")
    shapes = [None if shape is None else tf.TensorShape(shape) for shape in input_shapes]
    if len(shapes) != count:
        raise ValueError(f"expected {count} input_shapes, one per argument, got {len(shapes)}")
    return shapes


def function_def_to_graph_def(
    fdef: Any, input_shapes: Iterable[Any] | None = None, *, library: Any = None
) -> tuple[Any, dict[str, str]]:
    """A function's body as a `GraphDef`, which starts with a placeholder for each argument.

    Args:
        fdef: The `FunctionDef`.
        input_shapes: For each argument, a shape or `None`.
        library: A `FunctionDefLibrary`, or `FunctionDef`s, that has the functions which `fdef`
            calls. Any other is looked for in TensorFlow's context.

    Returns:
        The graph, and a map from the function's names to its own, such as "foo:e:0" to "foo:1".
    """
    _arguments.instance(fdef, function_pb2.FunctionDef, "fdef")
    shapes = _checked_shapes(fdef, input_shapes)
    serialized, names = _core.graph.to_graph(
        fdef.SerializeToString(),
        _library.library_for(fdef, library).SerializeToString(),
        _graph_defs.op_defs_for(fdef.node_def),
    )
    graph_def = tf.compat.v1.GraphDef.FromString(serialized)
    for node, shape in zip(graph_def.node, shapes, strict=False):
        if shape is not None:
            node.attr["shape"].shape.CopyFrom(shape.as_proto())
        # TensorFlow records a variable's shape in place of its handle's.
        if shape is not None or node.attr["dtype"].type == tf.resource.as_datatype_enum:
            node.attr.pop("_output_shapes", None)
    for node in graph_def.node:
        # As the map of names spells them.
        node.input[:] = [x if ":" in x or x.startswith("^") else f"{x}:0" for x in node.input]
    return graph_def, names


class FunctionGraph:
    """A function's body as a graph. Calling it runs the function, and gives a list of its results.

    Attributes:
        name: The function's name.
        graph_def: The `GraphDef`.
        inputs: The tensors of `to_tf_graph(self)` that stand for the arguments.
        outputs: Those that stand for the results, with the shapes that TensorFlow infers.
        control_outputs: The operations that run although no output uses them.
    """

    def __init__(self, fdef: Any, graph_def: Any, names: Mapping[str, str]) -> None:
        signature = fdef.signature
        self.name: str = signature.name
        self.graph_def = graph_def
        self._graph = _graph_defs.import_graph(graph_def)

        def tensor(name: str) -> Any:
            return self._graph.get_tensor_by_name(names.get(name) or names[f"{name}:0"])

        self.inputs = [tensor(arg.name) for arg in signature.input_arg]
        self.outputs = [tensor(fdef.ret[arg.name]) for arg in signature.output_arg]
        self.control_outputs = [
            self._graph.get_operation_by_name(name) for name in sorted(fdef.control_ret.values())
        ]

    @functools.cached_property
    def _computation(self) -> ConcreteComputation:
        def body(arguments: Any) -> list[Any]:
            imported = tf.graph_util.import_graph_def(
                self.graph_def,
                input_map={x.name: y for x, y in zip(self.inputs, arguments, strict=True)},
                return_elements=[x.name for x in (*self.outputs, *self.control_outputs)],
            )
            count = len(self.outputs)
            with tf.control_dependencies(imported[count:] if self.control_outputs else ()):
                return [tf.identity(imported[index]) for index in range(count)]

        parameter = _types.StructType(
            _structures.tensor_type(x.dtype, x.shape) for x in self.inputs
        )
        return _tracing.trace(body, parameter, self.name)

    def __call__(self, *args: Any) -> list[Any]:
        """Takes a value for each input. The results are arrays that also have `.numpy()`."""
        if len(args) != len(self.inputs):
            raise TypeError(f"'{self.name}' takes {len(self.inputs)} arguments, got {len(args)}")
        results = self._computation(args)
        return [x if tf.is_tensor(x) else _embedding.on_device(x, _CPU) for x in results]

    def __repr__(self) -> str:
        return f"<graph of function '{self.name}'>"


def _recorded_shapes(fdef: Any) -> list[Any] | None:
    arguments = fdef.signature.input_arg
    recorded = fdef.attr["_input_shapes"].list.shape if "_input_shapes" in fdef.attr else ()
    if len(recorded) != len(arguments):
        return None
    resource = tf.resource.as_datatype_enum
    return [() if x.type == resource else y for x, y in zip(arguments, recorded, strict=True)]


def function_def_to_graph(
    fdef: Any, input_shapes: Iterable[Any] | None = None, *, library: Any = None
) -> FunctionGraph:
    """A `FunctionDef` as a callable graph. The arguments are those of `function_def_to_graph_def`.

    Without `input_shapes`, it takes the shapes that TensorFlow recorded in the function, if any.
    """
    if input_shapes is None:
        input_shapes = _recorded_shapes(_arguments.instance(fdef, function_pb2.FunctionDef, "fdef"))
    return FunctionGraph(fdef, *function_def_to_graph_def(fdef, input_shapes, library=library))


def to_tf_graph(graph: Any) -> Any:
    """The `tf.Graph` for a `GraphDef`, or for what `function_def_to_graph` gave, with its names."""
    if isinstance(graph, FunctionGraph):
        return graph._graph
    return _graph_defs.import_graph(_graph_defs.checked(graph, "graph, unless it is a function's,"))
