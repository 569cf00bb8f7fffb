"""Computations as trees of building blocks, which `hansa.framework` has under TFF's names.

Each class of block registers itself with `base`, for its kind of C++ expression.
"""

from hansa._blocks import compound, leaves
from hansa._blocks.base import from_native

__all__ = ["compound", "from_native", "leaves"]
