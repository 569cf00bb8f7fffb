"""`hansa.tensorflow.computation`."""

import collections
import dataclasses
import subprocess
import sys
import typing

import numpy as np
import pytest
import tensorflow as tf

import hansa as tff
from hansa.structure import Struct

Ordered = collections.OrderedDict
computation = tff.tensorflow.computation


class Pair(typing.NamedTuple):
    y: object
    x: object


@dataclasses.dataclass
class Record:
    y: object
    x: object


@pytest.mark.parametrize(
    ("spec", "printed"),
    [
        (tf.int32, "int32"),
        (tf.bfloat16, "bfloat16"),
        ((tf.float32, tf.TensorShape([None, 2])), "float32[?,2]"),
        (tf.TensorSpec([None], tf.string), "str[?]"),
        ({"b": tf.bool, "a": [tf.TensorSpec([2], tf.int64)]}, "<b=bool,a=<int64[2]>>"),
        (tf.data.DatasetSpec(Ordered(y=tf.TensorSpec([]), x=tf.int32)), "<y=float32,x=int32>*"),
        (
            tf.SparseTensorSpec([4, 5]),
            "<indices=int64[?,2],values=float32[?],dense_shape=int64[2]>",
        ),
        (
            tf.RaggedTensorSpec([2, None, 3], tf.int32, ragged_rank=1),
            "<flat_values=int32[?,3],nested_row_splits=<int64[?]>>",
        ),
    ],
)
def test_specs_are_types(spec, printed):
    assert str(tff.to_type(spec)) == printed
    assert str(computation(lambda x: x, tff.to_type(spec)).type_signature.parameter) == printed


@pytest.mark.parametrize("spec", [tf.variant, tf.qint8, tf.OptionalSpec(tf.TensorSpec([]))])
def test_other_specs_are_refused(spec):
    with pytest.raises(TypeError):
        tff.to_type(spec)


def test_call_forms():
    @computation(tf.int32, tf.int32)
    def add(a, b):
        return a + b

    assert str(add.type_signature) == "(<a=int32,b=int32> -> int32)"
    assert add(1, b=2) == add(tf.constant(1), tf.Variable(2)) == 3
    assert computation(tf.function(lambda a, b: a * b), tf.int32, tf.int32)(2, 4) == 8
    assert tff.tf_computation(lambda: 10)() == 10


def test_a_polymorphic_computation_is_traced_once_per_type():
    seen = []

    @computation
    def double(x):
        seen.append(x.dtype)
        return x + x

    assert [double(1), double(tf.constant(2)), double(0.5), double("a")] == [2, 4, 1.0, b"aa"]
    assert seen == [tf.int32, tf.float32, tf.string]


@pytest.mark.parametrize("container", [Pair, Record, dict, Ordered])
def test_containers_go_in_and_come_out(container):
    @computation(container(y=np.int32, x=np.float32))
    def same(value):
        assert type(value) is container
        return value

    assert str(same.type_signature.result) == "<y=int32,x=float32>"
    assert same(container(y=1, x=2.0)) == container(y=1, x=2.0)


def test_a_struct_without_a_container_is_a_struct_inside():
    @computation(tff.StructType([("a", np.int32), ("b c", np.int32)]))
    def same(value):
        assert isinstance(value, Struct)
        return value

    assert same([1, 2]) == Ordered([("a", 1), ("b c", 2)])


def test_constants_of_each_kind_are_results():
    eager = tf.constant([1.5])
    constants = computation(lambda: [1, 2.0, True, "a", np.arange(2), eager, ()])
    assert str(constants.type_signature) == "( -> <int32,float32,bool,str,int64[2],float32[1],<>>)"
    np.testing.assert_equal(constants(), [1, 2.0, True, b"a", [0, 1], [1.5], ()])


def test_tensors_of_strings_and_of_bfloat16_are_arguments():
    same = computation(lambda x: x)
    assert same(tf.constant(["a\0", "é"])).tolist() == [b"a\0", "é".encode()]
    assert same(tf.constant("a\0")) == b"a\0"
    assert same(tf.constant([1.5], tf.bfloat16)).astype(float).tolist() == [1.5]


def test_sparse_and_ragged_tensors():
    total = computation(lambda x: tf.sparse.reduce_sum(x), tf.SparseTensorSpec([3], tf.int32))
    assert total(tf.sparse.from_dense([1, 0, 2])) == 3
    sparse = computation(lambda: tf.SparseTensor([[1]], [7], [3]))()
    assert tf.sparse.to_dense(sparse).numpy().tolist() == [0, 7, 0]
    assert computation(lambda x: x * 2)(tf.ragged.constant([[1], [2, 3]])).to_list() == [
        [2],
        [4, 6],
    ]


def test_variables_start_afresh_on_each_call():
    @computation(tf.int32)
    def count(start):
        counter = tf.Variable(start)

        @tf.function
        def add_three():
            for _ in tf.range(3):
                counter.assign_add(1)
            return counter

        return add_three()

    assert [count(10), count(10), count(0)] == [13, 13, 3]


def test_a_variable_made_inside_a_tf_function_is_initialized():
    made = []

    @tf.function
    def scale(x):
        if not made:
            made.append(tf.Variable(3.0))
        return made[0] * x

    assert computation(scale, tf.float32)(2.0) == 6.0


