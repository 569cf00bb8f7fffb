"""Secure sums of the clients' metrics."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import aggregators
from hansa._errors import shows_users_line
from hansa._intrinsics import federated_map, federated_zip
from hansa._traced import federated_computation
from hansa._types import StructType, Type, to_type, type_at_clients
from hansa.aggregators import UnweightedAggregationFactory
from hansa.arrays._array import only_if
from hansa.learning import _nest
from hansa.learning._tracing import trace
from hansa.learning.metrics._finalizers import (
    Finalizers,
    check_finalizers,
    check_metrics_type,
    finalizer_computation,
)
from hansa.templates import AggregationProcess, EstimationProcess, MeasuredProcessOutput

_MOST = 2**20 - 1
# The tables of `auroc` hold sums of 33-bit keys. It leaves room for 65,535 clients.
_MOST_IN_TABLES = 2**47 - 1

_Range = tuple[Any, Any]


def create_default_secure_sum_quantization_ranges(
    local_unfinalized_metrics_type: Any,
    lower_bound: float = 0,
    upper_bound: float = _MOST,
    use_auto_tuned_bounds_for_float_values: bool = True,
) -> Any:
    """A (lower, upper) pair for each tensor of the type, in its containers.

    An auto-tuned pair is `None` and a process that estimates the upper bound.
    """
    if not lower_bound < upper_bound:
        raise ValueError(f"lower_bound must be below upper_bound: {lower_bound}, {upper_bound}")
    estimate = aggregators.PrivateQuantileEstimationProcess.no_noise(
        50.0, 0.95, 1.0, multiplier=2.0, secure_estimation=True
    )

    def default(leaf: Any) -> _Range:
        if np.issubdtype(leaf.dtype, np.floating):
            fixed = float(lower_bound), float(upper_bound)
            return (None, estimate) if use_auto_tuned_bounds_for_float_values else fixed
        if not np.issubdtype(leaf.dtype, np.integer):
            raise TypeError(f"a secure sum takes integers or floats, not {leaf}")
        if math.floor(upper_bound) <= math.ceil(lower_bound):
            raise ValueError(f"[{lower_bound}, {upper_bound}] holds fewer than two integers")
        return math.ceil(lower_bound), math.floor(upper_bound)

    return _nest.map_leaves(default, to_type(local_unfinalized_metrics_type))


def _ranges(spec: Type, given: Any) -> list[_Range | None]:
    """For each tensor, the range that is given."""
    if not isinstance(spec, StructType):
        if given is not None and not (isinstance(given, tuple) and len(given) == 2):
            raise TypeError(f"the range of a tensor is a (lower, upper) tuple, got {given!r}")
        return [given]
    if isinstance(given, Mapping):
        if unknown := set(given) - set(spec._names):
            raise ValueError(f"there are ranges for {sorted(unknown)}, which are not in {spec}")
        given = [given.get(name) for name in spec._names]
    rows = zip(spec, [None] * len(spec) if given is None else given, strict=True)
    return [found for row in rows for found in _ranges(*row)]


def _default_range(leaf: Any) -> _Range:
    most = _MOST_IN_TABLES if leaf.dtype == np.int64 and leaf.shape else _MOST
    found: _Range = create_default_secure_sum_quantization_ranges(leaf, 0, most, False)
    return found


def _checked(value: Any, leaf: Any, has_own_range: bool) -> Any:
    """The clients' value, which fails the round if it is NaN or the default range would clip it."""
    lower, upper = _default_range(leaf)
    not_a_number = (
        "a client's total of a metric is NaN, which a secure sum would take for 0; mend its data, "
        "or lower the learning rate"
    )
    outside = (
        f"a client's total of a metric is outside [{lower}, {upper}], the default range of a "
        "secure sum, so the metric would be wrong; give a range in metric_value_ranges"
    )

    def check(x: Any) -> Any:
        if np.issubdtype(leaf.dtype, np.floating):
            x = only_if(~np.isnan(x), x, not_a_number)
        return x if has_own_range else only_if((x >= lower) & (x <= upper), x, outside)

    return federated_map(trace(check, leaf, on_arrays=True), value)


