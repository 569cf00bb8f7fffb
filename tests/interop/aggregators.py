"""The aggregators' printed types, and their states, results and measurements over two rounds."""

import collections
import math

import numpy as np

# A rotation and its inverse round differently under each import, as their seeds differ.
RTOL = 1e-4


def _cohort(dtype):
    random = np.random.default_rng(0)
    return [
        collections.OrderedDict(
            y=(scale * random.uniform(1, 2, 3)).astype(dtype),
            x=[(scale * random.uniform(-2, -1, (2, 3))).astype(dtype)],
        )
        for scale in (0.1, 1, 3, 20)
    ]


def _deterministic(tff):
    import tensorflow_privacy

    a, learning = tff.aggregators, tff.learning
    estimate = a.PrivateQuantileEstimationProcess.no_noise
    query = tensorflow_privacy.NoPrivacyQuantileEstimatorQuery(2.0, 0.7, 0.5)
    return {
        "sum": a.SumFactory(),
        "mean": a.MeanFactory(),
        "unweighted mean": a.UnweightedMeanFactory(),
        "as weighted": a.as_weighted_aggregator(a.SumFactory()),
        "concat": a.concat_factory(a.clipping_factory(4.0, a.MeanFactory())),
        "adaptive clipping": a.clipping_factory(estimate(1.0, 0.8, 0.2), a.SumFactory()),
        "query": a.clipping_factory(a.PrivateQuantileEstimationProcess(query), a.SumFactory()),
        "zeroing 1": a.zeroing_factory(20.0, a.MeanFactory(), norm_order=1.0),
        "zeroing 2": a.zeroing_factory(20.0, a.MeanFactory(), norm_order=2.0),
        "zeroing inf": a.zeroing_factory(estimate(2.0, 0.9, 1.0, 2.0, 1.0), a.MeanFactory()),
        "secure": a.SecureSumFactory(5.0, -3.0),
        "secure, estimated": a.SecureSumFactory(estimate(4.0, 0.9, 1.0)),
        "measured": a.add_measurements(
            a.MeanFactory(),
            client_measurement_fn=lambda _, weight: {"weight": tff.federated_sum(weight)},
            server_measurement_fn=lambda mean: {"y": mean.y},
        ),
        "robust": learning.robust_aggregator(debug_measurements_fn=learning.add_debug_measurements),
        "compression": learning.compression_aggregator(weighted=False),
        "secure preset": learning.secure_aggregator(),
        "secure preset, unweighted": learning.secure_aggregator(weighted=False),
        "debug": learning.add_debug_measurements_with_mixed_dtype(a.UnweightedMeanFactory()),
    }


def _rounds(tff, factory, dtype=np.float32):
    cohort = _cohort(dtype)
    value = tff.to_type(
        collections.OrderedDict(y=tff.TensorType(dtype, [3]), x=[tff.TensorType(dtype, [2, 3])])
    )
    if isinstance(factory, tff.aggregators.WeightedAggregationFactory):
        process = factory.create(value, tff.TensorType(np.float32))
        arguments = cohort, [1.0, 2.0, 3.0, 4.0]
    else:
        process, arguments = factory.create(value), (cohort,)
    output = process.next(process.next(process.initialize(), *arguments).state, *arguments)
    return {
        "type": str(process.next.type_signature.result),
        "state": output.state,
        "result": output.result,
        "measurements": output.measurements,
    }


def _operators(tff):
    @tff.federated_computation(tff.FederatedType(tff.TensorType(np.float32, [2]), tff.CLIENTS))
    def both(values):
        return (
            tff.aggregators.federated_sample(values, 2),
            tff.aggregators.secure_quantized_sum(values, -1.0, 2.0),
        )

    return {"type": str(both.type_signature), "result": both([[math.pi, -0.25]] * 3)}


def _encoded(tff):
    from tensorflow_model_optimization.python.core.internal import tensor_encoding

    encoders = tensor_encoding.encoders
    return tff.aggregators.EncodedSumFactory(
        lambda spec: encoders.as_gather_encoder(
            encoders.uniform_quantization(3, stochastic=False), spec
        )
    )


def results(tff):
    # TFF's native context has no secure sums.
    tff.backends.test.set_sync_test_cpp_execution_context()
    a = tff.aggregators
    found = {name: _rounds(tff, factory) for name, factory in _deterministic(tff).items()}
    found["secure integers"] = _rounds(tff, a.SecureSumFactory(30, -5), np.int32)
    found["modular"] = _rounds(tff, a.SecureModularSumFactory(7), np.int32)
    found["symmetric"] = _rounds(tff, a.SecureModularSumFactory(7, True), np.int32)
    # Of the others, only what is not random.
    for name, factory, parts in [
        ("hadamard", a.HadamardTransformFactory(num_repeats=2), ["type", "result"]),
        ("fourier", a.DiscreteFourierTransformFactory(), ["type", "result"]),
        ("quantized", a.EncodedSumFactory.quantize_above_threshold(8, 4), ["type", "state"]),
        ("sample", a.UnweightedReservoirSamplingFactory(2, True), ["type", "measurements"]),
        ("gather encoder", _encoded(tff), ["result"]),
    ]:
        whole = _rounds(tff, factory)
        found[name] = {part: whole[part] for part in parts}
    found["operators"] = _operators(tff)
    return found