def test_lookup_tables_are_initialized():
    @computation(tf.TensorSpec([None], tf.string))
    def ids(words):
        entries = tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.constant([0, 1], tf.int64))
        return tf.lookup.StaticVocabularyTable(entries, num_oov_buckets=1).lookup(words)

    assert ids(["b", "z", "a"]).tolist() == [1, 2, 0]


@computation(tf.int32)
def add_one_by_variable(x):
    variable = tf.Variable(x, name="shared")
    return tf.function(lambda: variable.assign_add(1))()


def test_each_nested_call_has_its_own_variables():
    @computation(tf.int32)
    def outer(x):
        once = add_one_by_variable(x)
        return once, add_one_by_variable(once), add_one_by_variable(10), tf.Variable(once)

    assert outer(1) == (2, 3, 11, 2)
    assert computation(lambda x: [outer(x)[1], outer(x + 5)[1]], tf.int32)(0) == [2, 7]


def test_a_computation_is_called_inside_functions_and_datasets():
    @computation(tf.int32)
    def outer(x):
        mapped = tf.data.Dataset.range(3, output_type=tf.int32).map(
            lambda i: add_one_by_variable(i)
        )
        total = mapped.reduce(0, lambda a, b: a + b)
        return tf.function(lambda y: add_one_by_variable(y))(x), total

    assert outer(1) == (2, 6)


def test_a_nested_call_keeps_containers_and_shapes():
    inner = computation(lambda x: Pair(y=tf.ensure_shape(x, [2]), x=()), (tf.int32, [None]))

    @computation((tf.int32, [None]))
    def outer(x):
        result = inner(x)
        assert isinstance(result, Pair)
        return result.y

    assert str(outer.type_signature.result) == "int32[2]"


def test_it_is_mapped_over_the_clients():
    @tff.federated_computation(tff.type_at_clients(tf.int32))
    def total(xs):
        return tff.federated_sum(tff.federated_map(computation(lambda x: x * x), xs))

    assert total([tf.constant(1), 2, 3]) == 14


def test_a_wrong_argument_shows_the_line_the_path_and_both_types():
    inner = computation(lambda pair: pair, Pair(y=tf.int32, x=tf.int32))
    message = r"at argument\.x: expected int32, got float32\n  at .*test_tracing.py:\d+: .*inner"
    with pytest.raises(TypeError, match=message):
        computation(lambda x: inner(Pair(y=1, x=x)), tf.float32)
    with pytest.raises(TypeError, match=message):
        inner(Pair(y=1, x=tf.constant(1.0)))


def test_what_cannot_be_traced_is_refused():
    with pytest.raises(TypeError, match="federated_map"):
        computation(lambda x: x, tff.type_at_clients(tf.int32))
    with pytest.raises(TypeError, match=r"at result\[1\]: .* got NoneType"):
        computation(lambda: (1, None))
    with pytest.raises(TypeError, match="keys"):
        computation(lambda: {1: 2})
    with pytest.raises(ValueError, match="returned None"):
        computation(lambda: None)
    federated = tff.federated_computation(lambda x: x, tf.int32)
    with pytest.raises(ValueError, match="only other local computations"):
        computation(lambda: federated(1))
    outside = tf.data.Dataset.range(2)
    with pytest.raises(TypeError, match="pass it as an argument"):
        computation(lambda: outside)
    with pytest.raises(TypeError, match="no contents"):
        tf.function(lambda x: add_one_by_variable(x), autograph=False)(tf.constant(1))


def test_a_graph_level_seed_is_refused_and_an_ops_own_is_kept():
    def seeded():
        tf.random.set_seed(1)
        return tf.random.uniform([])

    with pytest.raises(ValueError, match="graph-level random seed"):
        computation(seeded)
    own = computation(lambda: tf.random.uniform([], seed=5))
    free = computation(lambda: tf.random.uniform([4]))
    assert own() == own()
    assert (free() != free()).any()


def test_transform_args_and_result():
    given = Pair(y=[tf.constant(1), "a"], x={"v": tf.Variable([2.0])})
    for transform in (tff.tensorflow.transform_args, tff.tensorflow.transform_result):
        result = transform(given)
        assert isinstance(result.y[0], np.int32)
        assert isinstance(result.x["v"], np.ndarray)
        assert result == Pair(y=[1, "a"], x={"v": [2.0]})


def test_tensorflow_is_imported_on_first_use_and_named_if_absent():
    script = f"""
import sys
sys.path[:] = {sys.path!r}
sys.modules["tensorflow"] = None
import hansa.framework, hansa.graph, hansa.tensorflow, hansa.test
proto, _ = hansa.framework.create_constant(3, hansa.TensorType(hansa._numpy.dtype_of(3)))
print(hansa.framework.embed_tensorflow_computation(proto)().numpy())
hansa.tensorflow.computation(lambda: 1)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "3\n"
    assert "pip install tensorflow" in run.stderr.splitlines()[-1]


def test_text_is_split_cut_and_padded():
    def pad(lines):
        return tf.strings.split(lines)[:, :2].to_tensor("-")

    lines = tf.constant(["a b c", "", "d"])
    assert computation(pad)(lines).tolist() == pad(lines).numpy().tolist()
