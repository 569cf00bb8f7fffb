"""`hansa.graph`."""

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import any_pb2
from tensorflow.core.framework import function_pb2

import hansa as tff
from hansa import graph as graphs

v1 = tf.compat.v1


def spec_of(build, dtype=tf.float32):
    with tf.Graph().as_default() as graph:
        inputs = [] if dtype is None else [v1.placeholder(dtype, name="x")]
        output = build(*inputs)
        init_op = v1.global_variables_initializer().name
    return graphs.GraphSpec(graph.as_graph_def(), init_op, (x.name for x in inputs), [output.name])


def add_count(x):
    return x + tf.Variable(0.0, name="count").assign_add(1.0)


def session_for(graph, init_op=None):
    session = v1.Session(graph=graphs.to_tf_graph(graph))
    if init_op is not None:
        session.run(init_op)
    return session


def test_packing_keeps_a_graph_exactly():
    graph_def = spec_of(lambda x: x + tf.random.normal([], seed=1)).graph_def
    packed = graphs.pack_graph_def(graph_def)
    assert isinstance(packed, any_pb2.Any)
    assert graphs.unpack_graph_def(packed) == graph_def


def test_packing_refuses():
    with tf.Graph().as_default() as seeded:
        tf.random.set_seed(1234)
        tf.random.normal([1])
    with pytest.raises(ValueError, match="graph-level random seed"):
        graphs.pack_graph_def(seeded.as_graph_def())
    other = any_pb2.Any()
    other.Pack(function_pb2.FunctionDef())
    damaged = any_pb2.Any(type_url=graphs.pack_graph_def(v1.GraphDef()).type_url, value=b"\xff")
    for packed in (other, damaged, any_pb2.Any()):
        with pytest.raises(ValueError, match="nable to unpack"):
            graphs.unpack_graph_def(packed)
    for function in (graphs.pack_graph_def, graphs.unpack_graph_def, graphs.to_tf_graph):
        for wrong in (None, "graph", seeded):
            with pytest.raises(TypeError):
                function(wrong)


def test_a_spec_takes_any_iterable_of_names():
    graph_def, names = v1.GraphDef(), ["in"]
    spec = graphs.GraphSpec(graph_def, None, names, {"out"})
    assert (spec.graph_def, spec.init_op, spec.out_names) == (graph_def, None, ["out"])
    assert spec.in_names is names
    for wrong in (
        (None, "init", [], []),
        (graph_def, 1, [], []),
        (graph_def, "init", [1], []),
        (graph_def, "init", [], None),
        (graph_def, "init", "x", []),
    ):
        with pytest.raises(TypeError):
            graphs.GraphSpec(*wrong)


def test_a_spec_as_a_meta_graph():
    spec = spec_of(lambda x: tf.cast(x, tf.int32))
    meta_graph = spec.to_meta_graph_def()
    signature = meta_graph.signature_def["FunctionSpec"]
    assert signature.inputs["arg_0"].name == "x:0"
    assert signature.outputs["output_0"].dtype == tf.int32.as_datatype_enum
    assert meta_graph.collection_def[v1.GraphKeys.INIT_OP].node_list.value == [spec.init_op]


def test_composition_runs_the_last_first_and_keeps_variables_apart():
    specs = [spec_of(lambda x: tf.cast(x, tf.int32) * 10), spec_of(add_count), spec_of(add_count)]
    graph_def, init_op, inputs, outputs = graphs.compose_graph_specs(specs)
    assert isinstance(graph_def, v1.GraphDef)
    session = session_for(graph_def, init_op)
    output = outputs[specs[0].out_names[0]]
    assert [session.run(output, {inputs["x:0"]: 0.0}) for _ in range(3)] == [20, 40, 60]


def test_composition_passes_datasets():
    def total(variant):
        dataset = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.int64))
        return dataset.reduce(np.int64(0), lambda a, b: a + b)

    source = spec_of(lambda: tf.data.experimental.to_variant(tf.data.Dataset.range(5)), None)
    graph_def, _, inputs, outputs = graphs.compose_graph_specs((spec_of(total, tf.variant), source))
    assert inputs == {}
    assert session_for(graph_def).run(list(outputs.values())) == [10]


def test_composition_knows_ops_that_the_engine_lacks():
    determinant = spec_of(tf.linalg.det)
    graph_def, _, inputs, outputs = graphs.compose_graph_specs([spec_of(tf.negative), determinant])
    assert session_for(graph_def).run(*outputs.values(), {inputs["x:0"]: np.eye(2)}) == -1
    with pytest.raises(ValueError, match="mismatch"):
        graphs.compose_graph_specs([spec_of(tf.negative, tf.int32), determinant])


def test_composition_refuses():
    spec, constant = spec_of(tf.negative), spec_of(lambda: tf.constant(1.0), None)
    for function in (graphs.compose_graph_specs, graphs.concatenate_inputs_and_outputs):
        for wrong in (None, {spec}, spec, [0, 1]):
            with pytest.raises(TypeError):
                function(wrong)
        with pytest.raises(ValueError, match="absent"):
            function([graphs.GraphSpec(spec.graph_def, None, ["absent:0"], [])])
    with pytest.raises(ValueError, match="mismatch"):
        graphs.compose_graph_specs([constant, constant])
    with pytest.raises(ValueError, match="at least one"):
        graphs.compose_graph_specs([])


def test_concatenation():
    spec = spec_of(add_count)
    graph_def, init_op, inputs, outputs = graphs.concatenate_inputs_and_outputs(iter([spec, spec]))
    session = session_for(graph_def, init_op)
    fetches = [names[spec.out_names[0]] for names in outputs]
    feeds = {inputs[0]["x:0"]: 1.0, inputs[1]["x:0"]: 5.0}
    assert [session.run(fetches, feeds) for _ in range(2)] == [[2, 6], [3, 7]]


