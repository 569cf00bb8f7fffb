"""`hansa.aggregators`. The arithmetic is tested in C++; these tests are about the way there."""

import collections
import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
import pytest

import hansa as tff
from hansa import aggregators
from hansa.aggregators import _factory, _presets

VECTOR = tff.TensorType(np.float32, [2])
WEIGHT = tff.TensorType(np.float32)
ROWS = [[3.0, 4.0], [0.0, 1.0], [0.0, -2.0]]
Quantile = aggregators.PrivateQuantileEstimationProcess


class Pair(NamedTuple):
    first: Any
    rest: Any


@dataclasses.dataclass
class Calls:
    count: Any


def first_round(factory: Any, values: Any = ROWS, spec: Any = VECTOR) -> Any:
    if isinstance(factory, aggregators.WeightedAggregationFactory):
        process = factory.create(spec, WEIGHT)
        return process.next(process.initialize(), values, [1.0] * len(values))
    process = factory.create(spec)
    return process.next(process.initialize(), values)


class DoubledSum(aggregators.UnweightedAggregationFactory):
    """Counts its calls, and notes the types that it is given."""

    def __init__(self) -> None:
        self.types: list[Any] = []

    def create(self, value_type: Any) -> tff.templates.AggregationProcess:
        self.types.append(value_type)
        start = tff.federated_computation(lambda: tff.federated_value(Calls(0), tff.SERVER))

        def step(state: Any, value: Any) -> Any:
            later = state + tff.federated_value(Calls(1), tff.SERVER)
            return tff.templates.MeasuredProcessOutput(
                later, tff.federated_sum(value + value), tff.federated_zip([state.count])
            )

        types = start.type_signature.result, tff.type_at_clients(value_type)
        return tff.templates.AggregationProcess(start, tff.federated_computation(step, *types))


@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        (aggregators.SumFactory(), [3, 3]),
        (aggregators.MeanFactory(), [1, 1]),
        (aggregators.UnweightedMeanFactory(), [1, 1]),
        (aggregators.as_weighted_aggregator(aggregators.SumFactory()), [3, 3]),
        (aggregators.as_unweighted_aggregator(aggregators.MedianFactory()), [0, 1]),
        (aggregators.TrimmedMeanFactory(0.4), [0, 1]),
        (aggregators.KrumFactory(0, selected=2), [0, -0.5]),
        (aggregators.clipping_factory(2.5, aggregators.SumFactory()), [1.5, 1]),
        (aggregators.zeroing_factory(4.5, aggregators.SumFactory()), [3, 3]),
        (aggregators.zeroing_factory(4.5, aggregators.SumFactory(), norm_order=2.0), [0, -1]),
        (aggregators.EncodedSumFactory.quantize_above_threshold(1, 0), [3, 3]),
        (aggregators.EncodedSumFactory.discretize(3.0), [3, 0]),
        (aggregators.EncodedSumFactory.top_k(0.5, quantization_bits=4), [0, 3]),
        (aggregators.HadamardTransformFactory(num_repeats=2), [3, 3]),
        (aggregators.DiscreteFourierTransformFactory(), [3, 3]),
        (aggregators.concat_factory(aggregators.MeanFactory()), [1, 1]),
        (aggregators.SecureSumFactory(2.0, np.float32(-1)), [2, 2]),
        (aggregators.SecureSumFactory(Quantile.no_noise(1.0, 0.5, 1.0)), [1, 1]),
        (
            aggregators.DeterministicDiscretizationFactory(
                1.0, aggregators.SecureModularSumFactory(3, symmetric_range=True)
            ),
            [-2, -2],
        ),
        (_presets.robust_aggregator(clipping=False, weighted=False), [1, 1]),
        (_presets.compression_aggregator(), [0.2, 0.8 / 3]),
        (_presets.secure_aggregator(weighted=False), [0.2, 0.8 / 3]),
    ],
)
def test_each_factory_gives_its_result(factory: Any, expected: list[float]) -> None:
    np.testing.assert_allclose(first_round(factory).result, expected, atol=1e-5)


def test_types_and_containers_are_those_of_tff() -> None:
    spec = Pair(VECTOR, [tff.TensorType(np.float32)])
    factory = aggregators.clipping_factory(
        Quantile.no_noise(1.0, 0.5, 1.0), aggregators.MeanFactory()
    )
    output = first_round(factory, [Pair([0, 0], [2.0])], spec)
    assert isinstance(output, tff.templates.MeasuredProcessOutput)
    assert isinstance(output.result, Pair)
    assert output.result.rest == [1]
    assert output.measurements == collections.OrderedDict(
        clipping=collections.OrderedDict(mean_value=(), mean_weight=()),
        clipping_norm=1,
        clipped_count=1,
    )
    assert output.state["clipping_norm"][0].current_estimate == pytest.approx(math.exp(0.5))
    assert str(aggregators.SumFactory().create(np.int32).next.type_signature) == (
        "(<state=<>@SERVER,value={int32}@CLIENTS> -> "
        "<state=<>@SERVER,result=int32@SERVER,measurements=<>@SERVER>)"
    )


