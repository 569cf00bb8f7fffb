"""Typed values into and out of a `tf.Graph`, and calls of computations inside one."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import Any

from hansa import _constants, _containers, _core, _types
from hansa._computation import ConcreteComputation
from hansa._types import SequenceType, StructType, TensorType, Type
from hansa.tensorflow import _structures, _variants
from hansa.tensorflow._module import op_def_registry, tf


def op_defs(ops: Iterable[str] = ()) -> list[tuple[bytes, bool]]:
    """The installed TensorFlow's signatures of these ops, and of the few that C++ adds."""
    found = map(op_def_registry.get, {*ops, "Identity", "NoOp", "Placeholder"})
    return [(op.SerializeToString(), op.is_stateful) for op in found if op is not None]


def _node_name(name: str) -> str:
    """A field's name may hold anything; TensorFlow allows few characters in a node's."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if name[:1].isalnum() else "arg" + name


def stamp(name: str, spec: Type, build: _structures.Build, tensors: list[str]) -> Any:
    """Adds a placeholder to the default graph for each leaf, and its name to `tensors`."""
    if isinstance(spec, StructType):
        parts = [
            stamp(f"{name}_{field or index}", part, build, tensors)
            for index, (field, part) in enumerate(spec._elements())
        ]
        return build(spec, parts)
    carrier = _structures.tensor_spec(spec)
    placeholder = tf.compat.v1.placeholder(carrier.dtype, carrier.shape, _node_name(name))
    tensors.append(placeholder.name)
    return _variants.from_tensor(placeholder, spec)


def _own(tensor: Any, path: str) -> Any:
    """`tensor` through an `Identity` of the default graph."""
    graph = tf.compat.v1.get_default_graph()
    if tensor.graph is not graph and not graph.building_function:
        raise ValueError(f"at {path}: the tensor '{tensor.name}' belongs to another graph")
    return tf.identity(tensor)


def _to_tensor(value: Any, expected: TensorType | None, path: str) -> Any:
    if isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value):
        value = value.numpy()
    if tf.is_tensor(value):
        return _own(tf.convert_to_tensor(value), path)
    try:
        array = _constants.to_array(value, None if expected is None else expected.dtype)
        dtype = _structures.tensor_spec(_constants.type_of_array(array)).dtype
    except TypeError:
        wanted = expected or "a tensor, a dataset or a container of these"
        raise TypeError(f"at {path}: expected {wanted}, got {type(value).__name__}") from None
    return _own(tf.constant(array, dtype), path)


def capture(value: Any, tensors: list[str], path: str = "result", depth: int = 0) -> Type:
    """Gives the type of `value`, and adds to `tensors` the name of an `Identity` for each leaf."""
    elements = _structures.elements_of(value)
    if elements is not None:
        depth = _containers.deeper(depth)
        fields = [
            (name, capture(part, tensors, path + _containers.path_step(name, index), depth))
            for index, (name, part) in enumerate(elements)
        ]
        return _types.struct_type(fields, _containers.container_of(value))
    if isinstance(value, tf.data.Dataset):
        sequence = SequenceType(value.element_spec)
        tensors.append(_own(_variant(value, sequence, path), path).name)
        return sequence
    tensor = _to_tensor(value, None, path)
    tensors.append(tensor.name)
    return _structures.tensor_type(tensor.dtype, tensor.shape)


def _variant(dataset: Any, spec: SequenceType, path: str) -> Any:
    if not tf.is_symbolic_tensor(tf.data.experimental.to_variant(dataset)):
        raise TypeError(
            f"at {path}: the dataset was made outside the graph; pass it as an argument"
        )
    return _variants.to_variant(dataset, spec.element, path)


def _argument(value: Any, leaf: Type, path: str) -> Any:
    if isinstance(value, tf.data.Dataset):
        if not isinstance(leaf, SequenceType):
            raise _structures.mismatch(leaf, SequenceType(value.element_spec), path)
        return _own(_variant(value, leaf, path), path)
    if not isinstance(leaf, TensorType) or _structures.is_composite(type(value)):
        raise _structures.mismatch(leaf, type(value).__name__, path)
    tensor = _to_tensor(value, leaf, path)
    given = _structures.tensor_type(tensor.dtype, tensor.shape)
    if not leaf.is_assignable_from(given):
        raise _structures.mismatch(leaf, given, path)
    return tensor


def _uses_state(tensors: Iterable[Any]) -> bool:
    pending = [tensor.op for tensor in tensors]
    seen = set(pending)
    while pending:
        op = pending.pop()
        if op.op_def.is_stateful:
            return True
        before = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - seen
        seen |= before
        pending += before
    return False


def _new_scope(graph: Any) -> str:
    """State is found by name, so this is unique among the graph's functions too."""
    while graph.building_function and hasattr(graph, "outer_graph"):
        graph = graph.outer_graph
    return _node_name(graph.unique_name("subcomputation"))


def call(
    comp: ConcreteComputation, arg: Any, build: _structures.Build, in_one_run: bool = False
) -> tuple[Any, Any]:
    """Copies a computation into the default graph. Gives its init op or `None`, and its result.

    With `in_one_run` there is no init op: the result waits for the initializers.
    """
    compiled, signature = comp._native, comp.type_signature
    graph = tf.compat.v1.get_default_graph()
    parameter = signature.parameter
    if (parameter is None) != (arg is None):
        wanted = "no argument" if parameter is None else "an argument"
        raise TypeError(f"a computation of type {signature} takes {wanted}")
    parts = () if parameter is None else _structures.leaves(arg, parameter, "argument")
    arguments = [_argument(*part) for part in parts]

    # A function has only one run, and a run of the init op would repeat the ops that it reads.
    if not in_one_run:
        read = itertools.compress(arguments, _core.graph.inputs_of_init(compiled))
        in_one_run = graph.building_function or _uses_state(read)
    serialized, init_op, inputs, outputs = _core.graph.splice(
        compiled, _new_scope(graph), in_one_run, op_defs()
    )
    imported = tf.graph_util.import_graph_def(
        tf.compat.v1.GraphDef.FromString(serialized),
        input_map=dict(zip(inputs, arguments, strict=True)),
        return_elements=[*outputs, init_op] if init_op else outputs,
        name="",
    )
    results = []
    for tensor, leaf in zip(imported or (), _structures.leaf_types(signature.result), strict=False):
        tensor.set_shape(_structures.tensor_spec(leaf).shape)
        results.append(_variants.from_tensor(tensor, leaf))
    result = _structures.pack(signature.result, iter(results), build)
    return imported[-1] if init_op else None, result
