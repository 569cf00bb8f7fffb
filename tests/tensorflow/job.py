"""A graph with its inputs and outputs, how one is made from a case, and how TensorFlow runs it."""

import functools
import inspect
from dataclasses import dataclass, replace

import numpy as np

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_library, op_def_registry
from tests.tensorflow.draw import ALL

v1 = tf.compat.v1


@dataclass
class Job:
    graph: v1.GraphDef
    feeds: dict[str, np.ndarray]
    outputs: list[str]
    init_op: str = ""

    def ops(self):
        bodies = [self.graph.node, *(body.node_def for body in self.graph.library.function)]
        return {node.op for nodes in bodies for node in nodes}

    def with_constants(self, keep_fed=lambda value: False):
        graph = v1.GraphDef()
        graph.CopyFrom(self.graph)
        feeds = dict(self.feeds)
        for node in graph.node:
            name = f"{node.name}:0"
            if name in feeds and not keep_fed(feeds[name]):
                node.op = "Const"
                node.attr.pop("shape", None)
                node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(feeds.pop(name)))
        return replace(self, graph=graph, feeds=feeds)

    def run_in_tensorflow(self):
        config = v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
        with tf.Graph().as_default():
            tf.import_graph_def(self.graph, name="")
            with v1.Session(config=config) as session:
                if self.init_op:
                    session.run(self.init_op, self.feeds)
                return [as_array(value) for value in session.run(self.outputs, self.feeds)]


def as_array(value):
    if isinstance(value, tf.Tensor):
        value = value.numpy()
    return np.asarray(value, object if isinstance(value, bytes) else None)


def dtypes_of(op):
    """The values of the op's main type attribute for which TensorFlow has a CPU kernel."""
    attrs = {attr.name: attr for attr in op_def_registry.get(op).attr if attr.type == "type"}
    if not attrs:
        return [tf.float32]
    name = next((name for name in ("T", "dtype") if name in attrs), next(iter(attrs)))
    every = [dtype.as_datatype_enum for dtype in ALL]
    found = set()
    for kernel in kernels.get_registered_kernels_for_op(op).kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            limits = {limit.name: limit.allowed_values.list.type for limit in kernel.constraint}
            found.update(limits.get(name, every))
    allowed = attrs[name].allowed_values.list.type or every
    return [tf.as_dtype(dtype) for dtype in every if dtype in allowed and dtype in (found or every)]


@functools.cache
def inputs_of(op):
    """By their names in `tf.raw_ops`, which renames a few."""
    names = inspect.signature(getattr(tf.raw_ops, op)).parameters
    return dict(zip(names, op_def_registry.get(op).input_arg, strict=False))


def as_tensors(op, arguments):
    """The arguments of `tf.raw_ops`, with each input made a tensor or a list of tensors."""
    arguments = dict(arguments)
    for name, arg in inputs_of(op).items():
        value, dtype = arguments[name], arg.type or None
        if arg.number_attr or arg.type_list_attr:
            arguments[name] = [tf.constant(item, dtype) for item in value]
        else:
            arguments[name] = tf.constant(value, dtype)
    return arguments


def _output_count(node):
    def count(arg):
        if arg.type_list_attr:
            return len(node.attr[arg.type_list_attr].list.type)
        return node.attr[arg.number_attr].i if arg.number_attr else 1

    return sum(map(count, op_def_registry.get(node.op).output_arg))


def op_job(op, arguments, output_count=None):
    """The node is written by hand, so that Hansa also sees those that TensorFlow would refuse."""
    job = Job(v1.GraphDef(), {}, [])
    job.graph.versions.producer = tf.version.GRAPH_DEF_VERSION
    node = v1.NodeDef(name="op", op=op)
    attrs = dict(arguments)
    if op == "Squeeze":
        attrs["squeeze_dims"] = attrs.pop("axis", None)
    for name, arg in inputs_of(op).items():
        tensors = tf.nest.flatten(attrs.pop(name))
        for index, tensor in enumerate(tensors):
            source = job.graph.node.add(name=f"{name}_{index}", op="Placeholder")
            source.attr["dtype"].type = tensor.dtype.as_datatype_enum
            node.input.append(source.name)
            job.feeds[f"{source.name}:0"] = as_array(tensor)
        if arg.type_attr and tensors:
            attrs.setdefault(arg.type_attr, tensors[0].dtype)
        if arg.number_attr:
            attrs.setdefault(arg.number_attr, len(tensors))
        if arg.type_list_attr:
            attrs[arg.type_list_attr] = [tensor.dtype for tensor in tensors]
    for attr in op_def_registry.get(op).attr:
        if attrs.get(attr.name) is not None:
            value = op_def_library.value_to_attr_value(attrs[attr.name], attr.type, attr.name)
            node.attr[attr.name].CopyFrom(value)
    job.graph.node.append(node)
    count = _output_count(node) if output_count is None else output_count
    job.outputs = [f"op:{index}" for index in range(count)]
    return job


def traced_job(body, draw, as_function):
    with tf.Graph().as_default() as graph:
        build = (
            tf.function(lambda: body(draw), autograph=False) if as_function else lambda: body(draw)
        )
        results = tf.nest.flatten(build(), expand_composites=True)
        outputs = [tf.identity(result).name for result in results]
        initializers = [v1.global_variables_initializer(), v1.tables_initializer()]
        init_op = tf.group(initializers).name
    return Job(graph.as_graph_def(), draw.feeds, outputs, init_op)
