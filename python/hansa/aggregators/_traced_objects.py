"""Processes made of other libraries' objects, whose TensorFlow methods are traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hansa import tensorflow
from hansa._computation import Computation
from hansa._intrinsics import (
    federated_aggregate,
    federated_broadcast,
    federated_eval,
    federated_map,
    federated_max,
    federated_min,
    federated_sum,
    federated_value,
    federated_zip,
)
from hansa._placements import CLIENTS, SERVER
from hansa._traced import federated_computation
from hansa._types import FederatedType, Type
from hansa.aggregators._factory import UnweightedAggregationFactory
from hansa.aggregators._means import SumFactory
from hansa.templates import AggregationProcess, MeasuredProcessOutput
from hansa.tensorflow._structures import type_to_tf_tensor_specs


def _map(fn: Callable[..., Any], *values: Any) -> Any:
    argument = values[0] if len(values) == 1 else values
    return federated_map(tensorflow.computation(fn), argument)


def _at_server(fn: Callable[[], Any]) -> Any:
    return federated_eval(tensorflow.computation(fn), SERVER)


def quantile_process(
    query: Any, vote_sum: UnweightedAggregationFactory | None
) -> tuple[Computation, Computation, Computation]:
    """`initialize`, `next` and `report` for a `QuantileEstimatorQuery` of TensorFlow Privacy."""
    if not hasattr(query, "get_noised_result"):
        raise TypeError(f"expected a QuantileEstimatorQuery, got {type(query).__name__}")
    if not isinstance(vote_sum, UnweightedAggregationFactory | None):
        raise TypeError(f"expected an UnweightedAggregationFactory, got {type(vote_sum).__name__}")

    def cast_votes(tracker: Any, numbers: Any) -> Any:
        return _map(
            lambda known, mine: query.preprocess_record(query.derive_sample_params(known), mine),
            federated_broadcast(tracker),
            numbers,
        )

    start = federated_computation(lambda: _at_server(lambda: query.initial_global_state()))
    numbers = FederatedType(np.float32, CLIENTS)
    vote = federated_computation(cast_votes, start.type_signature.result, numbers)
    tally = (vote_sum or SumFactory()).create(vote.type_signature.result.member)

    def step(state: Any, value: Any) -> Any:
        counted = tally.next(state[1], vote(state[0], value))
        tracker = _map(
            lambda total, old: query.get_noised_result(total, old)[1], counted.result, state[0]
        )
        return federated_zip((tracker, counted.state))

    initialize = federated_computation(lambda: federated_zip((start(), tally.initialize())))
    state_type = initialize.type_signature.result
    return (
        initialize,
        federated_computation(step, state_type, numbers),
        federated_computation(lambda state: state[0].current_estimate, state_type),
    )


def _decoded_total(encoder: Any, sent: Any) -> Any:
    """`sent` has each client's encoded tensor, and the parameters for decoding it."""
    import tensorflow as tf

    trace = tensorflow.computation
    one = sent.type_signature.member
    decode = trace(lambda pair: encoder.decode_before_sum(pair[0], pair[1]), one)
    total = decode.type_signature.result
    specs = type_to_tf_tensor_specs(total)

    def add(a: Any, b: Any) -> Any:
        return tf.nest.map_structure(tf.add, a, b)

    zero = trace(lambda: tf.nest.map_structure(lambda x: tf.zeros(x.shape, x.dtype), specs))
    return federated_aggregate(
        sent,
        zero(),
        trace(lambda so_far, pair: add(so_far, decode(pair)), total, one),
        trace(add, total, total),
        trace(lambda whole: whole, total),
    )


def _encoded_round(encoder: Any, state: Any, tensor: Any) -> tuple[Any, Any]:
    """The new state and the sum, for one tensor."""
    reductions = {
        "SUM": federated_sum,
        "MIN": federated_min,
        "MAX": federated_max,
    }
    modes = [mode.name for mode in encoder.state_update_aggregation_modes]
    if not set(modes) <= set(reductions):
        raise ValueError(f"an encoder's state is updated by SUM, MIN or MAX, not by {modes}")
    parameters = _map(lambda now: encoder.get_params(now), state)
    for_encoding, before_sum, after_sum = parameters
    encoded, reports = _map(
        lambda x, given: encoder.encode(x, given), tensor, federated_broadcast(for_encoding)
    )
    total = _decoded_total(encoder, federated_zip((encoded, federated_broadcast(before_sum))))
    clients = federated_sum(federated_value(1, CLIENTS))
    result = _map(
        lambda x, given, n: encoder.decode_after_sum(x, given, n), total, after_sum, clients
    )
    if modes:
        summaries = tuple(reductions[mode](x) for mode, x in zip(modes, reports, strict=True))
        state = _map(lambda now, seen: encoder.update_state(now, seen), state, summaries)
    return state, result


def encoded_sum(encoder_fn: Callable[[Any], Any], value_type: Type) -> AggregationProcess:
    """The sum through a `GatherEncoder` for each tensor. The state is a tuple of theirs."""
    import tensorflow as tf

    specs = type_to_tf_tensor_specs(value_type)
    encoders = [encoder_fn(spec) for spec in tf.nest.flatten(specs)]
    initialize = federated_computation(
        lambda: _at_server(lambda: tuple(encoder.initial_state() for encoder in encoders))
    )

    def step(state: Any, value: Any) -> MeasuredProcessOutput:
        tensors = _map(lambda whole: tuple(tf.nest.flatten(whole)), value)
        states, sums = zip(*map(_encoded_round, encoders, state, tensors), strict=True)
        result = _map(lambda flat: tf.nest.pack_sequence_as(specs, flat), sums)
        return MeasuredProcessOutput(federated_zip(states), result, federated_value((), SERVER))

    types = initialize.type_signature.result, FederatedType(value_type, CLIENTS)
    return AggregationProcess(initialize, federated_computation(step, *types))
