"""What stands in the way of a conversion, gathered so that it is reported at once."""

from __future__ import annotations

import pathlib

import torch

_LIBRARIES = (pathlib.Path(torch.__file__).parent, pathlib.Path(__file__).parent)


def is_users(filename: str) -> bool:
    path = pathlib.Path(filename)
    return not filename.startswith("<") and not any(map(path.is_relative_to, _LIBRARIES))


class Problems:
    def __init__(self, module_name: str) -> None:
        self._module_name = module_name
        self._found: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, path: str, line: str | None, what: str) -> None:
        """`path` starts with "module", "loss" or "metrics", and `line` is "FILE:NUMBER"."""
        self._found[f"{path}{f' ({line})' if line else ''}: {what}"] = None

    def error(self) -> ValueError:
        lines = "".join(f"\n  {problem}" for problem in self._found)
        return ValueError(f"from_torch_module cannot convert this {self._module_name}:{lines}")
