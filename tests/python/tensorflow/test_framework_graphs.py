"""The part of `hansa.framework` that works on TensorFlow's graphs."""

import collections
import operator

import numpy as np
import pytest
import tensorflow as tf

import hansa as tff
from hansa import framework
from hansa.structure import Struct

Ordered = collections.OrderedDict
Session = tf.compat.v1.Session
computation = tff.tensorflow.computation


def serialized(fn, *types):
    return framework.serialize_computation(computation(fn, *types))


def run(proto, *args):
    return framework.deserialize_computation(proto)(*args)


def compiled(build):
    """The computation for a graph with no parameter."""
    with tf.Graph().as_default() as graph:
        result = build()
    spec, binding = framework.capture_result_from_graph(result, graph)
    return framework.CompiledComputation(
        framework.SerializedComputation.from_graph(
            tff.FunctionType(None, spec), graph.as_graph_def(), result=binding
        )
    )


def test_stamping_gives_placeholders_and_their_binding():
    graph = tf.Graph()
    spec = Ordered(a=(tf.int32, [None]), b=tff.SequenceType(Ordered(y=tf.bool, x=tf.string)), c=())
    value, binding = framework.stamp_parameter_in_graph("foo", spec, graph)
    assert isinstance(value, Struct)
    assert (value.a.graph, value.a.op.type, value.a.shape.as_list()) == (
        graph,
        "Placeholder",
        [None],
    )
    assert value.b.element_spec == Ordered(
        y=tf.TensorSpec([], tf.bool), x=tf.TensorSpec([], tf.string)
    )
    a, b, c = binding.struct.element
    assert [x.WhichOneof("binding") for x in (a, b, c)] == ["tensor", "sequence", "struct"]
    assert a.tensor.tensor_name == value.a.name == "foo_a:0"
    assert graph.get_tensor_by_name(b.sequence.variant_tensor_name).dtype == tf.variant
    assert framework.stamp_parameter_in_graph("foo", None, graph) == (None, None)


def test_capturing_binds_an_identity_of_each_part():
    with tf.Graph().as_default() as graph:
        result = Ordered(b=[tf.constant(1), 2.0], a=tf.Variable([1.0]), d=tf.data.Dataset.range(2))
    spec, binding = framework.capture_result_from_graph(result, graph)
    assert str(spec) == "<b=<int32,float32>,a=float32[1],d=int64*>"
    assert (spec.python_container, spec.b.python_container) == (Ordered, list)
    bound = graph.get_tensor_by_name(binding.struct.element[0].struct.element[0].tensor.tensor_name)
    assert (bound.op.type, bound.op.inputs[0].name) == ("Identity", "Const:0")
    with pytest.raises(ValueError, match="another graph"):
        framework.capture_result_from_graph(result["b"], tf.Graph())


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda g: framework.stamp_parameter_in_graph(None, tf.int32, g)),
        (TypeError, lambda g: framework.stamp_parameter_in_graph("x", tf.int32, None)),
        (ValueError, lambda g: framework.stamp_parameter_in_graph("x", tff.type_at_server(()), g)),
        (TypeError, lambda g: framework.capture_result_from_graph(None, g)),
        (TypeError, lambda g: framework.capture_result_from_graph(1, None)),
        (TypeError, lambda g: framework.deserialize_and_call_tf_computation(None, 1, g)),
    ],
)
def test_wrong_arguments(error, call):
    with pytest.raises(error):
        call(tf.Graph())


def counter(start):
    variable = tf.Variable(start, name="count")
    return variable.assign_add(1)


def test_a_call_in_a_graph_gives_its_init_op_and_result():
    proto = serialized(counter, tf.int32)
    graph = tf.Graph()
    with graph.as_default():
        ten = tf.constant(10)
    first_init, first = framework.deserialize_and_call_tf_computation(proto, ten, graph)
    second_init, second = framework.deserialize_and_call_tf_computation(proto, 20, graph)
    with Session(graph=graph) as session:
        session.run([first_init, second_init])
        assert [session.run([first, second]) for _ in range(2)] == [[11, 21], [12, 22]]


def test_chained_calls_run_each_stateful_op_once():
    proto, graph = serialized(counter, tf.int32), tf.Graph()
    init_op, first = framework.deserialize_and_call_tf_computation(proto, 0, graph)
    no_init_op, second = framework.deserialize_and_call_tf_computation(proto, first, graph)
    assert no_init_op is None
    with Session(graph=graph) as session:
        session.run(init_op)
        assert session.run([first, second]) == [1, 2]


def test_datasets_and_structs_pass_between_calls():
    make = serialized(lambda n: Ordered(data=tf.data.Dataset.range(n), n=n), tf.int64)
    total = serialized(lambda d: d.reduce(np.int64(0), operator.add), tff.SequenceType(tf.int64))
    graph = tf.Graph()
    init_op, made = framework.deserialize_and_call_tf_computation(make, 5, graph)
    _, result = framework.deserialize_and_call_tf_computation(total, made.data, graph)
    assert init_op is None
    assert Session(graph=graph).run([result, made.n]) == [10, 5]


