"""Aggregators by the names that experiment files give them."""

import numpy as np
import pytest

import hansa
from hansa import aggregators
from hansa.aggregators import build_aggregator

ROWS = [np.float32(row) for row in ([3, 4], [0, 1], [0, -2])]


def first_round(factory):
    value = hansa.TensorType(np.float32, [2])
    if isinstance(factory, aggregators.UnweightedAggregationFactory):
        process = factory.create(value)
        return process.next(process.initialize(), ROWS)
    process = factory.create(value, np.float32)
    return process.next(process.initialize(), ROWS, [1.0] * len(ROWS))


@pytest.mark.parametrize(
    ("kind", "parameters", "expected"),
    [
        ("median", {}, [0, 1]),
        ("krum", {"byzantine": np.int32(0), "selected": 2}, [0, -0.5]),
        ("clip", {"norm": np.float32(2.5)}, [0.5, 1 / 3]),
        ("clip", {"norm": 2.5, "inner": aggregators.SumFactory()}, [1.5, 1]),
        ("zero", {"norm": 4}, [1, 1]),
        ("zero", {"norm": 4, "order": "l2", "inner": build_aggregator("sum")}, [0, -1]),
        ("top_k", {"fraction": 0.5, "bits": None}, [0, 1]),
        ("robust_aggregator", {"clipping": np.False_}, [1, 1]),
    ],
)
def test_a_kind_takes_the_keys_of_its_table(kind, parameters, expected):
    result = first_round(build_aggregator(kind, **parameters)).result
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_no_exact_count_is_measured_around_noise():
    noisy = aggregators.DifferentiallyPrivateFactory.gaussian_fixed(1.0, 3, 1.0)
    assert "clipped_count" in first_round(build_aggregator("clip", norm=1)).measurements
    around_noise = first_round(build_aggregator("clip", norm=1, inner=noisy))
    assert "clipped_count" not in around_noise.measurements


@pytest.mark.parametrize(
    ("kind", "parameters", "error", "message"),
    [
        ("crum", {}, ValueError, "did you mean 'krum'"),
        ("clip", {}, TypeError, "clip needs the parameter 'norm'"),
        ("clip", {"norm": [1]}, TypeError, "norm must be a number"),
        ("quantize", {"bits": 2.5}, TypeError, "bits must be an integer"),
        ("quantize", {"bits": 2**32 + 8}, ValueError, "bits must be at most 16"),
        ("quantize", {"bits": 2**70}, ValueError, "bits is out of range"),
        ("median", {"inner": aggregators.MeanFactory()}, TypeError, "wraps no other"),
    ],
)
def test_a_bad_argument_is_named(kind, parameters, error, message):
    with pytest.raises(error, match=message):
        build_aggregator(kind, **parameters)
