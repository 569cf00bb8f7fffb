"""Primitives that work on each element alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from hansa import _numpy
from hansa.arrays._array import apply
from hansa.jax import _sizes
from hansa.jax._program import Step
from hansa.jax._sizes import UnsupportedError
from hansa.jax._translate import RULES, rule
from hansa.jax._values import Value, combine

# After a slash comes the op for booleans.
_OPS = """abs=Abs acos=Acos acosh=Acosh add=AddV2 add_any=AddV2 and=BitwiseAnd/LogicalAnd asin=Asin
    asinh=Asinh atan=Atan atan2=Atan2 atanh=Atanh ceil=Ceil cos=Cos cosh=Cosh eq=Equal erf=Erf
    erfc=Erfc exp=Exp expm1=Expm1 floor=Floor is_finite=IsFinite lgamma=Lgamma log=Log log1p=Log1p
    logistic=Sigmoid max=Maximum/LogicalOr min=Minimum/LogicalAnd mul=Mul ne=NotEqual
    not=Invert/LogicalNot or=BitwiseOr/LogicalOr rem=TruncateMod rsqrt=Rsqrt sign=Sign sin=Sin
    sinh=Sinh sqrt=Sqrt square=Square sub=Sub tan=Tan tanh=Tanh xor=BitwiseXor/NotEqual"""
_ORDERS = {"lt": "Less", "le": "LessEqual", "gt": "Greater", "ge": "GreaterEqual"}


def _formula(name: str) -> Callable[[Callable[..., Any]], None]:
    """Registers a function of arrays."""

    def register(formula: Callable[..., Any]) -> None:
        RULES[name] = lambda step, *values: combine(formula, *values)

    return register


def _plain(op: str, if_bool: str, step: Step, *values: Value) -> Value:
    if dtype := step.params.get("out_dtype"):
        values = tuple(combine(lambda x: x.astype(dtype), value) for value in values)
    chosen = if_bool if if_bool and values[0].dtype == np.bool_ else op
    # For Hansa's gradient of it, which must break ties as JAX's does.
    is_choice = chosen in ("Maximum", "Minimum")
    notes = {"_share_of_ties": step.params.get("share_of_ties", 0.5)} if is_choice else {}
    return combine(functools.partial(apply, chosen, **notes), *values)


def _compare(op: str, *arrays: Any) -> Any:
    return apply(op, *(x.astype(np.int32) if x.dtype == np.bool_ else x for x in arrays))


def _register_plain() -> None:
    for entry in _OPS.split():
        name, _, ops = entry.partition("=")
        op, _, if_bool = ops.partition("/")
        RULES[name] = functools.partial(_plain, op, if_bool)
    for name, op in _ORDERS.items():
        _formula(name)(functools.partial(_compare, op))
        _formula(f"{name}_to")(lambda *arrays, op=op: apply(op, *map(_in_total_order, arrays)))


def _bitcast(x: Any, dtype: Any) -> Any:
    return x if x.dtype == dtype else apply("Bitcast", x, type=np.dtype(dtype))


def _in_total_order(x: Any) -> Any:
    """Integers that order as floats do with NaN and the two zeros set apart."""
    if _numpy.kind_of(x.dtype) != "f":
        return x.astype(np.int32) if x.dtype == np.bool_ else x
    bits = _bitcast(x, f"i{x.dtype.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


_register_plain()
_formula("neg")(lambda x: 0 - x if x.dtype.kind == "u" else apply("Neg", x))
_formula("div")(lambda x, y: apply("TruncateDiv" if x.dtype.kind in "iu" else "RealDiv", x, y))
_formula("pow")(lambda x, y: apply("Pow", x, y.astype(x.dtype)))
_formula("exp2")(lambda x: 2.0**x)
_formula("cbrt")(lambda x: np.sign(x) * abs(x) ** (1 / 3))
_formula("clamp")(lambda low, x, high: np.minimum(np.maximum(x, low), high))
_formula("stop_gradient")(functools.partial(apply, "StopGradient"))


@rule("copy copy_p device_put name optimization_barrier random_clone sharding_constraint")
def _same(step: Step, *values: Value) -> list[Value]:
    return list(values)


@rule("reduce_precision")
def _reduce_precision(step: Step, x: Value) -> Value:
    own = jnp.finfo(x.dtype)
    if step.params["exponent_bits"] < own.nexp or step.params["mantissa_bits"] < own.nmant:
        raise UnsupportedError("it drops bits; convert to a narrower dtype and back")
    return x


@rule("dim_as_value")
def _dim_as_value(step: Step) -> Any:
    return _sizes.traced(step.params["dim"]).astype(step.outputs[0].dtype)


@rule("convert_element_type")
def _convert(step: Step, x: Value) -> Value:
    dtype = step.outputs[0].dtype
    if x.number is not None and (x.dtype.kind in "biu" or dtype.kind == "f"):
        return Value(x.content.astype(dtype), (), x.shape)
    if dtype.kind not in "iu" or _numpy.kind_of(x.dtype) != "f":
        return combine(lambda array: array.astype(dtype), x)

    def saturated(array: Any) -> Any:
        wide, limits = array if x.dtype.itemsize > 2 else array.astype(np.float32), np.iinfo(dtype)
        is_high, is_low = wide >= float(limits.max), wide <= float(limits.min)
        inside = np.where(is_high | is_low | np.isnan(wide), 0, wide).astype(dtype)
        return np.where(is_high, limits.max, np.where(is_low, limits.min, inside))

    return combine(saturated, x)


@rule("bitcast_convert_type")
def _bitcast_convert(step: Step, x: Value) -> Any:
    return _bitcast(x.dense, step.outputs[0].dtype)


@rule("select_n")
def _select(step: Step, which: Value, *cases: Value) -> Value:
    def select(index: Any, chosen: Any, *rest: Any) -> Any:
        for number, case in enumerate(rest, start=1):
            is_it = index if index.dtype == np.bool_ else index >= number
            chosen = apply("SelectV2", is_it, case, chosen)
        return chosen

    return combine(select, which, *cases) if len(cases) > 1 else cases[0]


@rule("integer_pow")
def _integer_pow(step: Step, x: Value) -> Value:
    def power(base: Any, exponent: int) -> Any:
        if exponent < 2:
            return base if exponent == 1 else np.ones_like(base)
        even = power(base * base, exponent // 2)
        return even * base if exponent % 2 else even

    raised = combine(lambda base: power(base, abs(step.params["y"])), x)
    return combine(np.reciprocal, raised) if step.params["y"] < 0 else raised


@rule("round")
def _round(step: Step, x: Value) -> Value:
    def away_from_zero(array: Any) -> Any:
        whole = np.floor(abs(array))
        return np.sign(array) * np.where(abs(array) - whole >= 0.5, whole + 1, whole)

    to_even = step.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return combine(np.rint if to_even else away_from_zero, x)


@rule("shift_left shift_right_logical shift_right_arithmetic")
def _shift(step: Step, x: Value, count: Value) -> Value:
    width, keeps_sign = x.dtype.itemsize, step.name.endswith("arithmetic")
    is_in_range = count.number is not None and 0 <= count.number < 8 * width

    def shifted(array: Any, by: Any) -> Any:
        bits, by = _bitcast(array, f"{'i' if keeps_sign else 'u'}{width}"), by.astype(f"u{width}")
        if keeps_sign:
            return _bitcast(bits >> np.minimum(by, 8 * width - 1).astype(bits.dtype), x.dtype)
        moved = bits << by if step.name == "shift_left" else bits >> by
        return _bitcast(moved if is_in_range else np.where(by < 8 * width, moved, 0), x.dtype)

    return combine(shifted, x, count)


@_formula("nextafter")
def _nextafter(x: Any, towards: Any) -> Any:
    bits = _bitcast(x, f"i{x.dtype.itemsize}")
    neighbour = _bitcast(np.where((towards > x) == (x > 0), bits + 1, bits - 1), x.dtype)
    least = jnp.finfo(x.dtype).smallest_subnormal
    moved = np.where(x == 0, np.where(towards > 0, least, -least).astype(x.dtype), neighbour)
    return np.where(x == towards, towards, np.where((x < towards) | (x > towards), moved, np.nan))


@_formula("erf_inv")
def _erf_inv(given: Any) -> Any:
    """Winitzki's estimate, which has three digits, and then steps of Halley's method."""
    x = abs(given if given.dtype.itemsize > 2 else given.astype(np.float32))
    shape, logarithm = 0.147, np.log1p(-x) + np.log1p(x)
    middle = 2 / (math.pi * shape) + logarithm / 2
    y = np.sqrt(np.maximum(np.sqrt(middle * middle - logarithm / shape) - middle, 0))
    for _ in range(3 if x.dtype == np.float64 else 2):
        excess = np.where(x < 0.5, apply("Erf", y) - x, (1 - x) - apply("Erfc", y))
        change = excess * (math.sqrt(math.pi) / 2) * np.exp(y * y)
        y = y - change / (1 + y * change)
    return np.sign(given) * np.where(x == 1, np.inf, y).astype(given.dtype)