def test_functions_of_one_name_do_not_clash():
    def named_f(factor):
        function = tf.function(lambda x: x * factor)
        proto = serialized(lambda x: function(x), tf.int32)
        program = proto.tensorflow
        graph_def = tff.graph.unpack_graph_def(program.graph_def)
        graph_def.library.function[0].signature.name = "f"
        next(node for node in graph_def.node if "f" in node.attr).attr["f"].func.name = "f"
        return framework.SerializedComputation.from_graph(
            tff.types.deserialize_type(proto.type),
            graph_def,
            parameter=program.parameter,
            result=program.result,
        )

    graph = tf.Graph()
    results = [
        framework.deserialize_and_call_tf_computation(named_f(n), 1, graph)[1] for n in (2, 3)
    ]
    assert Session(graph=graph).run(results) == [2, 3]


def test_a_call_in_a_graph_checks_its_argument():
    call, graph = framework.deserialize_and_call_tf_computation, tf.Graph()
    for proto, argument in ((serialized(lambda: 1), 1), (serialized(counter, tf.int32), None)):
        with pytest.raises(TypeError, match="takes"):
            call(proto, argument, graph)
    with pytest.raises(TypeError, match="expected int32, got float32"):
        call(serialized(counter, tf.int32), 1.5, graph)
    with pytest.raises(ValueError, match="TensorFlow computation"):
        call(framework.serialize_computation(tff.federated_computation(lambda: 1)), None, graph)


def test_embedded_results_have_numpy_and_device():
    proto = serialized(lambda a, b: {"sum": a + b, "text": "x"}, tf.int32, tf.int32)
    for device in (None, "/CPU:0", tf.config.list_logical_devices("CPU")[0]):
        embedded = framework.embed_tensorflow_computation(proto, device=device)
        result = embedded(Struct.named(a=tf.constant(10), b=20))
        assert dir(result) == ["sum", "text"]
        assert (result.sum.numpy(), result.text.numpy()) == (30, b"x")
        assert result.sum.device == "/job:localhost/replica:0/task:0/device:CPU:0"


def test_embedded_computations_take_datasets_and_keep_no_state():
    take = serialized(lambda d: d.take(2), tff.SequenceType(tf.int64))
    taken = framework.embed_tensorflow_computation(take)(tf.data.Dataset.range(9).repeat())
    assert [x.numpy() for x in taken] == [0, 1]
    count = framework.embed_tensorflow_computation(serialized(counter, tf.int32))
    assert [count(1).numpy(), count(count(1)).numpy()] == [2, 3]


def test_embedding_refuses_before_it_runs():
    embed, proto = framework.embed_tensorflow_computation, serialized(counter, tf.int32)
    for wrong in (None, computation(lambda: 1), framework.Reference("x", tf.int32).proto):
        with pytest.raises(TypeError):
            embed(wrong)
    with pytest.raises(TypeError, match="type"):
        embed(proto, tff.FunctionType(tf.float32, tf.int32))
    with pytest.raises(ValueError, match="CPU:0"):
        embed(proto, device="/TPU:7")
    with pytest.raises(TypeError):
        embed(proto)()


def test_counts():
    assert framework.count_tensorflow_ops_in(compiled(lambda: tf.constant(0) + tf.constant(1))) == 4

    def two_calls(x):
        variable = tf.Variable(0)
        step = tf.function(lambda y: y + variable.assign_add(1))
        return step(step(x))

    traced = computation(two_calls, tf.int32)
    assert framework.count_tensorflow_variables_in(traced.to_building_block()) == 1
    assert (
        framework.count_tensorflow_variables_in(compiled(lambda: tf.constant(0, name="variable")))
        == 0
    )
    twice = tff.federated_computation(lambda x: traced(traced(x)), tf.int32).to_building_block()
    assert framework.count_tensorflow_variables_under(twice) == 2
    ops = framework.count_tensorflow_ops_in(traced.to_building_block())
    assert framework.count_tensorflow_ops_under(twice) == 2 * ops


def test_device_placements():
    def build():
        with tf.device("/cpu:0"):
            placed = tf.constant(0)
        return placed + tf.constant(1)

    assert framework.get_device_placement_in(compiled(build)) == {"/device:CPU:0": 1, "": 3}


@pytest.mark.parametrize(
    "count",
    [
        framework.count_tensorflow_ops_in,
        framework.count_tensorflow_variables_in,
        framework.get_device_placement_in,
    ],
)
def test_counts_take_only_compiled_building_blocks(count):
    for wrong in (None, computation(lambda: 1), serialized(lambda: 1)):
        with pytest.raises(TypeError):
            count(wrong)
    with pytest.raises(ValueError, match="tensorflow"):
        count(framework.Reference("x", tf.int32))


def test_pruning_drops_only_what_is_not_needed():
    def wasteful(x):
        tf.function(lambda: tf.constant(0) * 2)()
        return counter(x)

    def ops(proto):
        return framework.count_tensorflow_ops_in(framework.CompiledComputation(proto))

    proto = serialized(wasteful, tf.int32)
    pruned = framework.prune_tensorflow_proto(proto)
    assert ops(pruned) == ops(framework.prune_tensorflow_proto(pruned)) < ops(proto)
    assert not tff.graph.unpack_graph_def(pruned.tensorflow.graph_def).library.function
    assert run(pruned, 1) == 2


