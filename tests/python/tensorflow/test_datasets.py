"""`tf.data` datasets as arguments, inside computations and as results."""

import collections
import dataclasses
import itertools
import typing

import numpy as np
import pytest
import tensorflow as tf

import hansa as tff
from hansa.backends.native import ExecutionContext
from hansa.tensorflow import _datasets

Dataset = tf.data.Dataset
Ordered = collections.OrderedDict
computation = tff.tensorflow.computation
NUMBERS = tff.SequenceType(np.int64)


class Pair(typing.NamedTuple):
    y: object
    x: object


@dataclasses.dataclass
class Record:
    y: object
    x: object


@computation(NUMBERS)
def first_five(numbers):
    return numbers.take(5).batch(5).get_single_element()


@tff.federated_computation(tff.type_at_clients(NUMBERS))
def first_five_each(data):
    return tff.federated_map(first_five, data)


def lookup():
    numbers = tf.range(5, dtype=tf.int64)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(numbers, -numbers), 9)
    return Dataset.range(3, 8).map(table.lookup)


NATIVE = {
    "endless": lambda: Dataset.range(2).repeat(),
    "pipeline": lambda: Dataset.range(9).filter(lambda i: i % 2 == 0).map(tf.square).prefetch(1),
    "seeded_shuffle": lambda: Dataset.range(9).shuffle(9, seed=3),
    "cache": lambda: Dataset.range(9).cache(),
    "table": lookup,
    "window": lambda: Dataset.range(9).window(2, 3, 2).flat_map(lambda window: window),
}
FOREIGN = {
    "generator": lambda: Dataset.from_generator(
        itertools.count, output_signature=tf.TensorSpec([], tf.int64)
    ),
    "py_function": lambda: Dataset.range(9).map(
        lambda i: tf.ensure_shape(tf.py_function(lambda n: n.numpy() + 1, [i], tf.int64), []),
        num_parallel_calls=2,
    ),
}


@pytest.mark.parametrize("name", [*NATIVE, *FOREIGN])
def test_a_dataset_gives_what_tensorflow_gives(name):
    make = {**NATIVE, **FOREIGN}[name]
    expected = list(make().take(5).as_numpy_iterator())
    dataset = make()
    with tff.framework.get_context_stack().install(ExecutionContext(threads=4)):
        for _ in range(2):
            assert np.array(first_five_each([dataset] * 6)).tolist() == [expected] * 6
    assert _datasets._known[dataset].needs_tensorflow == (name in FOREIGN)


def test_files_are_read_by_tensorflow(tmp_path):
    (tmp_path / "lines").write_text("1\n2\n")
    lines = tf.data.TextLineDataset(str(tmp_path / "lines"))
    assert first_five(lines.map(lambda s: tf.strings.to_number(s, tf.int64))).tolist() == [1, 2]
    assert first_five(Dataset.range(2).cache(str(tmp_path / "cache"))).tolist() == [0, 1]


def test_a_large_dataset_is_not_copied(monkeypatch):
    monkeypatch.setattr(_datasets, "_GRAPH_BYTES", 4000)
    dataset = Dataset.from_tensor_slices(np.arange(1000)).skip(998)
    assert first_five(dataset).tolist() == [998, 999]
    assert _datasets._known[dataset].needs_tensorflow


def test_captured_state_is_read_anew_on_each_call():
    offset = tf.Variable(0, dtype=tf.int64)
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    by_variable = Dataset.range(1).map(lambda i: i + offset)
    by_table = Dataset.range(1).map(lambda i: tf.ensure_shape(table.lookup(i), []))
    assert [first_five(by_variable), first_five(by_table)] == [0, 0]
    offset.assign(4)
    table.insert(np.int64(0), np.int64(7))
    assert [first_five(by_variable), first_five(by_table)] == [4, 7]


def test_a_shuffle_differs_by_client_and_round_and_follows_the_seed():
    dataset = Dataset.range(1000).shuffle(1000)

    def two_rounds(seed):
        with tff.framework.get_context_stack().install(ExecutionContext(seed=seed)):
            return [tuple(five) for _ in range(2) for five in first_five_each([dataset] * 2)]

    assert len(set(two_rounds(1))) == 4
    assert two_rounds(1) == two_rounds(1) != two_rounds(2)


