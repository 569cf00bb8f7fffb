"""Building blocks, their transformations and their files, with no TensorFlow."""

import collections
import pickle
import unittest

import numpy as np
import pytest

import hansa as tff
from hansa import framework as f

Ordered = collections.OrderedDict
INT = tff.TensorType(np.int32)
INTS = tff.type_at_clients(np.int32)
X = f.Reference("x", np.int32)
IDENTITY = f.Lambda("x", np.int32, X)
SUM = f.Intrinsic("federated_sum", tff.FunctionType(INTS, tff.type_at_server(np.int32)))
PAIR = f.Struct([("a", X), f.Literal(2, INT)])


@tff.federated_computation(INTS)
def total(xs):
    return Ordered(sum=tff.federated_sum(xs))


@pytest.mark.parametrize(
    ("block", "printed", "printed_type", "children"),
    [
        (X, "x", "int32", 0),
        (PAIR, "<a=x,2>", "<a=int32,int32>", 2),
        (f.Selection(PAIR, index=1), "<a=x,2>[1]", "int32", 1),
        (f.Call(IDENTITY, X), "(x -> x)(x)", "int32", 2),
        (f.Lambda(None, None, X), "( -> x)", "( -> int32)", 1),
        (
            f.Block([("y", X), ("x", PAIR)], f.Reference("y", INT)),
            "(let y=x,x=<a=x,2> in y)",
            "int32",
            3,
        ),
        (SUM, "federated_sum", "({int32}@CLIENTS -> int32@SERVER)", 0),
        (f.Data("file", np.int32), "file", "int32", 0),
        (f.Placement(tff.CLIENTS), "CLIENTS", "placement", 0),
        (f.Literal("a", tff.TensorType(np.str_)), "b'a'", "str", 0),
    ],
)
def test_blocks_print_and_survive_serialization(block, printed, printed_type, children):
    assert (block.compact_representation(), str(block.type_signature)) == (printed, printed_type)
    assert len(list(block.children())) == children
    copy = f.ComputationBuildingBlock.from_proto(block.proto)
    assert (copy, hash(copy), repr(copy)) == (block, hash(block), repr(block))
    assert block != f.Reference("other", block.type_signature)


def test_blocks_give_their_parts():
    selection = f.Selection(PAIR, name="a")
    assert (selection.source, selection.name, selection.index) == (PAIR, "a", None)
    assert selection.as_index() == 0
    assert (PAIR.a, PAIR[1].value, len(PAIR)) == (X, 2, 2)
    assert (IDENTITY.parameter_name, IDENTITY.parameter_type, IDENTITY.result) == ("x", INT, X)
    assert SUM.uri == f.FEDERATED_SUM.uri
    assert str(SUM.intrinsic_def().type_signature) == "({T}@CLIENTS -> T@SERVER)"
    assert f.Block([("y", X)], X).formatted_representation() == "(let\n  y=x\n in x)"


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda: f.Reference(None, np.int32)),
        (TypeError, lambda: f.Reference("x", None)),
        (TypeError, lambda: f.Selection(X, index=0)),
        (ValueError, lambda: f.Selection(PAIR)),
        (ValueError, lambda: f.Selection(PAIR, "a", 0)),
        (ValueError, lambda: f.Selection(PAIR, name="b")),
        (ValueError, lambda: f.Selection(PAIR, index=-1)),
        (TypeError, lambda: f.Struct([1])),
        (ValueError, lambda: f.Struct([("", X)])),
        (TypeError, lambda: f.Call(X)),
        (TypeError, lambda: f.Call(IDENTITY)),
        (TypeError, lambda: f.Call(IDENTITY, PAIR)),
        (TypeError, lambda: f.Lambda("x", None, X)),
        (TypeError, lambda: f.Lambda("x", np.float32, X).proto),
        (TypeError, lambda: f.Block([X], X)),
        (TypeError, lambda: f.Intrinsic("federated_sum", IDENTITY.type_signature)),
        (ValueError, lambda: f.Intrinsic("federated_guess", IDENTITY.type_signature)),
        (ValueError, lambda: f.Literal(1.5, INT)),
        (TypeError, lambda: f.CompiledComputation(None)),
        (TypeError, lambda: f.CompiledComputation(IDENTITY.proto)),
        (ValueError, lambda: f.Lambda.from_proto(X.proto)),
        (TypeError, lambda: f.serialize_computation(IDENTITY)),
        (TypeError, lambda: f.deserialize_computation(None)),
        (TypeError, lambda: f.deserialize_computation(tff.types.serialize_type(INT))),
        (ValueError, lambda: f.deserialize_computation(b"\xff\xff")),
        (ValueError, lambda: f.deserialize_computation(f.Lambda(None, None, X).proto)),
        (TypeError, lambda: f.get_curried(None)),
        (TypeError, lambda: f.get_curried(IDENTITY)),
        (TypeError, lambda: f.inline_block_locals(X, "x")),
    ],
)
def test_wrong_arguments(error, make):
    with pytest.raises(error):
        make()


