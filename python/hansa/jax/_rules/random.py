"""JAX's default generator, Threefry-2x32 with 20 rounds (Salmon et al., 2011), bit for bit."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import jax
import numpy as np

from hansa.arrays._array import Array, apply
from hansa.jax import _sizes
from hansa.jax._program import KEY, Step
from hansa.jax._sizes import Shape, UnsupportedError
from hansa.jax._translate import rule
from hansa.jax._values import Value, combine, full, iota, joined

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def fresh_key() -> Array:
    """A key from the runtime's stream, which differs for each call, client and step."""
    limits = np.iinfo(np.int64)
    drawn = apply("RandomUniformInt", np.zeros(0, np.int32), *np.array([limits.min, limits.max]))
    return apply("Bitcast", drawn, type=KEY)


def _joined(high: Any, low: Any) -> Any:
    return high.astype(KEY) << 32 | low.astype(KEY)


def _halves(key: Any) -> tuple[Any, Any]:
    return (key >> 32).astype(np.uint32), key.astype(np.uint32)


def _threefry(first: Any, second: Any, x: Any, y: Any) -> tuple[Any, Any]:
    schedule = (first, second, first ^ second ^ _PARITY)
    x, y = x + first, y + second
    for number in range(20):
        turn = _ROTATIONS[number % 8]
        x = x + y
        y = (y << turn | y >> (32 - turn)) ^ x
        if number % 4 == 3:
            done = number // 4 + 1
            x, y = x + schedule[done % 3], y + (schedule[(done + 1) % 3] + done)
    return x, y


def _check_kind(step: Step) -> None:
    for var in (*step.inputs, *step.outputs):
        if var.key_kind not in (None, "key<fry>"):
            raise UnsupportedError(f"it takes JAX's default keys, not {var.key_kind}")


def _draw(step: Step, keys: Value, finish: Any) -> Value:
    """`finish` of the two words that each key gives for each place in the step's shape."""
    _check_kind(step)
    if not jax.config.jax_threefry_partitionable:
        raise UnsupportedError("it needs jax_threefry_partitionable, which is JAX's default")
    shape: Shape = step.outputs[0].shape
    terms = [
        combine(operator.mul, iota(shape, axis, np.uint32), _word(math.prod(shape[axis + 1 :])))
        for axis in range(keys.rank, len(shape))
    ]
    # No tensor has 2^32 elements, so the counter's high word is 0.
    places = functools.reduce(functools.partial(combine, operator.add), terms or [_word(0)])
    keys = keys.broadcast(shape, range(keys.rank))
    return combine(lambda key, place: finish(*_threefry(*_halves(key), 0, place)), keys, places)


def _word(size: Any) -> Value:
    if _sizes.is_symbolic(size):
        return Value.of(_sizes.traced(size).astype(np.uint32), ())
    return full((), size, np.uint32)


@rule("random_bits")
def _bits(step: Step, keys: Value) -> Value:
    dtype = step.outputs[0].dtype
    return _draw(step, keys, _joined if dtype == KEY else lambda x, y: (x ^ y).astype(dtype))


@rule("random_split")
def _split(step: Step, keys: Value) -> Value:
    return _draw(step, keys, _joined)


@rule("random_fold_in")
def _fold_in(step: Step, keys: Value, data: Value) -> Value:
    _check_kind(step)
    return combine(lambda key, word: _joined(*_threefry(*_halves(key), 0, word)), keys, data)


@rule("random_seed")
def _seed(step: Step, seeds: Value) -> Value:
    _check_kind(step)
    return combine(
        lambda x: (x if x.dtype.itemsize == 8 else x.astype(np.uint32)).astype(KEY), seeds
    )


@rule("random_wrap")
def _wrap(step: Step, words: Value) -> Any:
    _check_kind(step)
    return _joined(words.dense[..., 0], words.dense[..., 1])


@rule("random_unwrap")
def _unwrap(step: Step, keys: Value) -> Array:
    _check_kind(step)
    return apply("Pack", *_halves(keys.dense), axis=keys.rank)


@rule("threefry2x32")
def _block(step: Step, *words: Value) -> list[Value]:
    held = joined([word.held for word in words])
    pair = _threefry(*(word.thin for word in words))
    return [Value(Value.of(x, held).content, held, step.outputs[0].shape) for x in pair]