def test_a_users_factory_nests_and_keeps_its_containers() -> None:
    inner = DoubledSum()
    factory = aggregators.zeroing_factory(9.0, aggregators.MeanFactory(inner))
    output = first_round(factory, [[1.0, 2.0], [3.0, 4.0]], [np.float32, np.float32])
    assert [spec.python_container for spec in inner.types] == [list]
    assert output.result == [4, 6]
    assert output.state["inner_agg"]["value_sum_process"] == Calls(1)
    assert output.measurements["zeroing"]["mean_value"] == [0]


def test_a_subclass_of_a_builtin_is_obeyed() -> None:
    class Doubled(aggregators.SumFactory):
        def create(self, value_type: Any) -> Any:
            return DoubledSum().create(value_type)

    assert list(first_round(aggregators.UnweightedMeanFactory(Doubled())).result) == [2, 2]


def test_a_factory_crosses_to_cpp_and_back() -> None:
    native = _factory.Lowering().factory(DoubledSum())
    back = _factory.from_recipe(lambda _: native)
    assert isinstance(back, aggregators.UnweightedAggregationFactory)
    assert list(first_round(back).result) == [6, 6]


def test_faults_in_a_users_factory_come_through() -> None:
    class Faulty(aggregators.WeightedAggregationFactory):
        def __init__(self, make: Any) -> None:
            self.make = make

        def create(self, value_type: Any, weight_type: Any) -> Any:
            return self.make(value_type)

    def create(make: Any) -> None:
        aggregators.concat_factory(Faulty(make)).create(VECTOR, WEIGHT)

    with pytest.raises(ZeroDivisionError):
        create(lambda _: 1 / 0)
    with pytest.raises(TypeError, match=r"Faulty\.create must give an AggregationProcess"):
        create(lambda _: None)
    with pytest.raises(TypeError, match="must take a weight"):
        create(aggregators.SumFactory().create)


def test_measurements_are_added() -> None:
    factory = aggregators.add_measurements(
        aggregators.MeanFactory(),
        client_measurement_fn=lambda value, weight: {"weight": tff.federated_sum(weight)},
        server_measurement_fn=lambda mean: tff.federated_zip({"mean": mean.first}),
    )
    measured = first_round(factory, [Pair(1.0, ()), Pair(3.0, ())], Pair(np.float32, ()))
    assert measured.measurements == {"mean_value": (), "mean_weight": (), "weight": 2, "mean": 2}
    debugged = _presets.robust_aggregator(
        zeroing=False, debug_measurements_fn=_presets.add_debug_measurements
    )
    assert first_round(debugged).measurements["clipping"]["average_client_norm"] == pytest.approx(1)
    with pytest.raises(TypeError, match="weighted"):
        _presets.robust_aggregator(debug_measurements_fn=lambda _: aggregators.SumFactory())


def test_samples_and_secure_sums_are_operators_too() -> None:
    @tff.federated_computation(tff.type_at_clients([np.float64, np.float64]))
    def both(values: Any) -> Any:
        return (
            aggregators.federated_sample(values, 1),
            aggregators.secure_quantized_sum(values, -1.0, 1.0),
        )

    sample, total = both([[0.5, 7.0]] * 3)
    assert sample == [[0.5], [7.0]]
    assert total == pytest.approx([1.5, 3])
    output = first_round(aggregators.UnweightedReservoirSamplingFactory(5), [[1]], [np.int32])
    assert output.result == [[1]]


def test_a_secure_sum_refuses_to_wrap() -> None:
    with pytest.raises(tff.ExecutionError, match="would wrap"):
        first_round(aggregators.SecureSumFactory(2**31 - 1), [2**30] * 2, np.int32)


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda: aggregators.MeanFactory(aggregators.MeanFactory())),  # type: ignore[arg-type]
        (TypeError, lambda: aggregators.concat_factory(None)),  # type: ignore[type-var]
        (TypeError, lambda: aggregators.clipping_factory("1", aggregators.SumFactory())),  # type: ignore[arg-type]
        (TypeError, lambda: aggregators.SecureSumFactory(1.0, 0)),
        (TypeError, lambda: aggregators.SecureSumFactory(1).create(np.float32)),
        (TypeError, lambda: aggregators.SumFactory().create(tff.SequenceType(np.int32))),
        (ValueError, lambda: aggregators.zeroing_factory(1.0, aggregators.SumFactory(), 3.0)),
        (ValueError, lambda: aggregators.add_measurements(aggregators.SumFactory())),
        (ValueError, lambda: aggregators.HadamardTransformFactory(num_repeats=2**40)),
        (ValueError, lambda: aggregators.EncodedSumFactory.quantize_above_threshold(17)),
        (ValueError, lambda: aggregators.UnweightedReservoirSamplingFactory(0)),
        (ValueError, lambda: Quantile.no_noise(1.0, 1.5, 1.0)),
    ],
)
def test_bad_arguments_are_refused_with_the_users_line(error: type[Exception], make: Any) -> None:
    with pytest.raises(error, match=r"test_factories\.py"):
        make()
