"""Writes an aggregator, nests it among the built-in ones, and trains with it.

Each client sends only the signs of its update and one magnitude for each tensor. The aggregator
counts its rounds in its state, and measures how much of the updates the signs lose.
"""

import collections

import example_data
import example_task
import numpy as np
import tensorflow as tf

import hansa as tff


@tff.tensorflow.computation
def to_signs(update):
    """The update as its signs times their mean magnitude, and the share of its energy lost."""
    coarse = tf.nest.map_structure(lambda x: tf.sign(x) * tf.reduce_mean(tf.abs(x)), update)
    errors = tf.nest.flatten(tf.nest.map_structure(tf.subtract, update, coarse))
    lost = tf.math.divide_no_nan(
        tf.linalg.global_norm(errors), tf.linalg.global_norm(tf.nest.flatten(update))
    )
    return coarse, lost**2


class SignFactory(tff.aggregators.UnweightedAggregationFactory):
    """Takes any other unweighted aggregator for the sum, and so nests."""

    def __init__(self, inner):
        self._inner = inner

    def create(self, value_type):
        inner = self._inner.create(value_type)

        @tff.federated_computation
        def initialize():
            rounds = tff.federated_value(0, tff.SERVER)
            return tff.federated_zip(
                collections.OrderedDict(rounds=rounds, inner=inner.initialize())
            )

        @tff.federated_computation(
            initialize.type_signature.result, tff.FederatedType(value_type, tff.CLIENTS)
        )
        def aggregate(state, value):
            coarse, lost = tff.federated_map(to_signs, value)
            total = inner.next(state.inner, coarse)
            rounds = state.rounds + tff.federated_value(1, tff.SERVER)
            measured = collections.OrderedDict(
                lost=tff.federated_mean(lost), inner=total.measurements
            )
            return tff.templates.MeasuredProcessOutput(
                state=tff.federated_zip(collections.OrderedDict(rounds=rounds, inner=total.state)),
                result=total.result,
                measurements=tff.federated_zip(measured),
            )

        return tff.templates.AggregationProcess(initialize, aggregate)


def try_alone():
    process = SignFactory(tff.aggregators.SumFactory()).create(tff.TensorType(np.float32, [2]))
    print(process.next.type_signature)
    output = process.next(process.initialize(), [[1.0, -3.0], [5.0, 5.0]])
    print(f"sum {output.result}, lost {output.measurements['lost']:.0%}")


def train(options):
    # A tensor of signs has two values, so one bit for each element carries it.
    one_bit = tff.aggregators.EncodedSumFactory.quantize_above_threshold(1, threshold=0)
    mean = tff.aggregators.MeanFactory(value_sum_factory=SignFactory(one_bit))
    process = tff.learning.algorithms.build_weighted_fed_avg(
        example_task.linear_model,
        tff.learning.optimizers.build_sgdm(0.02),
        model_aggregator=tff.aggregators.clipping_factory(5.0, mean),
    )
    clients = example_task.client_datasets(options)
    state = process.initialize()
    for number in range(1, (3 if options.short else 10) + 1):
        state, metrics = process.next(state, clients)
        accuracy = metrics["client_work"]["train"]["accuracy"]
        lost = metrics["aggregator"]["clipping"]["mean_value"]["lost"]
        print(f"round {number}: accuracy {accuracy:.1%}, lost {lost:.0%}")


if __name__ == "__main__":
    arguments = example_data.parser(__doc__).parse_args()
    try_alone()
    train(arguments)
