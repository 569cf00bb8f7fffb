"""Arrays, sequences and clients on their way in and out, good and bad."""

import collections
import gc
import inspect
import itertools
import weakref

import numpy as np
import pytest

import hansa as tff
from hansa import _context
from hansa._values import LazyClients

BATCH = collections.OrderedDict(x=(np.float32, [None]), y=np.int32)
DATA = tff.type_at_clients(tff.SequenceType(BATCH))


def identity(spec):
    return tff.federated_computation(lambda value: value, spec)


@tff.federated_computation(DATA)
def total(data):
    sums = tff.sequence_map(tff.local_computation(lambda batch: batch["x"].sum()), data)
    return tff.federated_sum(tff.sequence_sum(sums))


@pytest.mark.parametrize("dtype", [*"?bhilBHILefdFD"])
def test_every_dtype_crosses(dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    result = identity((array.dtype, [None, 3]))(array)
    assert result.dtype == array.dtype
    np.testing.assert_array_equal(result, array)


def test_strings_keep_their_bytes():
    result = identity((np.str_, [3]))(["é", b"\xff\x00", ""])
    assert result.tolist() == ["é".encode(), b"\xff\x00", b""]
    assert identity(np.str_)(np.str_("a")) == b"a"


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a.T,
        lambda a: a[::-1, ::3],
        lambda a: a[:0],
        lambda a: a.astype(">f4"),
        lambda a: np.broadcast_to(a[0], (7, 40)),
        lambda a: np.ma.array(a),
        unaligned,
    ],
)
def test_any_layout_crosses(view):
    array = view(np.arange(1600, dtype=np.float32).reshape(40, 40))
    result = tff.local_computation(lambda x: x + 1, (np.float32, [None, None]))(array)
    np.testing.assert_array_equal(result, array + 1)


def test_a_boolean_is_zero_or_one_whatever_its_byte():
    flags = np.array([0, 2, 255], np.uint8).view(np.bool_)
    assert tff.local_computation(lambda x: x.sum())(flags) == 2


def test_results_share_no_memory_with_arguments_constants_or_each_other():
    array = np.ones(4096, np.float32)
    run = tff.local_computation(lambda x: (x, x * 2, np.ones(4096, np.float32), x))
    for _ in range(2):
        results = run(array)
        for result, expected in zip(results, (1, 2, 1, 1), strict=True):
            assert (result == expected).all()
            result += 5
    assert (array == 1).all()


def test_a_large_array_is_read_in_place():
    array = np.zeros(4096, np.float32)

    def later():
        array[0] = 7
        yield 1

    @tff.federated_computation((np.float32, [4096]), tff.SequenceType(np.int32))
    def first(values, steps):
        return tff.local_computation(lambda x, n: x[0] * n)(values, tff.sequence_sum(steps))

    assert first(array, later()) == 7


def test_a_sequence_in_a_result_outlives_its_argument():
    array = np.ones(4096, np.float32)
    sequence = identity(tff.SequenceType((np.float32, [4096])))([array])
    array[:] = 2
    assert next(iter(sequence)).sum() == 4096


def test_client_data_may_be_lists_arrays_or_iterables():
    batches = [{"x": [1.0, 2.0], "y": 0}, {"y": 0, "x": np.ones(1, np.float32)}]
    assert total([batches, iter(batches), collections.deque(batches), []]) == 12
    rows = tff.federated_computation(
        lambda data: tff.sequence_sum(data), tff.type_at_clients(tff.SequenceType(np.int64))
    )
    assert rows(np.arange(6).reshape(2, 3)) == [3, 12]


def test_clients_load_in_turn_and_are_let_go():
    alive, most = weakref.WeakValueDictionary(), []

    def load(position):
        array = alive[position] = np.ones(4096, np.float32)
        most.append(len(alive))
        return [{"x": array, "y": 0}]

    with _context.stack.install(tff.backends.native.ExecutionContext(threads=2)):
        assert total(LazyClients([f"c{i}" for i in range(50)], load)) == 50 * 4096
    assert max(most) <= 2


def test_a_plain_list_takes_the_ids_of_lazy_clients_beside_it():
    ints = tff.type_at_clients(np.int32)
    both = tff.federated_computation(lambda a, b: a + b, ints, ints)
    assert both([1, 2], LazyClients(["a", "b"], lambda position: position)) == [1, 3]


def test_a_sequence_is_read_only_as_far_as_it_is_used():
    endless = identity(tff.SequenceType(np.int32))(itertools.count())
    assert list(itertools.islice(endless, 3)) == [0, 1, 2]
    with pytest.raises(ValueError, match="reads a sequence twice"):
        next(iter(endless))


