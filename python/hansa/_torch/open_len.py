"""Lets a step's own code take `len` of a tensor without fixing that size in the export."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from hansa._torch.problems import is_users


def _len(value: Any) -> Any:
    return value.size(0) if torch.is_tensor(value) and value.dim() > 0 else len(value)


@contextlib.contextmanager
def open_len(functions: Iterable[Any]) -> Iterator[None]:
    """Python's own gives only an `int`, so meanwhile the files of those functions have another."""
    with contextlib.ExitStack() as stack:
        for given in functions:
            function = inspect.unwrap(given.func if isinstance(given, functools.partial) else given)
            names = getattr(function, "__globals__", {"len": len})
            if "len" not in names and is_users(names.get("__file__") or "__main__"):
                names["len"] = _len
                stack.callback(names.pop, "len")
        yield
