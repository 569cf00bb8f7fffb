"""How each of ATen's operators is written in TensorFlow's, with one module for each family."""

from hansa._torch.rules import (
    creation,
    elementwise,
    indexing,
    losses,
    normalization,
    products,
    recurrent,
    reductions,
    resizing,
    shapes,
    windows,
)
from hansa._torch.rules.registry import RULES, find

__all__ = [
    "RULES",
    "creation",
    "elementwise",
    "find",
    "indexing",
    "losses",
    "normalization",
    "products",
    "recurrent",
    "reductions",
    "resizing",
    "shapes",
    "windows",
]
