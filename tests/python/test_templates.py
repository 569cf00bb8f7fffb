"""The process templates."""

import collections

import numpy as np
import pytest

import hansa as tff
from hansa import templates

STATE = tff.type_at_server(np.int32)
FLOATS = tff.type_at_clients(np.float32)
zero = tff.federated_computation(lambda: 0)
placed_zero = tff.federated_computation(lambda: tff.federated_value(0, tff.SERVER))
step = tff.federated_computation(lambda state: state + 1, np.int32)


def measured(result, value_type=FLOATS):
    def next_fn(state, value):
        one = tff.federated_value(1, tff.SERVER)
        return templates.MeasuredProcessOutput(state + one, result(value), state)

    return tff.federated_computation(next_fn, STATE, value_type)


def test_an_iterative_process_advances():
    process = templates.IterativeProcess(zero, step)
    assert process.state_type == tff.TensorType(np.int32)
    assert process.next(process.next(process.initialize())) == 2


def test_an_aggregation_gives_a_measured_output():
    process = templates.AggregationProcess(placed_zero, measured(tff.federated_sum))
    assert not process.is_weighted
    assert process.state_type == STATE
    assert process.next(0, [1.0, 2.0]) == templates.MeasuredProcessOutput(1, 3.0, 0)


def test_an_estimate_can_be_mapped():
    assert templates.EstimationProcess(zero, step, step).map(step).report(5) == 7


def test_processes_compose():
    double = templates.MeasuredProcess(placed_zero, measured(lambda x: x + x))
    total = templates.MeasuredProcess(placed_zero, measured(tff.federated_sum))
    parts = collections.OrderedDict(double=double, total=total)
    chain = templates.chain_measured_processes(parts)
    output = chain.next(chain.initialize(), [1.0, 2.0])
    assert (output.state, output.result) == ({"double": 1, "total": 1}, 6.0)
    both = templates.concatenate_measured_processes(parts)
    output = both.next(both.initialize(), {"double": [1.0], "total": [5.0]})
    assert output.result == {"double": [2.0], "total": 5.0}


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda: templates.IterativeProcess(lambda: 0, step)),
        (
            templates.TemplateInitFnParamNotEmptyError,
            lambda: templates.IterativeProcess(step, step),
        ),
        (
            templates.TemplateStateNotAssignableError,
            lambda: templates.IterativeProcess(placed_zero, step),
        ),
        (
            templates.TemplateNextFnNumArgsError,
            lambda: templates.IterativeProcess(zero, step, next_is_multi_arg=True),
        ),
        (
            templates.TemplateNotMeasuredProcessOutputError,
            lambda: templates.MeasuredProcess(zero, step),
        ),
        (
            templates.TemplatePlacementError,
            lambda: templates.AggregationProcess(placed_zero, measured(lambda x: x)),
        ),
    ],
)
def test_each_fault_has_its_class(error, make):
    with pytest.raises(error):
        make()