class SecureSumFactory(UnweightedAggregationFactory):
    """Sums each tensor of the unfinalized metrics securely, within a range.

    `metric_value_ranges` has the metrics' structure, or a part of it, with a (lower, upper) tuple
    for a tensor, as `create_default_secure_sum_quantization_ranges` makes them. A tensor is clipped
    to that. One with no range must be from 0 to 2**20 - 1, or 2**47 - 1 in an array of int64, or
    the round fails, as it does for any NaN. Tensors of one range and dtype are summed together, and
    measured under the key "lower/upper/dtype".
    """

    def __init__(self, metric_value_ranges: Mapping[str, Any] | None = None) -> None:
        if not isinstance(metric_value_ranges, Mapping | None):
            raise TypeError(f"metric_value_ranges must be a mapping, got {metric_value_ranges!r}")
        self._ranges = metric_value_ranges

    @shows_users_line
    def create(self, local_unfinalized_metrics_type: Any) -> AggregationProcess:
        spec = check_metrics_type(to_type(local_unfinalized_metrics_type))
        leaves, given = _nest.flatten(spec), _ranges(spec, self._ranges)
        ranges = [own or _default_range(leaf) for leaf, own in zip(leaves, given, strict=True)]
        groups = collections.defaultdict(list)
        for index, (lower, upper) in enumerate(ranges):
            shown = "default_estimation_process" if isinstance(upper, EstimationProcess) else upper
            groups[f"{lower}/{shown}/{leaves[index].dtype.name}"].append(index)
        sums = {
            key: aggregators.SecureSumFactory(*reversed(ranges[members[0]])).create(
                to_type([leaves[index] for index in members])
            )
            for key, members in groups.items()
        }

        def zipped(parts: dict[str, Any]) -> Any:
            return federated_zip(collections.OrderedDict(parts))

        def step(state: Any, unfinalized_metrics: Any) -> MeasuredProcessOutput:
            rows = zip(_select_leaves(unfinalized_metrics, spec), leaves, given, strict=True)
            values = [_checked(value, leaf, own is not None) for value, leaf, own in rows]
            outputs = {
                key: sums[key].next(state[key], federated_zip([values[at] for at in members]))
                for key, members in groups.items()
            }
            for key, members in groups.items():
                for index, total in zip(members, outputs[key].result, strict=True):
                    values[index] = total
            return MeasuredProcessOutput(
                zipped({key: output.state for key, output in outputs.items()}),
                federated_zip(_nest.pack(spec, values)),
                zipped({key: output.measurements for key, output in outputs.items()}),
            )

        initialize = federated_computation(
            lambda: zipped({key: process.initialize() for key, process in sums.items()})
        )
        types = initialize.type_signature.result, type_at_clients(spec)
        return AggregationProcess(initialize, federated_computation(step, *types))


def _select_leaves(value: Any, spec: Type) -> list[Any]:
    if not isinstance(spec, StructType):
        return [value]
    return [leaf for at, field in enumerate(spec) for leaf in _select_leaves(value[at], field)]


def secure_sum_then_finalize(
    metric_finalizers: Finalizers,
    local_unfinalized_metrics_type: Type | None = None,
    metric_value_ranges: Mapping[str, Any] | None = None,
) -> Any:
    """`sum_then_finalize` with secure sums. The metrics gain `secure_sum_measurements`.

    `metric_value_ranges` is as for `SecureSumFactory`.
    """
    check_finalizers(metric_finalizers)
    factory = SecureSumFactory(metric_value_ranges)

    def aggregate(unfinalized: Any) -> Any:
        spec = unfinalized.type_signature.member
        finalize = finalizer_computation(metric_finalizers, spec)
        process = factory.create(spec)
        output = process.next(process.initialize(), unfinalized)
        metrics = federated_map(finalize, output.result)
        report = collections.OrderedDict(secure_sum_measurements=output.measurements)
        names = check_metrics_type(finalize.type_signature.result)._names
        report.update((name, metrics[name]) for name in names if name)
        return federated_zip(report)

    return federated_computation(aggregate)
