"""Python's values as those of a settings file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from hansa import _containers


def plain_settings(value: object, key: str, depth: int = 0) -> Any:
    """`value` with only what TOML has."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {
            name: plain_settings(entry, f"{key}.{name}".lstrip("."), _containers.deeper(depth))
            for name, entry in value.items()
        }
    if isinstance(value, (list, tuple, range)):
        return [
            plain_settings(item, f"{key}[{index}]", _containers.deeper(depth))
            for index, item in enumerate(value)
        ]
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                raise ValueError(f"{key}: {value} does not fit in 64 bits")
            return kind(value)
    raise TypeError(
        f"{key or 'experiment'}: expected a number, a string, a path, a list or a dictionary with"
        f" strings as keys, got {type(value).__name__}"
    )
