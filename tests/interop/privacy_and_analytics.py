"""Private means without their noise, and the analytics that TFF has."""

import collections

import numpy as np
import tensorflow as tf

# TFF's own heavy hitters use queues and sparse tensors, which the native engine lacks.
NOT_ON_A_WORKER = ["heavy_hitters"]


def three_rounds(factory, value_type, clients):
    process = factory.create(value_type)
    state = process.initialize()
    outputs = []
    for _ in range(3):
        output = process.next(state, clients)
        state = output.state
        outputs.append((output.result, output.measurements))
    return outputs


def private_means(tff):
    vector = tff.TensorType(np.float32, [2])
    value_type = tff.types.to_type(collections.OrderedDict(a=vector, b=vector))
    clients = [
        collections.OrderedDict(a=np.float32([3, 1]) * size, b=np.float32([-2, 0]) * size)
        for size in (0.01, 1, 100)
    ]
    kind = tff.aggregators.DifferentiallyPrivateFactory
    specs = collections.OrderedDict(a=tf.TensorSpec([2]), b=tf.TensorSpec([2]))
    factories = {
        "fixed": kind.gaussian_fixed(0.0, 4, 2.0),
        "adaptive": kind.gaussian_adaptive(0.0, 4),
        "tree": kind.tree_aggregation(0.0, 4, 2.0, specs),
        "dp_aggregator": tff.learning.dp_aggregator(0.0, 4, zeroing=False),
    }
    return {name: three_rounds(made, value_type, clients) for name, made in factories.items()}


def heavy_hitters(tff, **options):
    find = tff.analytics.heavy_hitters.iblt.build_iblt_computation(batch_size=2, **options)
    texts = ["sea to sea and seaside", "to the sea to to", "seashore"]
    found = find([tf.data.Dataset.from_tensor_slices(text.split()).batch(2) for text in texts])
    order = np.argsort(found.heavy_hitters)
    return {
        "type": str(find.type_signature),
        "words": b" ".join(found.heavy_hitters[order]).decode(),
        "counts": found.heavy_hitters_counts[order],
        "clients": found.heavy_hitters_unique_counts[order],
    }


def results(tff):
    count = tff.analytics.count_distinct.create_federated_hyperloglog_computation()
    return {
        **private_means(tff),
        "all words": heavy_hitters(tff, string_max_bytes=4),
        "first words": heavy_hitters(tff, max_words_per_user=3),
        "shared words": heavy_hitters(tff, multi_contribution=False, k_anonymity=2),
        "distinct": count([[str(n) for n in range(first, first + 300)] for first in (0, 200)]),
        "stddev": tff.analytics.differential_privacy.analytic_gauss_stddev(0.5, 1e-6, 3.0),
    }
