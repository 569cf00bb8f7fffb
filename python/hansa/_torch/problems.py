"""What stands in the way of a conversion, gathered so that it is reported at once."""

from __future__ import annotations

import functools
import pathlib
import re
import traceback
from typing import Any

import torch

_LIBRARIES = (pathlib.Path(torch.__file__).parent, pathlib.Path(__file__).parents[1])


@functools.lru_cache(maxsize=1024)
def is_users(filename: str) -> bool:
    path = pathlib.Path(filename)
    is_generated = filename.startswith("<") and not filename.startswith(("<ipython", "<stdin"))
    return not is_generated and not any(map(path.is_relative_to, _LIBRARIES))


def place_of(node: Any, default: str) -> tuple[str, str | None]:
    """The path of the module that a node came from, and the line of the user's that made it."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    lines = [f"{file}:{number}" for file, number in frames if is_users(file)]
    return paths[-1] if paths and paths[-1] else default, lines[-1] if lines else None


def _describe(error: Exception, context: str) -> str:
    if type(error).__name__ in ("GuardOnDataDependentSymNode", "DataDependentOutputException"):
        return (
            "a branch or a size inside PyTorch depends on the data; compute with tensors of fixed "
            "shapes, and mask with torch.where"
        )
    # PyTorch's name for the batch's size is such as s77.
    first_line = re.sub(r"\bs\d+\b", "?", str(error).strip().partition("\n")[0])
    return f"PyTorch fails to export it, with {type(error).__name__}: {first_line}{context}"


class Problems:
    def __init__(self, module_name: str) -> None:
        self._module_name = module_name
        self._found: dict[str, None] = {}
        self._suspects: list[tuple[str, str | None, str]] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, path: str, line: str | None, what: str) -> None:
        """`path` starts with "module", "loss" or "metrics", and `line` is "FILE:NUMBER"."""
        self._found[f"{path}{f' ({line})' if line else ''}: {what}"] = None

    def suspect(self, path: str, line: str | None, what: str) -> None:
        """It is a problem only if the export loses track of a tensor."""
        self._suspects.append((path, line, what))

    def note_lost_tensor(self) -> None:
        """Unless an earlier problem may have led to it."""
        if self:
            return
        lost = "the export loses track of a tensor that the step computes"
        for suspect in self._suspects or [("module", None, lost)]:
            self.add(*suspect)

    def note_failure(self, path: str, error: Exception, context: str = "") -> None:
        """Notes an exception of PyTorch's, unless an earlier problem may have led to it."""
        frames = traceback.extract_tb(error.__traceback__)
        # What the user's code raises, and Hansa's about its arguments, stays as it is.
        is_ours = pathlib.Path(frames[-1].filename).is_relative_to(_LIBRARIES[1])
        is_ours = is_ours and type(error) in (TypeError, ValueError)
        if self or is_ours or is_users(frames[-1].filename):
            return
        if re.search("fake tensor in the exported program|not tracked with proxy", str(error)):
            self.note_lost_tensor()
            return
        lines = [f"{x.filename}:{x.lineno}" for x in frames[1:] if is_users(x.filename)]
        self.add(path, lines[-1] if lines else None, _describe(error, context))

    def error(self) -> ValueError:
        lines = "".join(f"\n  {problem}" for problem in self._found)
        return ValueError(f"from_torch_module cannot convert this {self._module_name}:{lines}")
