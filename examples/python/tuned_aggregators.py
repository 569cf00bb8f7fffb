"""Builds the recommended aggregators from their parts, and compares them when a client misbehaves.

One client in ten has images that are a thousand times too bright, so its updates are huge.
"""

import math

import example_data
import example_task

import hansa as tff

aggregators = tff.aggregators
estimate = aggregators.PrivateQuantileEstimationProcess.no_noise


def guarded(mean):
    """What `robust_aggregator` puts around its mean, with every setting in reach."""
    # Clipping is meant to touch many updates a little, so its norm moves slowly.
    clipping_norm = estimate(initial_estimate=1.0, target_quantile=0.8, learning_rate=0.2)
    # Zeroing is for corrupt updates alone, so its norm stays well above the usual ones.
    zeroing_norm = estimate(10.0, 0.8, math.log(10), multiplier=2.0, increment=1.0)
    return aggregators.zeroing_factory(
        zeroing_norm, aggregators.clipping_factory(clipping_norm, mean)
    )


def choices():
    four_bits = aggregators.EncodedSumFactory.quantize_above_threshold(4, threshold=1000)
    rotated = aggregators.HadamardTransformFactory(four_bits)
    return {
        "mean": aggregators.MeanFactory(),
        "robust_aggregator": tff.learning.robust_aggregator(),
        "guarded, rotated, 4 bits": guarded(aggregators.MeanFactory(rotated)),
        "secure_aggregator": tff.learning.secure_aggregator(),
        "median": aggregators.MedianFactory(),
    }


def main():
    options = example_data.parser(__doc__).parse_args()
    clients = example_task.client_datasets(options)
    sound = clients[1:]
    clients[0] = clients[0].map(lambda pixels, labels: (1000 * pixels, labels))
    evaluation = tff.learning.algorithms.build_fed_eval(example_task.linear_model)
    for name, aggregator in choices().items():
        process = tff.learning.algorithms.build_weighted_fed_avg(
            example_task.linear_model,
            tff.learning.optimizers.build_sgdm(0.05),
            model_aggregator=aggregator,
        )
        state = process.initialize()
        for _ in range(3 if options.short else 10):
            state = process.next(state, clients).state
        judge = evaluation.set_model_weights(
            evaluation.initialize(), process.get_model_weights(state)
        )
        seen = evaluation.next(judge, sound).metrics["client_work"]["eval"]["current_round_metrics"]
        print(f"{name:>25}: loss {seen['loss']:8.3f}, accuracy {seen['accuracy']:.1%}")


if __name__ == "__main__":
    main()
