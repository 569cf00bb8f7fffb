"""Tracing and running federated computations."""

import collections
import dataclasses
import typing

import numpy as np
import pytest

import hansa as tff

Ordered = collections.OrderedDict
INTS = tff.type_at_clients(np.int32)
FLOATS = tff.type_at_clients(np.float32)


class Named(typing.NamedTuple):
    y: object
    x: object


@dataclasses.dataclass
class Record:
    y: object
    x: object


def identity(spec):
    return tff.federated_computation(lambda value: value, spec)


@tff.federated_computation
def add(a, b):
    return a + b


def test_a_mean_has_its_type_and_its_value():
    @tff.federated_computation(FLOATS)
    def mean(readings):
        """Averages."""
        return tff.federated_mean(readings)

    assert str(mean.type_signature) == "({float32}@CLIENTS -> float32@SERVER)"
    assert mean.__doc__ == "Averages."
    result = mean([1.0, 2.0, 6.0])
    assert result == 3.0
    assert type(result) is np.float32


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        (tff.federated_sum, 9),
        (tff.federated_min, 1),
        (tff.federated_max, 6),
        (lambda x: tff.federated_secure_sum(x, 6), 9),
        (lambda x: tff.federated_secure_sum_bitwidth(x, 3), 9),
        (lambda x: tff.federated_secure_modular_sum(x, 7), 2),
        (lambda x: tff.federated_aggregate(x, 10, add, add, identity(np.int32)), 19),
        (lambda x: tff.federated_map(add, (x, x)), [2, 4, 12]),
        (lambda x: tff.federated_zip({"b": x})["b"], [1, 2, 6]),
        (lambda x: tff.federated_broadcast(tff.federated_sum(x)), 9),
        (lambda x: tff.federated_sum(tff.federated_value(2, tff.CLIENTS)), 6),
        (lambda x: tff.federated_eval(tff.federated_computation(lambda: 4), tff.CLIENTS), [4] * 3),
    ],
)
def test_operators(operator, expected):
    assert tff.federated_computation(lambda x: operator(x), INTS)([1, 2, 6]) == expected


def test_weighted_mean():
    mean = tff.federated_computation(lambda x, w: tff.federated_mean(x, w), FLOATS, FLOATS)
    assert mean([1.0, 5.0], [3.0, 1.0]) == 2.0


@pytest.mark.parametrize("select", [tff.federated_select, tff.federated_secure_select])
def test_select(select):
    @tff.federated_computation(tff.type_at_clients((np.int32, [2])), tff.type_at_server(np.int32))
    def pick(keys, table):
        return select(keys, tff.federated_value(5, tff.SERVER), table, add)

    assert [list(rows) for rows in pick([[0, 1], [5, 2]], 10)] == [[10, 11], [15, 12]]


def test_sequences():
    @tff.federated_computation(tff.SequenceType(np.int32))
    def summarize(values):
        doubled = tff.sequence_map(tff.federated_computation(lambda x: x + x), values)
        return tff.sequence_sum(doubled), tff.sequence_reduce(values, 100, add), doubled

    total, folded, doubled = summarize([1, 2, 3])
    assert (total, folded) == (12, 106)
    assert list(doubled) == list(doubled) == [2, 4, 6]


def test_a_constant_sequence():
    spec = tff.SequenceType(Ordered(y=np.int32, x=np.float32))
    constant = tff.federated_computation(lambda: tff.to_value([(1, 2.0), (3, 4.0)], spec))
    assert list(constant()) == [Ordered(y=1, x=2.0), Ordered(y=3, x=4.0)]


@pytest.mark.parametrize("container", [dict, Ordered, Named, Record])
def test_results_come_in_the_declared_container(container):
    result = identity(container(y=np.int32, x=[np.float32]))((1, (2.0,)))
    assert type(result) is container
    assert result == container(y=1, x=[2.0])


def test_structs_without_a_container_get_tffs():
    assert identity(tff.StructType([np.int32]))([1]) == (1,)
    assert type(identity(tff.StructType([("a", np.int32)]))([1])) is Ordered


