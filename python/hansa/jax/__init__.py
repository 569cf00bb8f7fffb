"""Local computations that are written in JAX, and run without it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hansa import _wrapper
from hansa._computation import ConcreteComputation
from hansa._types import Type
from hansa.jax._versions import check_jax

__all__ = ["computation"]


def _trace(body: Callable[[Any], Any], parameter: Type | None, name: str) -> ConcreteComputation:
    check_jax()
    from hansa.jax import _tracing

    return _tracing.trace(body, parameter, name)


def computation(*args: Any) -> Any:
    """Traces a function that `jax.jit` could compile into a local computation.

    Use it as `@computation(*types)` or `computation(fn, *types)`. The function takes and gives
    arrays, and containers of them. Without types, a function that has parameters is traced for
    each type that it meets.

    Raises:
        ValueError: A dtype is not one of JAX's, or a primitive has no translation. The message
            lists each such primitive.
    """
    return _wrapper.decorate(_trace, args)
