"""Whether JAX is there."""

from __future__ import annotations

import importlib.metadata

# Keep it the same as in pyproject.toml.
OLDEST = (0, 6)


def check_jax() -> None:
    """Raises an `ImportError` that says what to install."""
    wanted = "this part of Hansa needs JAX {}.{} or later".format(*OLDEST)
    try:
        version = importlib.metadata.version("jax")
    except importlib.metadata.PackageNotFoundError:
        raise ModuleNotFoundError(f"{wanted}: pip install jax", name="jax") from None
    if tuple(map(int, version.split(".")[:2])) < OLDEST:
        raise ImportError(f"{wanted}, but {version} is installed: pip install --upgrade jax")
