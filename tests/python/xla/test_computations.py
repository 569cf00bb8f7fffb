"""TFF's XLA computations, and embedded ones, on the device."""

import importlib.util

import numpy as np
import pytest

import hansa
from hansa import framework
from tests.python.xla.beside_native import DEVICE, counts, since
from tests.python.xla.modules import F32, S32, Module, array, computation

PAIR = hansa.TensorType(np.float32, [2])
MIXED = hansa.FunctionType([("a", PAIR), ("n", np.int32), ("b", PAIR)], [np.int32, [("d", PAIR)]])


def difference(signature=MIXED, parameter=(2, 0, 1), result=(1, [0])):
    """Gives `-n` and `a - b`. The module has both its arguments and its results in other orders."""
    module = Module(array(S32), array(F32, 2), array(F32, 2))
    n, b, a = module.arguments
    inner = module.tuple(module.add("subtract", array(F32, 2), a, b))
    root = module.tuple(inner, module.add("negate", array(S32), n))
    return computation(signature, module.finish(root), parameter, result)


def unary(opcode, *extra):
    module = Module(array(F32, 2))
    root = module.tuple(module.add(opcode, array(F32, 2), *module.arguments, extra=extra))
    return computation(hansa.FunctionType(PAIR, PAIR), module.finish(root), 0, 0)


def running(**options):
    context = hansa.backends.native.ExecutionContext(device=DEVICE, **options)
    return framework.get_context_stack().install(context)


@pytest.mark.parametrize("engine", ["auto", "xla"])
def test_the_bindings_lead_into_and_out_of_tuples(engine):
    with running(engine=engine):
        negated, inner = framework.deserialize_computation(difference())([5, 7], 3, [1, 2])
    assert negated == -3
    np.testing.assert_array_equal(inner["d"], [4, 5])


def test_it_is_written_back_as_it_was():
    loaded = framework.deserialize_computation(difference())
    with running():
        loaded([5, 7], 3, [1, 2])
    assert framework.serialize_computation(loaded).SerializeToString() == difference()


@pytest.mark.parametrize("engine", ["auto", "xla"])
def test_it_is_mapped_over_clients_beside_graphs_and_compiled_once(engine):
    negate = framework.deserialize_computation(unary("negate"))
    absolute = framework.deserialize_computation(unary("abs"))

    @hansa.federated_computation(hansa.type_at_clients(PAIR))
    def total(values):
        sizes = hansa.federated_sum(hansa.federated_map(absolute, values))
        return hansa.federated_map(negate, sizes)

    values = [[at, -1] for at in range(9)]
    with running(engine=engine, threads=1):
        np.testing.assert_array_equal(total(values), [-36, -9])
        before = counts()
        np.testing.assert_array_equal(total(values), [-36, -9])
    assert since(before)["programs"] == 0
    assert since(before)["runs"] >= 10


def test_the_native_engine_refuses_it():
    context = hansa.backends.native.ExecutionContext(engine="native")
    with framework.get_context_stack().install(context), pytest.raises(ValueError, match="machine"):
        framework.deserialize_computation(unary("abs"))([1, 2])


@pytest.mark.parametrize(
    ("serialized", "error", "message"),
    [
        (unary("custom-call", (28, "lapack")), ValueError, 'native function "lapack"'),
        (unary("infeed"), ValueError, "talks to its host by 'infeed'"),
        (unary("absent"), hansa.ExecutionError, "absent"),
        (computation(hansa.FunctionType(PAIR, PAIR), b"\xff", 0, 0), ValueError, "whole Hlo"),
        (difference(parameter=(1, 0, 1)), TypeError, "must be bound once"),
        (difference(parameter=(0, 1, 2)), TypeError, r"float32\[2\] is bound to .* int32"),
        (difference(result=(1, [7])), TypeError, "tensor 7 of an XLA module's 2"),
        (difference(result=(1, 0)), TypeError, "does not fit the type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_one_is_refused(serialized, error, message):
    loaded = framework.deserialize_computation(serialized)
    arguments = [[1, 2]] if loaded.type_signature.parameter == PAIR else [[5, 7], 3, [1, 2]]
    with running(), pytest.raises(error, match=message):
        loaded(*arguments)


def test_it_can_be_embedded():
    result = framework.embed_tensorflow_computation(unary("abs"), device=DEVICE)([-1, 2])
    np.testing.assert_array_equal(result, [1, 2])
    assert result.device.endswith(DEVICE.removeprefix("/"))


def test_an_embedded_graph_runs_on_the_device():
    @hansa.arrays.local_computation(PAIR)
    def doubled(x):
        return x + x

    plugin = None
    if "CPU" in DEVICE:
        (plugin,) = importlib.util.find_spec("xla_plugins.xla_cpu_pjrt").submodule_search_locations
    serialized = framework.serialize_computation(doubled)
    embedded = framework.embed_tensorflow_computation(serialized, device=DEVICE, xla_plugin=plugin)
    before = counts()
    result = embedded([1, 2])
    assert since(before)["runs"] == 1
    np.testing.assert_array_equal(result, [2, 4])
    assert result.device == f"/job:localhost/replica:0/task:0/device:{DEVICE.removeprefix('/')}"


def test_an_array_that_changes_between_calls_is_sent_again():
    total = hansa.local_computation(lambda x: x.sum(), (np.float32, [20_000]))
    x = np.zeros(20_000, np.float32)
    with running(engine="xla"):
        assert total(x) == 0
        x += 1
        assert total(x) == 20_000
