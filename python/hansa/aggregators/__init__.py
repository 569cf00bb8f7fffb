"""Recipes for bringing the clients' values to the server. They nest."""

from hansa.aggregators._clipping import (
    PrivateQuantileEstimationProcess,
    clipping_factory,
    zeroing_factory,
)
from hansa.aggregators._compression import (
    DeterministicDiscretizationFactory,
    DiscreteFourierTransformFactory,
    EncodedSumFactory,
    HadamardTransformFactory,
    concat_factory,
)
from hansa.aggregators._declared import build_aggregator
from hansa.aggregators._factory import (
    AggregationFactory,
    UnweightedAggregationFactory,
    WeightedAggregationFactory,
)
from hansa.aggregators._means import (
    KrumFactory,
    MeanFactory,
    MedianFactory,
    SumFactory,
    TrimmedMeanFactory,
    UnweightedMeanFactory,
    as_unweighted_aggregator,
    as_weighted_aggregator,
)
from hansa.aggregators._observing import (
    UnweightedReservoirSamplingFactory,
    add_measurements,
    federated_sample,
)
from hansa.aggregators._private import DifferentiallyPrivateFactory
from hansa.aggregators._secure import (
    SecureModularSumFactory,
    SecureSumFactory,
    secure_quantized_sum,
)

__all__ = [
    "AggregationFactory",
    "DeterministicDiscretizationFactory",
    "DifferentiallyPrivateFactory",
    "DiscreteFourierTransformFactory",
    "EncodedSumFactory",
    "HadamardTransformFactory",
    "KrumFactory",
    "MeanFactory",
    "MedianFactory",
    "PrivateQuantileEstimationProcess",
    "SecureModularSumFactory",
    "SecureSumFactory",
    "SumFactory",
    "TrimmedMeanFactory",
    "UnweightedAggregationFactory",
    "UnweightedMeanFactory",
    "UnweightedReservoirSamplingFactory",
    "WeightedAggregationFactory",
    "add_measurements",
    "as_unweighted_aggregator",
    "as_weighted_aggregator",
    "build_aggregator",
    "clipping_factory",
    "concat_factory",
    "federated_sample",
    "secure_quantized_sum",
    "zeroing_factory",
]
