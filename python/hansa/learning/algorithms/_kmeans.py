"""Federated k-means."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from hansa import _core
from hansa._errors import shows_users_line
from hansa.aggregators._factory import Lowering, UnweightedAggregationFactory
from hansa.learning.templates._processes import (
    DistributionProcess,
    LearningProcess,
    learning_process_from_native,
)
from hansa.learning.templates._training import check_class


@shows_users_line
def build_fed_kmeans(
    num_clusters: int,
    data_shape: Sequence[int],
    random_seed: tuple[int, int] | None = None,
    distributor: DistributionProcess | None = None,
    sum_aggregator: UnweightedAggregationFactory | None = None,
) -> LearningProcess:
    """Mini-batch k-means, with a round as the batch. The model's weights are the centroids.

    A centroid is the mean of its first value and of all the points that it has been nearest to, in
    any round. A client whose points are not all finite counts for nothing.

    Args:
        num_clusters: The number of centroids.
        data_shape: The shape of a point. A client's data is a sequence of float32 points.
        random_seed: Fixes the first centroids, which are standard normal.
        distributor: By default, a broadcast.
        sum_aggregator: Adds up the clients' sums and counts. By default it is exact.
    """
    if distributor is not None:
        check_class(distributor, DistributionProcess, "distributor")
    seed = None if random_seed is None else [operator.index(word) for word in random_seed]
    if seed is not None and len(seed) != 2:
        raise ValueError(f"random_seed must be two integers, got {random_seed}")
    parts = _core.learning.fed_kmeans(
        operator.index(num_clusters),
        [operator.index(size) for size in data_shape],
        seed,
        None if distributor is None else distributor._parts,
        Lowering().sum(sum_aggregator, "sum_aggregator"),
    )
    return learning_process_from_native(parts)
