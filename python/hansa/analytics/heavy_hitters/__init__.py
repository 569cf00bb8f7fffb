"""Finding the commonest strings."""

from hansa.analytics.heavy_hitters import iblt

__all__ = ["iblt"]