def test_computations_and_blocks_turn_into_each_other():
    block = total.to_building_block()
    assert block.type_signature == total.type_signature
    assert block.result.locals[0][1].function == SUM
    assert f.ConcreteComputation.from_building_block(block)([1, 2]) == Ordered(sum=3)
    shadowing = f.Lambda(
        "x",
        INT,
        f.Block([("y", X), ("x", f.Literal(7, INT))], f.Struct([X, f.Reference("y", INT)])),
    )
    assert f.ConcreteComputation.from_building_block(shadowing)(1) == (7, 1)


def test_serialized_computations_are_bytes():
    proto = f.serialize_computation(total)
    assert f.ConcreteComputation.get_proto(total) == proto
    for form in (proto, proto.SerializeToString(), pickle.loads(pickle.dumps(proto))):
        assert f.deserialize_computation(form)([1, 2]) == Ordered(sum=3)
    assert f.SerializedComputation.FromString(bytes(proto)) == total.to_building_block().proto


def test_types_and_values_are_serialized():
    spec = tff.type_at_clients(tff.StructType([("a", np.int32), ("b", np.str_)]))
    assert tff.types.deserialize_type(tff.types.serialize_type(spec)) == spec
    proto, declared = f.serialize_value([(1, "x"), (2, "y")], spec)
    assert declared == spec
    assert f.deserialize_value(proto) == ([Ordered(a=1, b=b"x"), Ordered(a=2, b=b"y")], spec)


def test_to_value_takes_blocks_and_its_constants_are_compiled_calls():
    assert str(tff.to_value([X, f.Reference("y", np.bool_)], None)) == "<x,y>"
    assert tff.Value(PAIR).a.comp == X
    constant = tff.to_value(np.float32(1), None).comp
    assert isinstance(constant, f.Call)
    assert isinstance(constant.function, f.CompiledComputation)
    assert constant.argument is None


def test_a_traced_values_block_still_means_that_value():
    @tff.federated_computation(INTS)
    def by_blocks(xs):
        return tff.to_value(f.Call(SUM, xs.comp), None)

    assert by_blocks([1, 2]) == 3


def test_a_name_is_not_captured_by_a_transformation():
    inner = f.Lambda("x", INT, f.Reference("y", INT))
    block = f.Lambda("x", INT, f.Block([("y", X)], f.Call(inner, f.Literal(7, INT))))
    inlined, _ = f.inline_block_locals(block)
    rebuilt = f.Lambda(inlined.parameter_name, INT, inlined.result)
    assert f.ConcreteComputation.from_building_block(rebuilt)(1) == 1


MAP = f.Intrinsic("federated_map", tff.FunctionType([IDENTITY.type_signature, INTS], INTS))
XS = f.Reference("xs", INTS)
G = f.Reference("g", IDENTITY.type_signature)
COMPILED = f.CompiledComputation(f.create_identity(INT)[0], "old")


@pytest.mark.parametrize(
    ("transform", "before", "after"),
    [
        (
            f.replace_compiled_computations_names_with_unique_names,
            f.Struct([COMPILED] * 2),
            "<comp#1,comp#2>",
        ),
        (f.uniquify_reference_names, f.Struct([IDENTITY] * 2), "<(x -> x),(_var1 -> _var1)>"),
        (f.inline_block_locals, f.Block([("x", f.Literal(1, INT))], f.Call(G, X)), "g(1)"),
        (f.replace_called_lambda_with_block, f.Call(IDENTITY, f.Literal(1, INT)), "(let x=1 in x)"),
        (f.replace_selection_from_tuple_with_element, f.Selection(PAIR, index=1), "2"),
        (f.remove_unused_block_locals, f.Block([("y", PAIR)], X), "x"),
        (f.remove_mapped_or_applied_identity, f.Call(MAP, f.Struct([IDENTITY, XS])), "xs"),
        (f.transform_to_call_dominant, f.Call(IDENTITY, X), "x"),
    ],
)
def test_transformations(transform, before, after):
    block, changed = transform(before)
    assert (str(block), block.type_signature, changed) == (after, before.type_signature, True)
    assert transform(X) == (X, False)
    for wrong in (None, total, tff.Value(X)):
        with pytest.raises(TypeError, match="building block"):
            transform(wrong)


@pytest.mark.parametrize(
    ("transform", "text", "count"),
    [
        (f.merge_chained_federated_maps_or_applys, "federated_map", 1),
        (f.fuse_local_computations, "comp#", 2),
        (f.replace_intrinsics_with_bodies, "federated_sum", 0),
        (f.replace_secure_intrinsics_with_insecure_bodies, "federated_secure", 0),
        (lambda block: (f.to_call_dominant(block), True), "federated_map", 2),
    ],
)
def test_transformations_keep_the_meaning_and_the_containers(transform, text, count):
    double = tff.local_computation(lambda x: x * 2, np.int32)

    @tff.federated_computation(INTS)
    def sums(xs):
        mapped = tff.federated_map(double, tff.federated_map(double, xs))
        return {"plain": tff.federated_sum(mapped), "secure": tff.federated_secure_sum(xs, 9)}

    block, changed = transform(sums.to_building_block())
    assert (changed, str(block).count(text)) == (True, count)
    result = f.ConcreteComputation.from_building_block(block)([1, 2])
    assert (type(result), result) == (dict, {"plain": 12, "secure": 3})


