"""Arithmetic, comparisons and activations. At a kink, each has the gradient that PyTorch gives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hansa._torch import sizes
from hansa._torch.rules.registry import Call, Rule, refuse_if, rule
from hansa._torch.values import Value, as_value, combine
from hansa.arrays._array import Array, apply

_Function = Callable[..., Any]


def op(name: str, **attrs: Any) -> _Function:
    return functools.partial(apply, name, **attrs)


def in_dtype(dtype: np.dtype[Any], function: _Function, *operands: Any) -> Value:
    """Applies an elementwise function to tensors and numbers, all of them cast."""
    return combine(function, *(as_value(operand, dtype) for operand in operands))


def _of_result_dtype(function: _Function) -> Rule:
    return lambda c, *operands: in_dtype(c.dtype, function, *operands)


def _comparison(function: _Function) -> Rule:
    def compare(c: Call, a: Any, b: Any) -> Value:
        return in_dtype(c.common_dtype(), function, a, b)

    return compare


def _rounding(function: _Function) -> Rule:
    return lambda c, x: x.map(function) if c.dtype.kind == "f" else x


def _test(function: _Function) -> Rule:
    return lambda c, x: x.astype(x.dtype if x.dtype.kind == "f" else np.dtype("f")).map(function)


def _extremum(function: _Function) -> _Function:
    """Equal operands share the gradient, where TensorFlow gives it to the first."""
    return lambda a, b: (
        np.where(a == b, a * 0.5 + b * 0.5, function(a, b))
        if a.dtype.kind == "f"
        else function(a, b)
    )


def _truncate(x: Any) -> Any:
    return np.where(x < 0, np.ceil(x), np.floor(x))


def _softplus(x: Array) -> Array:
    return apply("Softplus", x)


# Operators that have the same name in NumPy, and with a capital in TensorFlow.
_AS_IN_NUMPY = "abs exp expm1 log log1p log2 log10 sign sqrt sin cos tan sinh cosh tanh remainder"
_AS_OPS = "acos acosh asin asinh atan atanh atan2 erf erfc neg reciprocal rsqrt sigmoid relu"

_FUNCTIONS: dict[str, _Function] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{name: op(name.title()) for name in _AS_OPS.split()},
    **{f"bitwise_{name}": getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor", "not")},
    **{f"logical_{name}": getattr(np, f"logical_{name}") for name in ("and", "or", "xor", "not")},
    "mul": np.multiply,
    "fmod": op("TruncateMod"),
    "xlogy": lambda x, y: x * np.log(np.where((x == 0) & ((y <= 0) | np.isinf(y)), 1, y)),
    "maximum": _extremum(np.maximum),
    "minimum": _extremum(np.minimum),
    "silu": op("HansaSilu"),
    "mish": lambda x: x * np.tanh(_softplus(x)),
    "log_sigmoid": lambda x: -_softplus(-x),
    "hardsigmoid": lambda x: apply("Relu6", x + 3) / 6,
    "hardswish": lambda x: x * (apply("Relu6", x + 3) / 6),
    "stop_gradient": op("StopGradient"),
}
_COMPARISONS: dict[str, _Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_ROUNDINGS: dict[str, _Function] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round.default": np.rint,
    "trunc": _truncate,
}
_TESTS: dict[str, _Function] = {"isnan": np.isnan, "isinf": np.isinf}

for _make, _table in (
    (_of_result_dtype, _FUNCTIONS),
    (_comparison, _COMPARISONS),
    (_rounding, _ROUNDINGS),
    (_test, _TESTS),
):
    for _name, _function in _table.items():
        rule(_name)(_make(_function))


def _scaled(c: Call, x: Any, alpha: Any) -> Any:
    return x if alpha == 1 else in_dtype(c.dtype, np.multiply, x, alpha)


@rule("add")
def _add(c: Call, a: Value, b: Any, alpha: Any = 1) -> Value:
    return in_dtype(c.dtype, np.add, a, _scaled(c, b, alpha))


@rule("sub")
def _sub(c: Call, a: Value, b: Any, alpha: Any = 1) -> Value:
    return in_dtype(c.dtype, np.subtract, a, _scaled(c, b, alpha))


@rule("div")
def _div(c: Call, a: Value, b: Any, rounding_mode: str | None = None) -> Value:
    name = {None: "RealDiv", "floor": "FloorDiv", "trunc": "TruncateDiv"}[rounding_mode]
    return in_dtype(c.dtype, op(name), a, b)


@rule("pow")
def _pow(c: Call, base: Any, exponent: Any) -> Value:
    simple: dict[Any, _Function] = {0: np.ones_like, 1: np.positive, 2: np.square, 0.5: np.sqrt}
    simple[3] = lambda x: np.square(x) * x
    if not isinstance(exponent, Value) and exponent in simple:
        return in_dtype(c.dtype, simple[exponent], base)
    return in_dtype(c.dtype, op("Pow"), base, exponent)


@rule("where.self")
def _where(c: Call, condition: Value, a: Any, b: Any) -> Value:
    def choose(a: Array, b: Array, condition: Array) -> Array:
        return apply("SelectV2", condition, a, b)

    return combine(choose, as_value(a, c.dtype), as_value(b, c.dtype), condition)


@rule("clamp")
def _clamp(c: Call, x: Value, low: Any, high: Any) -> Value:
    for function, bound in ((np.maximum, low), (np.minimum, high)):
        x = x if bound is None else in_dtype(c.dtype, function, x, bound)
    return x


@rule("hardtanh")
def _hardtanh(c: Call, x: Value, low: float, high: float) -> Value:
    if (low, high) == (0, 6):
        return x.map(op("Relu6"))
    return in_dtype(c.dtype, lambda x, a, b: np.minimum(b, np.maximum(a, x)), x, low, high)


@rule("leaky_relu")
def _leaky_relu(c: Call, x: Value, slope: float) -> Value:
    return x.map(op("LeakyRelu", alpha=float(slope)))


@rule("elu")
def _elu(c: Call, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if alpha == scale == input_scale == 1:
        return x.map(op("Elu"))

    def elu(x: Any) -> Any:
        return scale * np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0) * input_scale))

    return x.map(elu)


@rule("celu")
def _celu(c: Call, x: Value, alpha: float) -> Value:
    return _elu(c, x, alpha, 1, 1 / alpha)


@rule("softplus")
def _softplus_rule(c: Call, x: Value, beta: float, threshold: float) -> Value:
    def softplus(x: Any) -> Any:
        return np.where(x * beta > threshold, x, _softplus(x * beta) / beta)

    return x.map(softplus)


@rule("gelu")
def gelu(c: Call, x: Value, approximate: str = "none") -> Value:
    return x.map(op("HansaGeluTanh" if approximate == "tanh" else "HansaGelu"))


def dropout(x: Value, rate: float) -> Value:
    def drop(array: Any) -> Any:
        draws = apply("RandomUniform", sizes.vector(x.held), dtype=np.dtype(np.float32))
        return array * ((draws >= rate).astype(x.dtype) * (1 / (1 - rate) if rate < 1 else 0))

    return x.map(drop) if rate > 0 else x


@rule("dropout")
def _dropout(c: Call, x: Value, rate: float, training: bool | None) -> Value:
    refuse_if(sizes.is_symbolic(rate), "a rate that depends on the batch")
    return x if training is False else dropout(x, rate)


@rule("native_dropout")
def _dropout_and_mask(c: Call, *arguments: Any) -> list[Value]:
    return [_dropout(c, *arguments)]