def test_grappler_is_disabled_in_every_call():
    inner = tf.function(lambda x: x + 1)
    proto = serialized(tf.function(lambda x: inner(x)), tf.int32)
    disabled = framework.disable_grappler_for_partitioned_calls(proto)
    graph_def = tff.graph.unpack_graph_def(disabled.tensorflow.graph_def)
    nodes = [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]
    configs = [
        tf.compat.v1.ConfigProto.FromString(node.attr["config_proto"].s)
        for node in nodes
        if node.op == "PartitionedCall"
    ]
    assert [c.graph_options.rewrite_options.disable_meta_optimizer for c in configs] == [True] * 2
    assert run(disabled, 1) == 2


def test_op_checks_look_inside_functions():
    proto = serialized(tf.function(lambda: tf.constant(1)))
    framework.check_allowed_ops(proto, iter(["Const", "PartitionedCall", "Identity"]))
    framework.check_no_disallowed_ops(proto, frozenset(["ShardedFilename"]))
    error = framework.DisallowedOpInTensorFlowComputationError
    with pytest.raises(error, match="Const, PartitionedCall"):
        framework.check_allowed_ops(proto, ["Identity"])
    with pytest.raises(error) as caught:
        framework.check_no_disallowed_ops(proto, {"Const", "Add"})
    assert caught.value.ops == {"Const"}
    for names in (None, "Const", [1]):
        with pytest.raises(TypeError):
            framework.check_allowed_ops(proto, names)


@pytest.mark.parametrize(
    "tool",
    [
        framework.prune_tensorflow_proto,
        framework.disable_grappler_for_partitioned_calls,
        lambda proto: framework.check_allowed_ops(proto, ["Const"]),
        lambda proto: framework.check_no_disallowed_ops(proto, ["Const"]),
    ],
)
def test_graph_tools_take_only_serialized_local_computations(tool):
    block = computation(lambda: 1).to_building_block()
    for wrong in (None, block, framework.Reference("x", tf.int32).proto):
        with pytest.raises(TypeError):
            tool(wrong)
    with pytest.raises(ValueError, match="omputation"):
        tool(block.proto[:-3])


def test_operators():
    negate, spec = framework.create_unary_operator(tf.negative, tf.int32)
    assert (str(spec), run(negate, 2)) == ("(int32 -> int32)", -2)
    pair = tff.to_type(Ordered(a=tf.int32, b=tf.float32))
    add, spec = framework.create_binary_operator(
        lambda x, y: tff.structure.map_structure(tf.add, x, y), pair
    )
    assert str(spec) == f"(<{pair},{pair}> -> {pair})"
    assert run(add, (1, 2.0), (3, 4.0)) == Ordered(a=4, b=6.0)
    scale, _ = framework.create_binary_operator(operator.mul, (tf.int32, [2]), tf.int32)
    assert run(scale, [1, 2], 3).tolist() == [3, 6]
    one, spec = framework.create_computation_for_py_fn(lambda: 1, None)
    assert (str(spec), run(one)) == ("( -> int32)", 1)
    for arguments in ((None, tf.int32), (tf.add, None), (tf.add, tff.SequenceType(tf.int32))):
        with pytest.raises(TypeError):
            framework.create_binary_operator(*arguments)


def test_an_operator_with_upcast():
    create = framework.create_binary_operator_with_upcast
    first = Ordered(a=(tf.float32, [2]), b=tf.int32)
    by_scalar, spec = create(tf.multiply, tff.StructType([first, tf.int32]))
    assert str(spec.result) == "<a=float32[2],b=int32>"
    np.testing.assert_equal(dict(run(by_scalar, ([1, 2], 3), 2)), {"a": [2, 4], "b": 6})
    by_struct, _ = create(tf.add, tff.StructType([first, first]))
    np.testing.assert_equal(dict(run(by_struct, ([1, 2], 3), ([1, 1], 1))), {"a": [2, 3], "b": 4})
    with pytest.raises(TypeError):
        create(tf.add, tff.StructType([first, [tf.int32]]))


def test_a_traced_computation_is_curried():
    add = computation(lambda a, b: a + b, tf.int32, tf.int32)
    curried = framework.get_curried(tff.to_value(add.to_building_block(), None))
    assert str(curried.type_signature) == "(int32 -> (int32 -> int32))"
    named, changed = framework.replace_compiled_computations_names_with_unique_names(curried.comp)
    assert (str(named), changed) == ("(arg0 -> (arg1 -> comp#1(<arg0,arg1>)))", True)


def test_tensor_specs_of_a_type():
    specs = tff.types.type_to_tf_tensor_specs(
        tff.to_type(Ordered(b=np.str_, a=[(np.int32, [None])]))
    )
    assert specs == Ordered(b=tf.TensorSpec([], tf.string), a=[tf.TensorSpec([None], tf.int32)])
