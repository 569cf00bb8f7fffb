"""Containers go through C++ as tags on struct types, and come back as they went."""

import collections
import dataclasses
import gc
import weakref
from typing import Any, NamedTuple

import numpy as np
import pytest

import hansa as tff
from hansa import _core, _native_types, _tags, aggregators, templates
from hansa.learning import algorithms, layers, models, optimizers


class Count(NamedTuple):
    value: Any


@dataclasses.dataclass
class Total:
    value: Any


class OwnWeights(NamedTuple):
    trainable: Any
    non_trainable: Any


def at_server(value):
    return tff.federated_value(value, tff.SERVER)


class Keeping(aggregators.UnweightedAggregationFactory):
    """A sum whose state and measurements are what `make` gives."""

    def __init__(self, make):
        self.make = make

    def create(self, value_type):
        start = tff.federated_computation(lambda: at_server(self.make()))
        step = tff.federated_computation(
            lambda state, value: templates.MeasuredProcessOutput(
                state, tff.federated_sum(value), state
            ),
            start.type_signature.result,
            tff.type_at_clients(value_type),
        )
        return templates.AggregationProcess(start, step)


def fed_avg(aggregator, **more):
    batch = {"x": (np.float32, [None, 1]), "y": (np.float32, [None, 1])}
    model = models.sequential_model([layers.dense(1)], batch, "mean_squared_error")
    return algorithms.build_unweighted_fed_avg(
        model, optimizers.build_sgdm(0.1), model_aggregator=aggregator, **more
    )


def test_two_containers_with_the_same_names_are_kept_apart():
    factory = aggregators.MeanFactory(Keeping(lambda: Count(1)), Keeping(lambda: Total(1)))
    process = factory.create(np.float32, np.float32)
    output = process.next(process.initialize(), [1.0], [1.0])
    for parts in (process.initialize(), output.state, output.measurements):
        assert [type(part) for part in parts.values()] == [Count, Total]


def test_a_list_does_not_lend_itself_to_a_tuple_of_the_same_type():
    process = aggregators.clipping_factory(1.0, Keeping(lambda: (0.0,))).create([np.float32])
    output = process.next(process.initialize(), [[0.5]])
    assert output.result == [0.5]
    assert output.state["inner_agg"] == (0.0,)


@pytest.mark.parametrize("container", [OwnWeights, collections.OrderedDict, None])
def test_a_users_struct_is_not_taken_for_one_of_cpps(container):
    def make():
        if container is None:
            return tff.structure.Struct.named(trainable=1, non_trainable=2)
        return container(trainable=1, non_trainable=2)

    state = fed_avg(Keeping(make)).initialize()
    assert type(state.aggregator) is (container or collections.OrderedDict)
    assert type(state.global_model_weights) is models.ModelWeights


def test_processes_may_be_named_as_the_fields_of_a_struct_of_cpps():
    process = Keeping(lambda: Count(1)).create(np.float32)
    both = templates.concatenate_measured_processes({"state": process, "metrics": process})
    output = both.next(both.initialize(), ([1.0], [2.0]))
    for part in (both.initialize(), output.state, output.result, output.measurements):
        assert type(part) is collections.OrderedDict
    assert type(output.state["state"]) is Count


def test_a_serialized_computation_has_no_containers_until_it_is_given_some():
    class Reloaded(Keeping):
        def create(self, value_type):
            process, parts = super().create(value_type), []
            for part in (process.initialize, process.next):
                proto = tff.framework.serialize_computation(part)
                plain = tff.framework.deserialize_computation(proto)
                assert " as " not in repr(plain.type_signature)
                parts.append(type(plain).with_type(plain, part.type_signature))
            return templates.AggregationProcess(*parts)

    process = aggregators.clipping_factory(1.0, Reloaded(lambda: Total(1))).create(np.float32)
    assert process.next(process.initialize(), [0.5]).state["inner_agg"] == Total(1)


def test_a_class_that_only_cpp_still_knows_lasts_through_the_build():
    def make():
        return collections.namedtuple("Own", "value")(1)

    def collect():
        gc.collect()
        return Count(1)

    factory = aggregators.MeanFactory(Keeping(make), Keeping(collect))
    state = factory.create(np.float32, np.float32).initialize()
    assert [type(part).__name__ for part in state.values()] == ["Own", "Count"]


def test_the_tags_keep_only_the_latest_classes_alive():
    kept, dropped = (tff.to_type(collections.namedtuple(name, "a")(np.int32)) for name in "AB")
    native, watch = dropped._native, weakref.ref(dropped.python_container)
    del dropped
    for _ in range(_tags.RECENT_CLASSES):
        tff.StructWithPythonType([], type("Other", (tuple,), {}))
    gc.collect()
    assert watch() is None
    assert _native_types.from_native(native) == tff.StructType([("a", np.int32)])
    assert _native_types.from_native(kept._native) == kept


def test_a_tag_counts_in_no_comparison():
    count, total = tff.to_type(Count(np.int32)), tff.to_type(Total(np.int32))
    assert count._native.tag != total._native.tag
    assert count._native.equals(total._native)
    assert count._native.equals(_core.Type.parse("<value=int32>"))


def test_a_struct_of_cpps_is_declared_once():
    with pytest.raises(ValueError, match="declared twice"):
        _native_types.made_by_cpp(OwnWeights)
