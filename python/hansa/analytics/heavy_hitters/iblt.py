"""Heavy hitters from a sum of invertible Bloom lookup tables."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from hansa import _computation, _core, _intrinsics, _native_types, _traced, tensorflow
from hansa._computation import Computation
from hansa._errors import shows_users_line
from hansa.aggregators._factory import integer, real
from hansa.analytics._statistics import contribution, optional_integer

__all__ = ["DEFAULT_REPETITIONS", "build_iblt_computation"]

DEFAULT_REPETITIONS = 3


@_native_types.made_by_cpp
@dataclasses.dataclass(frozen=True, eq=False)
class ServerOutput:
    """The strings, commonest first. The unique counts are of clients."""

    clients: Any
    heavy_hitters: Any
    heavy_hitters_unique_counts: Any
    heavy_hitters_counts: Any
    num_not_decoded: Any
    round_timestamp: Any


def _postprocessed(find: Computation, change: Callable[[Any], Any]) -> Computation:
    step = tensorflow.computation(
        lambda found: dataclasses.replace(found, heavy_hitters=change(found.heavy_hitters))
    )
    changed: Computation = _traced.federated_computation(
        lambda data: _intrinsics.federated_map(step, find(data)), find.type_signature.parameter
    )
    return changed


@shows_users_line
def build_iblt_computation(
    *,
    string_max_bytes: int = 10,
    max_words_per_user: int | None = None,
    multi_contribution: bool = True,
    capacity: int = 1000,
    k_anonymity: int = 1,
    max_heavy_hitters: int | None = None,
    string_postprocessor: Callable[[Any], Any] | None = None,
    secure_sum_bitwidth: int | None = None,
    decode_iblt_fn: None = None,
    seed: int = 0,
    batch_size: int = 1,
    repetitions: int = DEFAULT_REPETITIONS,
    noise_multiplier: float = 0.0,
    threshold_delta: float = 5e-6,
) -> Computation:
    """`({str[?]*}@CLIENTS -> ServerOutput@SERVER)`.

    Args:
        string_max_bytes: Longer strings are cut, between two UTF-8 characters.
        max_words_per_user: The most strings that a client gives.
        multi_contribution: If true, a client gives its first strings, and repeats count. Otherwise
            it gives its commonest, once each.
        capacity: How many different strings, of all clients together, can be decoded. Well past it,
            strings are lost, and `num_not_decoded` counts the clients' entries for them.
        k_anonymity: Strings that fewer clients have are left out.
        max_heavy_hitters: The most strings to give.
        string_postprocessor: A TensorFlow function that is applied to the strings found.
        secure_sum_bitwidth: If set, the sums are secure, and a client's counts must fit these bits.
        decode_iblt_fn: Must be `None`, since the table's layout is not TFF's.
        seed: Chooses the table's hashes. It has no part in the noise.
        batch_size: With `multi_contribution`, `max_words_per_user` is rounded down to a multiple.
        repetitions: The cells that each string goes into.
        noise_multiplier: If positive, each count gets noise of this times the square root of
            `max_words_per_user`, and only strings above a threshold are given. It needs
            `multi_contribution=False`, and a string that is lost is then an error.
        threshold_delta: What that threshold adds to the delta of the noise.
    """
    if decode_iblt_fn is not None:
        raise ValueError("decode_iblt_fn must be None: only Hansa can decode Hansa's tables")
    most = optional_integer(max_words_per_user, "max_words_per_user")
    if integer(batch_size, "batch_size") < 1:
        raise ValueError(f"batch_size must be at least 1, got {batch_size}")
    if most is not None:
        least = batch_size if multi_contribution else 1
        if most < least:
            raise ValueError(f"max_words_per_user must be at least {least}, got {most}")
        most -= most % least
    options = _core.analytics.HeavyHittersOptions(
        integer(capacity, "capacity"),
        integer(string_max_bytes, "string_max_bytes"),
        bool(multi_contribution),
        integer(k_anonymity, "k_anonymity"),
        optional_integer(max_heavy_hitters, "max_heavy_hitters"),
        optional_integer(secure_sum_bitwidth, "secure_sum_bitwidth"),
        integer(repetitions, "repetitions"),
        integer(seed, "seed") % 2**64,
        real(threshold_delta, "threshold_delta"),
    )
    native = _core.analytics.heavy_hitters(options, contribution(most, noise_multiplier))
    find = _computation.wrap_built(native)
    return find if string_postprocessor is None else _postprocessed(find, string_postprocessor)