def test_containers_survive_the_operators():
    @tff.federated_computation(tff.type_at_clients(Named(np.float32, [np.float32])))
    def spread(values):
        return {"mean": tff.federated_mean(values), "zip": tff.federated_zip(Record(*values))}

    result = spread([(1.0, [2.0]), (3.0, [4.0])])
    assert result == {"mean": Named(2.0, [3.0]), "zip": [Record(1.0, [2.0]), Record(3.0, [4.0])]}
    assert type(result["mean"]) is Named


def test_arguments_go_by_position_by_name_or_whole():
    pair = tff.federated_computation(lambda a, b: [b, a], np.int32, np.float32)
    assert str(pair.type_signature) == "(<a=int32,b=float32> -> <float32,int32>)"
    for result in (pair(1, 2.0), pair(1, b=2.0), pair((1, 2.0)), pair({"b": 2.0, "a": 1})):
        assert result == [2.0, 1]
    with pytest.raises(TypeError, match=r"expected the arguments \(a, b\)"):
        pair(1, c=2.0)


def test_named_types_bind_to_parameters_by_name():
    pair = tff.federated_computation(lambda a, b: (a, b), Ordered(b=np.int32, a=np.float32))
    assert str(pair.type_signature) == "(<b=int32,a=float32> -> <float32,int32>)"


def test_a_polymorphic_computation_is_traced_once_per_type():
    seen = []

    @tff.federated_computation
    def double(x):
        seen.append(str(x.type_signature))
        return x + x

    assert (double(1), double(2), double(x=1.5), double(2**40)) == (2, 4, 3.0, 2**41)
    assert seen == ["int32", "float32", "int64"]


@pytest.mark.parametrize(
    "fn", [lambda a, b=1: a, lambda *a: a, lambda **a: a, lambda: 1, lambda a, b, c: a]
)
def test_unfit_signatures_are_refused(fn):
    with pytest.raises(TypeError):
        tff.federated_computation(fn, np.int32, np.int32)


def test_returning_nothing_is_refused():
    with pytest.raises(ValueError, match="returned None"):
        tff.federated_computation(lambda: None)


def test_an_inner_computation_captures_outer_values():
    @tff.federated_computation(np.int32, INTS)
    def shift(offset, values):
        return tff.federated_map(tff.federated_computation(lambda x: x + offset, np.int32), values)

    assert shift(10, [1, 2]) == [11, 12]


def test_a_call_zips_its_argument_and_types_its_constants():
    inner = identity(tff.type_at_clients(Ordered(a=np.int32)))
    outer = tff.federated_computation(lambda x: (inner({"a": x}), identity(np.float64)(1)), INTS)
    assert str(outer.type_signature.result) == "<{<a=int32>}@CLIENTS,float64>"


def test_a_value_is_a_struct():
    @tff.federated_computation(Ordered(a=np.int32, b=np.float32, c=np.str_))
    def look(value):
        assert (len(value), str(value.a), str(value[1])) == (3, "look_arg.a", "look_arg[1]")
        assert "b" in dir(value)
        with pytest.raises(AttributeError, match="no field 'd'"):
            _ = value.d
        with pytest.raises(IndexError):
            value[3]
        with pytest.raises(TypeError):
            bool(value)
        with pytest.raises(TypeError):
            len(value.a)
        return value[::-1]

    assert look(1, 2.0, "x") == [b"x", 2.0, 1]


def test_to_value_checks_the_type():
    assert str(tff.to_value([1, 2], (np.int64, [2])).type_signature) == "int64[2]"
    assert str(tff.to_value({"a": 1.0, "b": "x"}, None).type_signature) == "<a=float32,b=str>"
    assert str(tff.to_value(tff.SERVER, None).type_signature) == "placement"
    with pytest.raises(TypeError, match="not assignable"):
        tff.to_value(1.5, np.int32)
    with pytest.raises(TypeError):
        tff.to_value(None, None)
