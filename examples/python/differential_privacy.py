"""Trains a classifier with differential privacy for each client, at several budgets."""

import argparse
import collections

import numpy as np

import hansa as tff

POPULATION = 2000
COHORT = 100
DELTA = 1e-5
FEATURES = 20
CLASSES = 5
BATCH = collections.OrderedDict(
    x=tff.TensorType(np.float32, [None, FEATURES]), y=tff.TensorType(np.int32, [None])
)
CENTRES = np.random.default_rng(0).normal(scale=0.7, size=(CLASSES, FEATURES))


def make_batch(seed, size):
    """Points in overlapping clusters."""
    random = np.random.default_rng(seed)
    labels = random.integers(CLASSES, size=size, dtype=np.int32)
    points = CENTRES[labels] + random.normal(size=(size, FEATURES))
    return collections.OrderedDict(x=points.astype(np.float32), y=labels)


def train(model, clients, noise_multiplier, rounds):
    """Gives the last weights, and the clip that was learnt."""
    process = tff.learning.algorithms.build_unweighted_fed_avg(
        model,
        client_optimizer_fn=tff.learning.optimizers.build_sgdm(0.2),
        model_aggregator=tff.learning.dp_aggregator(noise_multiplier, COHORT),
    )
    state = process.initialize()
    for _ in range(rounds):
        # The accountant models cohorts that are drawn in this way, and kept secret.
        cohort = tff.privacy.sample_poisson(POPULATION, COHORT)
        output = process.next(state, [clients[index] for index in cohort])
        state = output.state
    return process.get_model_weights(state), output.metrics["aggregator"]["dp_query_metrics"][
        "clip"
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="train for fewer rounds")
    rounds = 20 if parser.parse_args().short else 100
    model = tff.learning.models.sequential_model([tff.learning.layers.dense(CLASSES)], BATCH)
    clients = [[make_batch(seed, 10)] for seed in range(1, POPULATION + 1)]
    test = make_batch(POPULATION + 1, 2000)

    for budget in (8.0, 2.0, 0.5):
        multiplier = tff.privacy.noise_multiplier_for(
            budget, POPULATION, COHORT, DELTA, rounds, accountant="pld"
        )
        weights, clip = train(model, clients, multiplier, rounds)
        accuracy = np.mean(model.predict(weights, test["x"]).argmax(axis=1) == test["y"])
        print(
            f"epsilon {budget}: multiplier {multiplier}, clip {clip:.3f}, accuracy {accuracy:.1%}"
        )


if __name__ == "__main__":
    main()