def test_transformations_of_ones_own():
    maximum = f.Intrinsic("federated_max", SUM.type_signature)
    for walk in (f.transform_postorder, f.transform_preorder):
        block, changed = walk(
            total.to_building_block(), lambda b: (maximum, True) if b == SUM else (b, False)
        )
        assert changed
        assert f.ConcreteComputation.from_building_block(block)([1, 2]) == Ordered(sum=2)

    def order(walk):
        seen = []
        assert walk(IDENTITY, lambda b: (seen.append(str(b)) or b, False)) == (IDENTITY, False)
        return seen

    assert order(f.transform_preorder) == order(f.transform_postorder)[::-1] == ["(x -> x)", "x"]


def test_unique_names():
    names = f.unique_name_generator(f.Lambda("_var1", INT, f.Block([("_var3", X)], X)))
    assert [next(names), next(names)] == ["_var2", "_var4"]


def run(made, *args):
    proto, signature = made
    block = f.CompiledComputation(proto, type_signature=signature)
    return str(signature), f.ConcreteComputation.from_building_block(block)(*args)


def test_factories():
    pair = Ordered(a=np.int32, b=np.float64)
    assert run(f.create_constant(2, pair)) == ("( -> <a=int32,b=float64>)", Ordered(a=2, b=2.0))
    assert run(f.create_constant(0.1, (np.float64, [2])))[1].tolist() == [0.1, 0.1]
    assert run(f.create_constant((1, 0.5), pair))[1] == Ordered(a=1, b=0.5)
    assert run(f.create_empty_tuple()) == ("( -> <>)", ())
    assert run(f.create_identity([INT]), [1]) == ("(<int32> -> <int32>)", [1])
    assert run(f.create_replicate_input(INT, 2), 1) == ("(int32 -> <int32,int32>)", (1, 1))
    assert run(f.create_indexing_operator((np.int32, [2]), INT), [5, 6], 1)[1] == 6


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda: f.create_constant(1.5, INT)),
        (TypeError, lambda: f.create_constant(np.zeros(1, np.int32), INT)),
        (TypeError, lambda: f.create_constant(1, None)),
        (TypeError, lambda: f.create_constant(None, INT)),
        (TypeError, lambda: f.create_constant(1, INTS)),
        (ValueError, lambda: f.create_constant(1, (np.int32, [None]))),
        (TypeError, lambda: f.create_identity(None)),
        (TypeError, lambda: f.create_identity(INTS)),
        (TypeError, lambda: f.create_replicate_input(INT, None)),
        (ValueError, lambda: f.create_replicate_input(INT, -1)),
        (TypeError, lambda: f.create_indexing_operator(INT, INT)),
    ],
)
def test_factories_refuse(error, make):
    with pytest.raises(error):
        make()


def test_assertions_on_aggregations():
    secure = tff.federated_computation(lambda xs: tff.federated_secure_sum(xs, 9), INTS)
    tff.test.assert_contains_secure_aggregation(secure)
    tff.test.assert_not_contains_unsecure_aggregation(secure)
    tff.test.assert_contains_unsecure_aggregation(total)
    tff.test.assert_not_contains_secure_aggregation(total)
    with pytest.raises(AssertionError, match="has none"):
        tff.test.assert_contains_secure_aggregation(total)
    with pytest.raises(AssertionError, match="federated_sum"):
        tff.test.assert_not_contains_unsecure_aggregation(total)


def test_assertions_on_types():
    wide, as_list, as_tuple = (
        tff.to_type([(np.int32, None)]),
        tff.to_type([INT]),
        tff.to_type((INT,)),
    )
    for check, good, bad in (
        (tff.test.assert_type_assignable_from, (wide, as_list), (as_list, wide)),
        (tff.test.assert_types_equivalent, (as_list, as_tuple), (wide, as_list)),
        (tff.test.assert_types_identical, (as_list, as_list), (as_list, as_tuple)),
    ):
        check(*good)
        with pytest.raises(AssertionError):
            check(*bad)


def test_tests_run_in_their_contexts():
    with pytest.raises(RuntimeError, match="no default context"):
        tff.test.with_context(tff.test.create_runtime_error_context)(total)([1])
    counts = []

    class Case(unittest.TestCase):
        @tff.test.with_contexts(
            ("two", lambda: tff.backends.native.ExecutionContext(2)),
            ("three", lambda: tff.backends.native.ExecutionContext(3)),
        )
        def check(self):
            count = tff.federated_computation(lambda: total(tff.federated_value(1, tff.CLIENTS)))
            counts.append(count()["sum"])

    assert Case("check").run().wasSuccessful()
    assert counts == [2, 3]
