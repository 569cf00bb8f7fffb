"""Works with a population of clients: looks at it, preprocesses it, and computes over cohorts.

The images are dealt to clients with skewed labels. The same computation then gets a cohort in three
ways: as a list of datasets, as ids that each client turns into its dataset, and from hansa.data.
"""

import collections

import example_data
import numpy as np
import tensorflow as tf

import hansa as tff

BATCH_SIZE = 20


def main():
    options = example_data.parser(__doc__).parse_args()
    tff.backends.native.set_execution_context(engine="native")
    images, _ = example_data.load(options)
    data = tff.data.from_table(
        {"pixels": images.pixels, "label": images.labels},
        partition={"kind": "dirichlet", "clients": 10 if options.short else 100, "alpha": 0.5},
        shape=[784],
        test_fraction=0,
    )
    print(data.describe())

    population = data.train.to_client_data()
    print("An example is", dict(population.element_type_structure))
    train, test = tff.simulation.datasets.ClientData.train_test_client_split(population, 2, seed=1)
    print("Held out for testing:", test.client_ids)
    pooled = test.create_tf_dataset_from_all_clients(seed=1)
    labels = collections.Counter(int(example["y"]) for example in pooled)
    print("Their commonest labels:", labels.most_common(3))

    batched = train.preprocess(lambda examples: examples.batch(BATCH_SIZE))
    batches = tff.SequenceType(batched.element_type_structure)

    @tff.tensorflow.computation(batches)
    def ink_and_count(dataset):
        def add(sums, batch):
            return sums[0] + tf.reduce_sum(batch["x"]), sums[1] + tf.size(batch["y"], tf.int32)

        ink, count = dataset.reduce((0.0, 0), add)
        count = tf.cast(count, tf.float32)
        return tf.math.divide_no_nan(ink, count), count

    @tff.federated_computation(tff.FederatedType(batches, tff.CLIENTS))
    def mean_ink(datasets):
        ink, count = tff.federated_map(ink_and_count, datasets)
        return tff.federated_mean(ink, count)

    @tff.federated_computation(tff.FederatedType(np.str_, tff.CLIENTS))
    def mean_ink_by_id(ids):
        return mean_ink(tff.federated_map(batched.dataset_computation, ids))

    cohort = batched.client_ids[:5]
    results = {
        "datasets": mean_ink([batched.create_tf_dataset_for_client(one) for one in cohort]),
        "ids": mean_ink_by_id(cohort),
        "Hansa's readers": mean_ink(data.train.cohort(cohort, batch_size=BATCH_SIZE)),
    }
    for way, ink in results.items():
        print(f"Ink per image, from {way}: {ink:.3f}")
    assert np.allclose(list(results.values()), results["datasets"])


if __name__ == "__main__":
    main()
