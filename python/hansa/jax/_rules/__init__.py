"""How each of JAX's primitives is written in the graph's ops. Importing this registers them all."""

from hansa.jax._rules import (
    control,
    convolution,
    elementwise,
    indexing,
    layout,
    random,
    reductions,
    windows,
)

__all__ = [
    "control",
    "convolution",
    "elementwise",
    "indexing",
    "layout",
    "random",
    "reductions",
    "windows",
]
