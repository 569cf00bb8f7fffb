"""How each of ATen's operators is written in TensorFlow's, with one module for each family."""

from hansa._torch.rules import (
    attention,
    convolution,
    creation,
    elementwise,
    indexing,
    losses,
    normalization,
    pooling,
    products,
    recurrent,
    reductions,
    resizing,
    shapes,
)
from hansa._torch.rules.registry import RULES, find

__all__ = [
    "RULES",
    "attention",
    "convolution",
    "creation",
    "elementwise",
    "find",
    "indexing",
    "losses",
    "normalization",
    "pooling",
    "products",
    "recurrent",
    "reductions",
    "resizing",
    "shapes",
]