def test_a_shuffle_follows_the_seed_under_the_sequence_operators_too():
    source = Dataset.range(100).shuffle(100)
    through_python = tff.simulation.datasets.ClientData.from_clients_and_tf_fn(
        ["a"], lambda _: source
    )
    through_python._can_be_traced = False
    append = computation(lambda digest, x: (digest * 101 + x) % 1_000_000_007, np.int64, np.int64)
    twice = computation(lambda numbers: numbers.repeat(2), NUMBERS)

    @tff.federated_computation(NUMBERS)
    def digests(numbers):
        loaded = through_python.dataset_computation("a")
        forms = (numbers, twice(numbers), loaded)
        return [tff.sequence_reduce(form, np.int64(0), append) for form in forms]

    def two_rounds(seed):
        with tff.framework.get_context_stack().install(ExecutionContext(seed=seed)):
            return [digest for _ in range(2) for digest in digests(source)]

    assert len(set(two_rounds(1))) == 6
    assert two_rounds(1) == two_rounds(1) != two_rounds(2)


def test_the_graphs_that_are_kept_are_bounded_and_go_with_their_datasets():
    budget = _datasets._Budget(10)
    first, second = Dataset.range(1), Dataset.range(2)
    assert budget.take(6, first)
    assert not budget.take(6, second)
    del first
    assert budget.take(6, second)


@pytest.mark.parametrize("declared", [Pair, Ordered, Record])
@pytest.mark.parametrize(
    "given", [Pair, Ordered, lambda y, x: {"x": x, "y": y}, lambda y, x: (y, x)]
)
def test_fields_out_of_alphabetical_order_keep_their_values(declared, given):
    batches = tff.SequenceType(declared(y=np.int32, x=np.int32))

    @computation(batches)
    def difference(dataset):
        def step(total, element):
            fields = element._asdict() if declared is Pair else element
            return total + fields["y"] - fields["x"]

        return dataset.reduce(0, step)

    def make():
        return Dataset.from_tensor_slices(given(y=[10, 20], x=[1, 2]))

    assert difference(make()) == 27
    assert computation(lambda: difference(make()))() == 27
    assert difference([(10, 1), (20, 2)]) == 27


@pytest.mark.parametrize("container", [Pair, Ordered])
def test_a_result_is_a_dataset_with_its_containers(container):
    make = computation(lambda: Dataset.from_tensor_slices(container(y=[1, 2], x=["a", "b"])))
    assert str(make.type_signature) == "( -> <y=int32,x=str>*)"
    result = make()
    assert isinstance(result, Dataset)
    assert list(result.as_numpy_iterator()) == [container(y=1, x=b"a"), container(y=2, x=b"b")]
    assert len(result.batch(2)) == 1


def test_empty_and_endless_results():
    assert list(computation(lambda: Dataset.range(0))()) == []
    endless = computation(lambda: Dataset.range(2).repeat())()
    assert list(endless.take(3).as_numpy_iterator()) == [0, 1, 0]
    assert first_five(endless).tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("make", "field"),
    [
        (lambda: Dataset.from_tensor_slices(tf.sparse.from_dense([[1, 0], [2, 3]])), "values"),
        (lambda: Dataset.from_tensors(tf.ragged.constant([[1], [2, 3]])), "flat_values"),
    ],
)
def test_sparse_and_ragged_elements_are_structs(make, field):
    total = computation(lambda x: tf.reduce_sum(getattr(x, field)))
    add_up = tff.federated_computation(lambda data: tff.sequence_sum(tff.sequence_map(total, data)))
    assert add_up(make()) == 6


def test_a_fault_names_the_client_and_the_field():
    batches = tff.SequenceType(Ordered(y=np.int32, x=(np.float32, [2])))
    count = tff.federated_computation(
        lambda data: tff.federated_map(
            computation(lambda d: d.reduce(0, lambda n, _: n + 1)), data
        ),
        tff.type_at_clients(batches),
    )
    good = Dataset.from_tensors(Ordered(y=1, x=[1.0, 2.0]))
    with pytest.raises(
        TypeError, match=r"client '1'.*\.x: expected float32\[2\], got float32\[1\]"
    ):
        count([good, Dataset.from_tensors(Ordered(y=1, x=[1.0]))])

    def broken():
        raise KeyError("no such file")
        yield

    failing = Dataset.from_generator(broken, output_signature=good.element_spec)
    with pytest.raises(tf.errors.OpError, match="no such file") as caught:
        count([good, failing])
    assert "client '1'" in "".join(caught.value.__notes__)


def test_elements_that_break_their_spec_are_an_error():
    lying = tf.data.experimental.from_variant(
        tf.data.experimental.to_variant(Dataset.from_tensors([1, 2])), tf.TensorSpec([], tf.int64)
    )
    with pytest.raises(tff.ExecutionError, match=r"expected int64 .* got int32\[2\]"):
        first_five(lying)


def test_a_dataset_is_no_tensor():
    with pytest.raises(TypeError, match=r"expected int64, got int64\*"):
        computation(lambda x: x, np.int64)(Dataset.range(2))
