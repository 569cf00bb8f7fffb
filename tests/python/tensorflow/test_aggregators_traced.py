"""Aggregators beside TensorFlow: other libraries' objects, and our graphs on its engine."""

import collections
import enum

import numpy as np
import pytest
import tensorflow as tf

import hansa as tff
from hansa import aggregators
from hansa.aggregators import _presets

Tracker = collections.namedtuple("Tracker", ["current_estimate"])
Mode = enum.Enum("Mode", ["SUM", "MAX", "STACK"])


class CountingQuery:
    """Has the methods of a quantile query. Its estimate rises by one for each client above it."""

    def initial_global_state(self):
        return Tracker(tf.constant(1.0))

    def derive_sample_params(self, state):
        return state.current_estimate

    def preprocess_record(self, params, record):
        return tf.cast(record > params, tf.float32)

    def get_noised_result(self, total, state):
        return total, Tracker(state.current_estimate + total), object()


class SignEncoder:
    """Has the methods of a gather encoder. It sends signs, for last round's largest magnitude."""

    state_update_aggregation_modes = (Mode.MAX,)

    def initial_state(self):
        return tf.constant(1.0)

    def get_params(self, state):
        return (), (), state

    def encode(self, x, params):
        return {"positive": x > 0}, (tf.reduce_max(tf.abs(x)),)

    def decode_before_sum(self, encoded, params):
        return tf.cast(encoded["positive"], tf.float32)

    def decode_after_sum(self, total, scale, num_summands):
        return scale * (2 * total - tf.cast(num_summands, tf.float32))

    def update_state(self, state, summaries):
        return summaries[0]


def test_a_quantile_query_is_traced():
    process = aggregators.PrivateQuantileEstimationProcess(
        CountingQuery(), aggregators.SecureSumFactory(1.0)
    )
    assert process.report(process.next(process.initialize(), [0.5, 2.0, 3.0])) == pytest.approx(3)
    with pytest.raises(TypeError, match="QuantileEstimatorQuery"):
        aggregators.PrivateQuantileEstimationProcess(0.5)


def test_gather_encoders_are_traced():
    spec = collections.OrderedDict(y=tff.TensorType(np.float32, [2]), x=np.float32)
    process = aggregators.EncodedSumFactory(lambda _: SignEncoder()).create(spec)
    values = [{"y": [5.0, -1.0], "x": 3.0}, {"y": [2.0, 1.0], "x": 1.0}]
    output = process.next(process.next(process.initialize(), values).state, values)
    assert list(output.result) == ["y", "x"]
    assert (list(output.result["y"]), output.result["x"]) == ([10, 0], 6)

    stacking = SignEncoder()
    stacking.state_update_aggregation_modes = (Mode.STACK,)
    with pytest.raises(ValueError, match="STACK"):
        aggregators.EncodedSumFactory(lambda _: stacking).create(spec)


@pytest.mark.parametrize(
    "factory",
    [
        _presets.add_debug_measurements(_presets.secure_aggregator(weighted=False)),
        aggregators.HadamardTransformFactory(
            aggregators.EncodedSumFactory.quantize_above_threshold(15, 0)
        ),
        aggregators.DiscreteFourierTransformFactory(),
        aggregators.EncodedSumFactory.top_k(0.5, 16),
        aggregators.EncodedSumFactory.discretize(0.1),
        aggregators.as_unweighted_aggregator(aggregators.TrimmedMeanFactory()),
        aggregators.as_unweighted_aggregator(aggregators.KrumFactory(1)),
        aggregators.UnweightedReservoirSamplingFactory(9),
    ],
)
def test_tensorflow_runs_the_builtin_graphs_alike(factory):
    process = factory.create(tff.TensorType(np.float32, [4, 10]))
    values = list(np.random.default_rng(0).uniform(-1, 1, (6, 4, 10)).astype(np.float32))
    native = process.next(process.initialize(), values).result
    context = tff.backends.native.ExecutionContext(engine="tensorflow")
    with tff.framework.get_context_stack().install(context):
        theirs = process.next(process.initialize(), values).result
    if native.ndim == 3:
        native, theirs = np.sort(native, axis=0), np.sort(theirs, axis=0)
    np.testing.assert_allclose(theirs, native, atol=2e-3)
