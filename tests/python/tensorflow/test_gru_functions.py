"""The op `HansaGru` and TensorFlow: functions that stand for it, and its formula."""

import numpy as np
import pytest
import tensorflow as tf

import hansa
from hansa.arrays._array import add
from hansa.learning import _gru_functions
from hansa.learning._implemented_ops import call_as_op

STEPS, BATCH, UNITS = 4, 3, 5
GATES, OUTPUTS, KERNEL = (STEPS, BATCH, 3 * UNITS), (STEPS, BATCH, UNITS), (UNITS, 3 * UNITS)
OPS = {
    "HansaGru": (_gru_functions._forward, [GATES, OUTPUTS[1:], KERNEL, KERNEL[1:]]),
    "HansaGruGrad": (_gru_functions._backward, [GATES, OUTPUTS, KERNEL, OUTPUTS, OUTPUTS]),
}


def check(op, traced, engine):
    body, shapes = OPS[op]
    random = np.random.default_rng(0)
    inputs = tuple(random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)
    spec = hansa.StructType([hansa.TensorType(np.float32, shape) for shape in shapes])
    context = hansa.backends.native.ExecutionContext(engine=engine)
    with hansa.framework.get_context_stack().install(context):
        results = traced(spec)(inputs)
    for result, expected in zip(results, body(*map(tf.constant, inputs)), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("op", OPS)
def test_the_native_engine_runs_the_op_in_place_of_a_function_that_implements_it(op):
    def spoilt(*inputs):
        return tuple(0 * result for result in OPS[op][0](*inputs))

    def call(inputs):
        return tuple(call_as_op(op, spoilt, *inputs))

    check(op, lambda spec: hansa.tensorflow.computation(call, spec), "native")


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("inside_tensorflow", [False, True])
def test_tensorflow_runs_the_formula(op, inside_tensorflow):
    def traced(spec):
        own = hansa.local_computation(lambda inputs: tuple(add(op, *inputs)), spec)
        return hansa.tensorflow.computation(lambda x: own(x), spec) if inside_tensorflow else own

    check(op, traced, "tensorflow")
