"""Secure sums of the clients' metrics."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import hansa
from hansa import _containers, aggregators
from hansa._errors import shows_users_line
from hansa._types import StructType, Type
from hansa.aggregators import UnweightedAggregationFactory
from hansa.learning import _nest
from hansa.learning.metrics._finalizers import (
    Finalizers,
    check_finalizers,
    check_metrics_type,
    finalizer_computation,
)
from hansa.templates import AggregationProcess, EstimationProcess, MeasuredProcessOutput

_MOST = 2**20 - 1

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

    return _nest.map_leaves(default, hansa.to_type(local_unfinalized_metrics_type))


def _ranges(spec: Type, defaults: Any, given: Any) -> list[_Range]:
    """For each tensor, the range that is given, or else the default."""
    if not isinstance(spec, StructType):
        if given is not None and not (isinstance(given, tuple) and len(given) == 2):
            raise TypeError(f"the range of a tensor is a (lower, upper) tuple, got {given!r}")
        return [given or defaults]
    if isinstance(given, Mapping):
        if unknown := set(given) - set(spec._names):
            raise ValueError(f"there are ranges for {sorted(unknown)}, which are not in {spec}")
        given = [given.get(name) for name in spec._names]
    fallbacks = (value for _, value in _containers.elements_of(defaults) or ())
    rows = zip(spec, fallbacks, [None] * len(spec) if given is None else given, strict=True)
    return [found for row in rows for found in _ranges(*row)]


class SecureSumFactory(UnweightedAggregationFactory):
    """Clips each tensor of the unfinalized metrics to a range, and sums it securely.

    `metric_value_ranges` has the metrics' structure, or a part of it, with a (lower, upper) tuple
    for a tensor. The defaults are `create_default_secure_sum_quantization_ranges`. Tensors of one
    range and dtype are summed together, and measured under the key "lower/upper/dtype".
    """

    _tunes_floats = True

    def __init__(self, metric_value_ranges: Mapping[str, Any] | None = None) -> None:
        if not isinstance(metric_value_ranges, Mapping | None):
            raise TypeError(f"metric_value_ranges must be a mapping, got {metric_value_ranges!r}")
        self._ranges = metric_value_ranges

    @shows_users_line
    def create(self, local_unfinalized_metrics_type: Any) -> AggregationProcess:
        spec = check_metrics_type(hansa.to_type(local_unfinalized_metrics_type))
        defaults = create_default_secure_sum_quantization_ranges(spec, 0, _MOST, self._tunes_floats)
        leaves, ranges = _nest.flatten(spec), _ranges(spec, defaults, self._ranges)
        groups = collections.defaultdict(list)
        for index, (lower, upper) in enumerate(ranges):
            shown = "default_estimation_process" if isinstance(upper, EstimationProcess) else upper
            groups[f"{lower}/{shown}/{leaves[index].dtype.name}"].append(index)
        sums = {
            key: aggregators.SecureSumFactory(*reversed(ranges[members[0]])).create(
                hansa.to_type([leaves[index] for index in members])
            )
            for key, members in groups.items()
        }

        def zipped(parts: dict[str, Any]) -> Any:
            return hansa.federated_zip(collections.OrderedDict(parts))

        def step(state: Any, unfinalized_metrics: Any) -> MeasuredProcessOutput:
            values = _select_leaves(unfinalized_metrics, spec)
            outputs = {
                key: sums[key].next(state[key], hansa.federated_zip([values[at] for at in members]))
                for key, members in groups.items()
            }
            for key, members in groups.items():
                for index, total in zip(members, outputs[key].result, strict=True):
                    values[index] = total
            return MeasuredProcessOutput(
                zipped({key: output.state for key, output in outputs.items()}),
                hansa.federated_zip(_nest.pack(spec, values)),
                zipped({key: output.measurements for key, output in outputs.items()}),
            )

        initialize = hansa.federated_computation(
            lambda: zipped({key: process.initialize() for key, process in sums.items()})
        )
        types = initialize.type_signature.result, hansa.type_at_clients(spec)
        return AggregationProcess(initialize, hansa.federated_computation(step, *types))


class _FixedSecureSumFactory(SecureSumFactory):
    _tunes_floats = False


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

    `metric_value_ranges` is as for `SecureSumFactory`, but each default is from 0 to 2**20 - 1.
    """
    check_finalizers(metric_finalizers)
    factory = _FixedSecureSumFactory(metric_value_ranges)

    def aggregate(unfinalized: Any) -> Any:
        spec = unfinalized.type_signature.member
        finalize = finalizer_computation(metric_finalizers, spec)
        process = factory.create(spec)
        output = process.next(process.initialize(), unfinalized)
        metrics = hansa.federated_map(finalize, output.result)
        report = collections.OrderedDict(secure_sum_measurements=output.measurements)
        names = check_metrics_type(finalize.type_signature.result)._names
        report.update((name, metrics[name]) for name in names if name)
        return hansa.federated_zip(report)

    return hansa.federated_computation(aggregate)
