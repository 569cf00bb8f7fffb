"""Where computations run."""

from hansa.backends import native, test

__all__ = ["native", "test"]