def powers():
    with tf.Graph().as_default() as graph:
        x, y = (v1.placeholder(tf.float32, name=name) for name in "xy")
        outputs = [tf.add(x**2, y**2, name="squares"), tf.add(x**3, y**3, name="cubes")]
    return graphs.graph_to_function_def(
        graph, graph.get_operations(), [x, y], outputs, name="powers"
    )


def test_a_functions_graph_is_called_or_run_in_a_session():
    function = graphs.function_def_to_graph(powers())
    assert function.name == "powers"
    assert [result.numpy() for result in function(2.0, tf.constant(3.0))] == [13, 35]
    assert [x.name for x in function.outputs] == ["squares:0", "cubes:0"]
    assert session_for(function).run(["squares:0", "cubes:0"], {"x:0": 2, "y:0": 3}) == [13, 35]
    with pytest.raises(TypeError, match="takes 2 arguments"):
        function(1.0)


def test_shapes_are_inferred():
    assert graphs.function_def_to_graph(powers()).outputs[0].shape.rank is None
    function = graphs.function_def_to_graph(powers(), [tf.TensorShape([7]), (5, None)])
    assert [list(x.shape) for x in function.inputs] == [[7], [5, None]]
    assert list(function.outputs[1].shape) == [5, 7]
    recorded = tf.function(lambda x: x[0]).get_concrete_function(tf.TensorSpec([4, 2])).function_def
    assert list(graphs.function_def_to_graph(recorded).outputs[0].shape) == [2]
    for convert in (graphs.function_def_to_graph, graphs.function_def_to_graph_def):
        with pytest.raises(ValueError, match="input_shapes"):
            convert(powers(), [[5]])
        for wrong in ((None,), (powers(), {(5,), (6,)}), (v1.GraphDef(),)):
            with pytest.raises(TypeError):
                convert(*wrong)


def test_names_follow_the_signatures_of_the_installed_ops():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, name="x")
        values, vectors = tf.raw_ops.SelfAdjointEigV2(input=x, name="eig")
        parts = tf.raw_ops.IdentityN(input=[vectors, values], name="both")
    fdef = graphs.graph_to_function_def(graph.as_graph_def(), None, iter(["x:0"]), ["x", parts[1]])
    assert [node.input for node in fdef.node_def] == [["x"], ["eig:v:0", "eig:e:0"]]
    assert [fdef.ret[arg.name] for arg in fdef.signature.output_arg] == ["x", "both:output:1"]

    graph_def, names = graphs.function_def_to_graph_def(fdef)
    assert [node.input for node in graph_def.node] == [[], ["x:0"], ["eig:1", "eig:0"]]
    assert "shape" not in graph_def.node[0].attr
    assert names == {
        **{"x": "x:0", "eig:e:0": "eig:0", "eig:v:0": "eig:1"},
        **{"both:output:0": "both:0", "both:output:1": "both:1"},
        **{name: name for name in ("^x", "^eig", "^both")},
    }
    with pytest.raises(ValueError, match="neither in the function's body"):
        graphs.graph_to_function_def(graph, ["both"], [x], parts)
    for wrong in ((None, [], [], []), (graph, None, None, parts), (graph, None, x, parts)):
        with pytest.raises(TypeError):
            graphs.graph_to_function_def(*wrong)


def test_nested_functions_come_from_the_context_or_the_library():
    inner = tf.function(lambda x: tf.cond(x > 0, lambda: x * 2, lambda: -x))
    outer = tf.function(lambda x: inner(x) + 1).get_concrete_function(tf.TensorSpec([]))
    assert graphs.function_def_to_graph(outer.function_def)(3.0) == [7]

    fdef = function_pb2.FunctionDef.FromString(outer.function_def.SerializeToString())
    next(node for node in fdef.node_def if "f" in node.attr).attr["f"].func.name = "helper"
    with pytest.raises(ValueError, match=r"'helper'.*library="):
        graphs.function_def_to_graph(fdef)
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32)
        helper = graphs.graph_to_function_def(*(graph, None, [x], [x * 10]), name="helper")
    for library in ([helper], function_pb2.FunctionDefLibrary(function=[helper])):
        function = graphs.function_def_to_graph(fdef, library=library)
        assert function(3.0) == session_for(function).run(function.outputs, {"x:0": 3}) == [31]


def test_control_edges_and_arguments_attributes_are_kept():
    variable = tf.Variable(1)

    @tf.function
    def assigns(given):
        assign = variable.assign(3, name="assign", read_value=False)
        with tf.control_dependencies([given, assign]):
            tf.constant(3.0, name="y")
        return 4.0

    fdef = assigns.get_concrete_function(tf.constant(1.0)).function_def
    fdef.arg_attr[0].attr["_note"].s = b"kept"
    graph = graphs.to_tf_graph(graphs.function_def_to_graph(fdef))
    assert {op.name for op in graph.get_operation_by_name("y").control_inputs} == {
        "assign",
        "given",
    }
    assert graph.get_operation_by_name("given").get_attr("_note") == b"kept"


def test_a_control_output_runs():
    @tf.function
    def checks(x):
        tf.debugging.assert_positive(x, message="not positive")
        return x

    function = graphs.function_def_to_graph(
        checks.get_concrete_function(tf.TensorSpec([])).function_def
    )
    assert function(1.0) == [1]
    with pytest.raises(tff.ExecutionError, match="not positive"):
        function(-1.0)
