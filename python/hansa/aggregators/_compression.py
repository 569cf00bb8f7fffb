"""Aggregators that change the form in which a value travels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hansa import _core, _types
from hansa._errors import shows_users_line
from hansa.aggregators import _factory
from hansa.aggregators._factory import (
    Lowering,
    NativeFactory,
    SameKind,
    Unweighted,
    UnweightedAggregationFactory,
    integer,
    real,
)
from hansa.templates import AggregationProcess

_native = _core.aggregators


class _GatherEncoded(UnweightedAggregationFactory):
    def __init__(self, encoder_fn: Callable[[Any], Any]) -> None:
        self._encoder_fn = encoder_fn

    def create(self, value_type: Any) -> AggregationProcess:
        from hansa.aggregators import _traced_objects

        return _traced_objects.encoded_sum(self._encoder_fn, _types.to_type(value_type))


class EncodedSumFactory(Unweighted):
    """A sum for which clients send encoded tensors. The class methods make the built-in kinds.

    In those, a tensor of `threshold` elements or fewer is sent as it is.

    Args:
        encoder_fn: Gives a `GatherEncoder` of TensorFlow Model Optimization, which is traced, for
            a `tf.TensorSpec`.
    """

    def __init__(self, encoder_fn: Callable[[Any], Any]) -> None:
        if not callable(encoder_fn):
            raise TypeError(f"encoder_fn must be a function, got {type(encoder_fn).__name__}")
        super().__init__(lambda to: to.factory(_GatherEncoded(encoder_fn)))

    @classmethod
    def _of(cls, encoder: _native.Encoder, threshold: int) -> EncodedSumFactory:
        native = _native.encoded_sum(encoder, integer(threshold, "threshold"))
        factory = cls.__new__(cls)
        Unweighted.__init__(factory, lambda _: native)
        return factory

    @classmethod
    @shows_users_line
    def quantize_above_threshold(
        cls, quantization_bits: int = 8, threshold: int = 20000
    ) -> EncodedSumFactory:
        """Rounds each tensor at random, without bias, to even levels between its extremes."""
        bits = integer(quantization_bits, "quantization_bits", 32)
        return cls._of(_native.quantize(bits), threshold)

    @classmethod
    @shows_users_line
    def discretize(cls, step_size: float, bits: int = 8, threshold: int = 0) -> EncodedSumFactory:
        """Rounds to the nearest multiple of `step_size` that a signed number of `bits` counts."""
        encoder = _native.discretize(real(step_size, "step_size"), integer(bits, "bits", 32))
        return cls._of(encoder, threshold)

    @classmethod
    @shows_users_line
    def top_k(
        cls, fraction: float, quantization_bits: int | None = None, threshold: int = 0
    ) -> EncodedSumFactory:
        """Keeps the `fraction` of each tensor that is largest in magnitude, quantised if asked."""
        bits = quantization_bits
        values = None if bits is None else _native.quantize(integer(bits, "quantization_bits", 32))
        return cls._of(_native.keep_top_k(real(fraction, "fraction"), values), threshold)


class HadamardTransformFactory(Unweighted):
    """Aggregates after random signs and the Walsh-Hadamard transform, and undoes them.

    That spreads a tensor's large elements over all, so that quantising it loses less.

    Args:
        inner_agg_factory: Gets a float32 vector for each tensor. By default the plain sum.
        num_repeats: How many such rotations follow each other.
        block: By default a vector is padded to a power of two. Given one, a longer vector is
            padded only to a multiple of it, and that many elements are mixed together.
    """

    def __init__(
        self,
        inner_agg_factory: UnweightedAggregationFactory | None = None,
        num_repeats: int = 1,
        *,
        block: int = 0,
    ) -> None:
        super().__init__(
            lambda to: _native.declared(
                "hadamard",
                {
                    "repeats": integer(num_repeats, "num_repeats", 32),
                    "block": integer(block, "block"),
                },
                to.sum(inner_agg_factory, "inner_agg_factory"),
                checks_bounds=False,
            )
        )


class DiscreteFourierTransformFactory(Unweighted):
    """As `HadamardTransformFactory`, with random phases and the Fourier transform.

    It is slower, and pads a vector only to an even length.
    """

    def __init__(
        self, inner_agg_factory: UnweightedAggregationFactory | None = None, num_repeats: int = 1
    ) -> None:
        super().__init__(
            lambda to: _native.fourier_rotated(
                to.sum(inner_agg_factory, "inner_agg_factory"),
                integer(num_repeats, "num_repeats", 32),
            )
        )


class DeterministicDiscretizationFactory(Unweighted):
    """Gives an aggregator of integers each float as the nearest int32 number of steps."""

    def __init__(self, step_size: float, inner_agg_factory: UnweightedAggregationFactory) -> None:
        def recipe(to: Lowering) -> NativeFactory:
            inner = to.sum(inner_agg_factory, "inner_agg_factory")
            return _native.discretized(real(step_size, "step_size"), inner)

        super().__init__(recipe)


@shows_users_line
def concat_factory(inner_agg_factory: SameKind) -> SameKind:
    """Gives `inner_agg_factory` all of a value's tensors, which have one dtype, as one vector."""
    return _factory.around(inner_agg_factory, lambda _, inner: _native.concatenated(inner))
