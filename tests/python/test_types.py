"""Types and structs. The printed forms are those of TFF 0.87."""

import collections
import copy
import dataclasses
import pickle

import numpy as np
import pytest

import hansa as tff
from hansa import _core, _native_types, structure, types
from hansa.structure import Struct

Ordered = collections.OrderedDict
Pair = collections.namedtuple("Pair", "y x")
INT, FLOAT = "TensorType(np.int32)", "TensorType(np.float32)"


@dataclasses.dataclass
class Output:
    state: object
    metrics: object


@pytest.mark.parametrize(
    ("spec", "text", "full"),
    [
        (np.int32, "int32", INT),
        (np.bytes_, "str", "TensorType(np.str_)"),
        ((np.bool_, [2, None]), "bool[2,?]", "TensorType(np.bool_, (2, None))"),
        ((np.int32, ()), "int32", INT),
        ([np.int32, np.float32], "<int32,float32>", f"StructType([{INT}, {FLOAT}]) as list"),
        (
            (("a", np.int32), np.float32),
            "<a=int32,float32>",
            f"StructType([('a', {INT}), {FLOAT}])",
        ),
        ((), "<>", "StructType([]) as tuple"),
        (
            Pair(np.int32, np.float32),
            "<y=int32,x=float32>",
            f"StructType([('y', {INT}), ('x', {FLOAT})]) as Pair",
        ),
        (tff.SequenceType([np.int32]), "<int32>*", f"SequenceType(StructType([{INT}]) as tuple)"),
        (tff.FunctionType(None, np.int32), "( -> int32)", f"FunctionType(None, {INT})"),
        (
            tff.FederatedType(np.int32, tff.CLIENTS),
            "{int32}@CLIENTS",
            f"FederatedType({INT}, PlacementLiteral('clients'), False)",
        ),
        (
            tff.type_at_server(np.int32),
            "int32@SERVER",
            f"FederatedType({INT}, PlacementLiteral('server'), True)",
        ),
        (types.AbstractType("T"), "T", "AbstractType('T')"),
        (types.PlacementType(), "placement", "PlacementType()"),
    ],
)
def test_a_type_prints_copies_and_pickles(spec, text, full):
    made = tff.to_type(spec)
    assert (str(made), repr(made)) == (text, full)
    assert copy.deepcopy(made) == made
    assert hash(copy.copy(made)) == hash(made)
    if not isinstance(spec, Pair):
        assert pickle.loads(pickle.dumps(made)) == made


def test_the_formatted_form_has_a_line_per_field():
    assert tff.to_type({"a": np.int32}).formatted_representation() == "<\n  a=int32\n>"


@pytest.mark.parametrize("spec", [None, "int32", int, np.object_, 3, {np.int32}, {1: np.int32}])
def test_what_spells_no_type_is_refused(spec):
    with pytest.raises(TypeError):
        tff.to_type(spec)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tff.TensorType(np.int32, [-2]),
        lambda: tff.TensorType(np.int32, [1] * 300),
        lambda: tff.StructType([("a", np.int32), ("a", np.int32)]),
        lambda: tff.type_at_clients(tff.type_at_server(np.int32)),
    ],
)
def test_ill_formed_types_are_refused(make):
    with pytest.raises(ValueError, match=r"\w"):
        make()


def test_containers_matter_to_identity_alone():
    listed, plain = tff.to_type([np.int32]), tff.StructType([np.int32])
    assert listed != plain
    listed.check_equivalent_to(plain)
    with pytest.raises(types.TypesNotIdenticalError, match="as list"):
        listed.check_identical_to(plain)


def test_assignability_names_the_path():
    target = tff.to_type({"a": [(np.int32, [None])]})
    assert target.is_assignable_from(tff.to_type([[(np.int32, [2])]]))
    with pytest.raises(types.TypeNotAssignableError, match=r"\.a\[0\]: expected int32\[\?\], got"):
        target.check_assignable_from(tff.to_type([[np.float32]]))
    with pytest.raises(types.TypesNotEquivalentError):
        target.check_equivalent_to(tff.to_type([[(np.int32, [2])]]))


def test_questions_about_types():
    placed = tff.type_at_clients([np.float32, np.float64])
    assert types.count(placed, lambda part: True) == 4
    assert types.contains(placed, lambda part: isinstance(part, tff.StructType))
    assert not types.contains_only(placed, lambda part: isinstance(part, tff.TensorType))
    assert types.is_structure_of_floats(placed)
    assert not types.is_structure_of_integers(placed)
    assert not types.is_structure_of_tensors(placed)
    assert types.is_tensorflow_compatible_type(tff.SequenceType(np.int32))
    assert types.num_elements_in_shape([2, 3]) == 6
    assert not types.is_shape_fully_defined([2, None])


def test_containers_from_a_type():
    spec = tff.to_type(Pair(np.int32, [np.float32]))
    assert types.structure_from_tensor_type_tree(str, spec) == Pair("int32", ["float32"])
    value = Struct.named(y=1, x=Struct.unnamed(2.0))
    assert types.type_to_py_container([value], tff.type_at_clients(spec)) == [Pair(1, [2.0])]


def test_a_type_from_cpp_finds_its_containers():
    spec = tff.to_type(
        Output(tff.type_at_server(Pair([np.float32], np.int32)), Struct.named(a=np.int32))
    )
    assert _native_types.from_native(spec._native) == spec
    untagged = _core.Type.parse(str(spec))
    assert _native_types.from_native(untagged).python_container is None
    assert _native_types.from_native(untagged, like=spec) == spec


def test_a_struct():
    struct = Struct([("a", 1), (None, Struct.named(b=2))])
    assert (str(struct), repr(struct[1])) == ("<a=1,<b=2>>", "Struct([('b', 2)])")
    assert (struct.a, struct["a"], struct[:1], len(struct)) == (1, 1, (1,), 2)
    assert pickle.loads(pickle.dumps(struct)) == struct
    assert structure.name_list(struct) == ["a"]
    assert structure.name_list_with_nones(struct) == ["a", None]
    assert structure.name_to_index_map(struct) == {"a": 0}
    assert not structure.has_field(struct, "b")
    with pytest.raises(AttributeError):
        _ = struct.b
    for convert in (structure.to_odict, structure.to_odict_or_tuple):
        with pytest.raises(ValueError, match="name"):
            convert(struct)


def test_walks_over_structs():
    struct = structure.from_container(Ordered(y=1, x=[2, 3]), recursive=True)
    assert structure.flatten(struct) == [1, 2, 3]
    assert structure.flatten({"y": 1, "x": [2]}) == [2, 1]
    doubled = structure.map_structure(lambda a, b: a + b, struct, struct)
    assert structure.to_odict_or_tuple(doubled) == Ordered(y=2, x=(4, 6))
    assert structure.pack_sequence_as(struct, [2, 4, 6]) == doubled
    assert not structure.is_same_structure(struct, Struct.named(y=1, x=2))
    with pytest.raises(TypeError):
        structure.map_structure(max, struct, Struct.named(y=1, x=2))


@pytest.mark.parametrize("make", [dict, Output, Struct.named])
def test_update_struct(make):
    assert structure.update_struct(make(state=1, metrics=2), state=3) == make(state=3, metrics=2)
    with pytest.raises(KeyError):
        structure.update_struct(make(state=1, metrics=2), other=3)
