"""Means with differential privacy."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from hansa import _core, _native_types
from hansa._errors import shows_users_line
from hansa._types import StructWithPythonType
from hansa.aggregators import _factory
from hansa.aggregators._factory import (
    Lowering,
    NativeFactory,
    UnweightedAggregationFactory,
    integer,
    real,
)

_native = _core.privacy
# As in TFF, the metrics of the noise are a mapping even where there are none.
_native_types.declare_struct(
    StructWithPythonType(OrderedDict(dp_query_metrics=OrderedDict(), dp=()), OrderedDict)
)


@_native_types.made_by_cpp
class DPAggregatorState(NamedTuple):
    """The state of a private mean: its clip and any stored noise, then that of its sum."""

    query_state: Any
    agg_state: Any


class DifferentiallyPrivateFactory(_factory.Unweighted):
    """An unweighted mean that hides any one client. Make one with a class method.

    Each value is scaled down to an L2 norm of at most the clip, and counts as zero if its norm is
    not finite. The server adds cryptographic Gaussian noise of `noise_multiplier` times the clip to
    the sum, and divides by `clients_per_round`, whatever the cohort's real size. `hansa.privacy`
    tells what that spends.
    """

    def __init__(self, query: Any, record_aggregation_factory: Any = None) -> None:
        raise TypeError(
            "Hansa takes no queries of tensorflow_privacy; use this class's gaussian_fixed, "
            "gaussian_adaptive or tree_aggregation"
        )

    @classmethod
    def _of(
        cls,
        make: Callable[[_core.privacy.NoiseOptions], NativeFactory],
        noise_multiplier: float,
        clients_per_round: float,
        seed: int | None = None,
        record_sum: UnweightedAggregationFactory | None = None,
    ) -> DifferentiallyPrivateFactory:
        def recipe(to: Lowering) -> NativeFactory:
            noise = _native.NoiseOptions(
                real(noise_multiplier, "noise_multiplier"),
                real(clients_per_round, "clients_per_round"),
                None if seed is None else integer(seed, "noise_seed") % 2**64,
                to.sum(record_sum, "record_aggregation_factory"),
            )
            return make(noise)

        factory = cls.__new__(cls)
        _factory.Unweighted.__init__(factory, recipe)
        return factory

    @classmethod
    @shows_users_line
    def gaussian_fixed(
        cls, noise_multiplier: float, clients_per_round: float, clip: float
    ) -> UnweightedAggregationFactory:
        """With a fixed clip, and independent noise in each round."""
        bound = real(clip, "clip")
        return cls._of(
            lambda noise: _native.gaussian_fixed(noise, bound), noise_multiplier, clients_per_round
        )

    @classmethod
    @shows_users_line
    def gaussian_adaptive(
        cls,
        noise_multiplier: float,
        clients_per_round: float,
        initial_l2_norm_clip: float = 0.1,
        target_unclipped_quantile: float = 0.5,
        learning_rate: float = 0.2,
        clipped_count_stddev: float | None = None,
    ) -> UnweightedAggregationFactory:
        """With a clip that follows a quantile of the norms, measured as `dp_query_metrics.clip`.

        The count of unclipped clients gets noise of `clipped_count_stddev`, by default a twentieth
        of `clients_per_round`, which must be above half of `noise_multiplier`. The sum gets enough
        more that both together spend what `gaussian_fixed` would.
        """
        stddev = clipped_count_stddev
        clip = _native.AdaptiveClip(
            real(initial_l2_norm_clip, "initial_l2_norm_clip"),
            real(target_unclipped_quantile, "target_unclipped_quantile"),
            real(learning_rate, "learning_rate"),
            None if stddev is None else real(stddev, "clipped_count_stddev"),
        )
        return cls._of(
            lambda noise: _native.gaussian_adaptive(noise, clip),
            noise_multiplier,
            clients_per_round,
        )

    @classmethod
    @shows_users_line
    def tree_aggregation(
        cls,
        noise_multiplier: float,
        clients_per_round: float,
        l2_norm_clip: float,
        record_specs: Any = None,
        noise_seed: int | None = None,
        use_efficient: bool = True,
        record_aggregation_factory: UnweightedAggregationFactory | None = None,
    ) -> UnweightedAggregationFactory:
        """DP-FTRL, whose noise cancels between rounds. Its state holds that noise: keep it secret.

        Args:
            noise_multiplier: For each node of the tree.
            clients_per_round: The denominator.
            l2_norm_clip: The clip.
            record_specs: Unused, since `create` is told the type.
            noise_seed: Replays the noise, which then protects nobody.
            use_efficient: Lowers the noise by Honaker's estimator, at no cost in privacy.
            record_aggregation_factory: Adds up the clipped values.
        """
        bound = real(l2_norm_clip, "l2_norm_clip")
        return cls._of(
            lambda noise: _native.tree_aggregation(noise, bound, bool(use_efficient)),
            noise_multiplier,
            clients_per_round,
            noise_seed,
            record_aggregation_factory,
        )


@shows_users_line
def dp_aggregator(
    noise_multiplier: float, clients_per_round: float, zeroing: bool = False
) -> UnweightedAggregationFactory:
    """`DifferentiallyPrivateFactory.gaussian_adaptive`, for model updates.

    `noise_multiplier` must be below a tenth of `clients_per_round`. With `zeroing`, outliers are
    first zeroed as in `robust_aggregator`. That threshold is learned from noisy votes, which take
    a share of the budget: the sum gets 5% more noise, and epsilon is the same.
    """
    sizes = real(noise_multiplier, "noise_multiplier"), real(clients_per_round, "clients_per_round")
    return _factory.Unweighted(lambda _: _native.dp_aggregator(*sizes, bool(zeroing)))