def test_a_type_error_shows_the_line_the_path_and_both_types():
    run = identity({"model": {"weights": [(np.float32, [2])]}})
    with pytest.raises(TypeError) as caught:
        run({"model": {"weights": [np.zeros(3)]}})
    line = inspect.currentframe().f_lineno - 1
    assert str(caught.value) == (
        "at argument.model.weights[0]: expected float32[2], got float64[3]\n"
        f'  at {__file__}:{line}: run({{"model": {{"weights": [np.zeros(3)]}}}})'
    )


def test_an_error_in_a_trace_shows_the_innermost_line():
    inner = identity({"a": [np.float32]})

    def outer(value):
        return inner(value)

    with pytest.raises(TypeError) as caught:
        tff.federated_computation(outer, {"a": [np.int32]})
    assert "at .a[0]: expected float32, got int32" in str(caught.value)
    assert str(caught.value).endswith(f":{outer.__code__.co_firstlineno + 1}: return inner(value)")


@pytest.mark.parametrize("wrap", [list, iter])
def test_a_fault_in_the_data_names_the_client_and_the_field(wrap):
    good, bad = {"x": [1.0], "y": 0}, {"x": [1.0], "y": "seven"}
    with pytest.raises(TypeError, match=r"client '1': .*\[2\]\.y: expected int32, got str"):
        total([[good], wrap([good, good, bad])])


def test_a_loaders_own_exception_comes_back_with_the_client():
    def load(position):
        raise (KeyError if position else LookupError)("no such file")

    with pytest.raises(LookupError, match=r"client 'ann': .*no such file") as caught:
        total(LazyClients(["ann"], load))
    assert caught.traceback[-1].name == "load"
    with pytest.raises(KeyError) as caught:
        total(LazyClients(["bob"], lambda position: load(1)))
    assert "client 'bob'" in caught.value.__notes__[0]


def test_a_fault_while_running_names_the_client():
    pick = tff.local_computation(lambda index: tff.arrays.asarray([1, 2])[index[None]], np.int32)
    run = tff.federated_computation(
        lambda indices: tff.federated_map(pick, indices), tff.type_at_clients(np.int32)
    )
    with pytest.raises(tff.ExecutionError, match="client '1'"):
        run([0, 9])


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        (np.int32, 2.5),
        (np.int32, 2**40),
        (np.int32, 2**80),
        (np.int32, True),
        (np.int32, None),
        (np.int32, np.int64(1)),
        (np.uint8, -1),
        (np.float32, "1.5"),
        (np.float32, np.datetime64("2020")),
        (np.float32, np.zeros((), "f4,f4")),
        (np.str_, 3),
        (np.str_, "\ud800"),
        ((np.str_, [2]), ["a", 1]),
        ((np.str_, [1]), np.array([object()])),
        ((np.float32, [1]), np.array([1.0], object)),
        ((np.float32, [None, None]), [[1.0], [1.0, 2.0]]),
        ({"a": np.int32}, {"b": 1}),
        ([np.int32], [1, 2]),
        ([np.int32], {1}),
        (tff.SequenceType(np.int32), 1),
        (tff.type_at_clients(np.int32), 1),
        (tff.type_at_clients(np.int32), {1, 2}),
    ],
)
def test_a_value_of_another_type_is_refused(spec, value):
    with pytest.raises(TypeError, match="expected"):
        identity(spec)(value)


def cyclic():
    value = []
    value += [value, value]
    return value


def deep():
    value = [1]
    for _ in range(5000):
        value = [value]
    return value


@pytest.mark.parametrize("make", [cyclic, deep])
@pytest.mark.parametrize(
    "use",
    [
        tff.to_type,
        tff.to_value,
        tff.structure.flatten,
        tff.federated_computation(lambda x: x),
        identity((np.float32, None)),
        lambda value: tff.local_computation(lambda: value),
        lambda value: tff.local_computation(lambda: tff.arrays.asarray(value)),
    ],
)
def test_endless_containers_are_refused(use, make):
    with pytest.raises(tff.LimitError):
        use(make())


def test_a_huge_view_is_refused_before_it_is_filled_out():
    with pytest.raises(tff.LimitError):
        identity((np.float32, None))(np.broadcast_to(np.float32(1), (2**20, 2**20)))


def test_a_traced_value_is_useless_outside_its_computation():
    leaked = []
    tff.federated_computation(lambda x: leaked.append(x) or x, np.int32)
    tff.local_computation(lambda x: leaked.append(x) or x, np.int32)
    gc.collect()
    value, array = leaked
    for tracer in leaked:
        with pytest.raises(TypeError, match="only inside its computation"):
            identity(np.int32)(tracer)
    with pytest.raises(ValueError, match="another computation"):
        tff.federated_computation(lambda: value)
    with pytest.raises(ValueError, match="another computation"):
        tff.local_computation(lambda: array + 1)
    with pytest.raises(TypeError, match="only inside"):
        array + 1
