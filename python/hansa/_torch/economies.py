"""Spares an export work that changes nothing in its result."""

from __future__ import annotations

import contextlib
import functools
import inspect
import traceback
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import sympy
import torch
from torch._subclasses import FakeTensorMode
from torch.fx import proxy
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.sym_node import SymNode

from hansa._torch.problems import is_users

# Their results are expressions of their operands alone, and they add no guard.
_PURE = "add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge", "sym_and", "sym_or", "sym_max"


def _remembered(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    results: dict[Any, dict[str, Any]] = {}

    def call(a: Any, b: Any) -> Any:
        # The tracer must see it, and then calls again.
        if proxy_tensor.get_proxy_mode() is not None or type(b) is not SymNode:
            return method(a, b)
        key = a.shape_env, a._expr, a._hint, a.pytype, b._expr, b._hint, b.pytype
        if key not in results:
            results[key] = vars(method(a, b))
        # The tracer tells nodes apart by their identity.
        result = object.__new__(SymNode)
        result.__dict__ = results[key].copy()
        return result

    return call


def _with_unsafe_views(check: Callable[..., None]) -> Callable[..., None]:
    """PyTorch does not cache this end of each linear layer, which shares a temporary's memory."""

    def check_others(mode: Any, op: Any, args: Any, *rest: Any) -> None:
        # Only with symbols does the cache end with the export.
        if op is not torch.ops.aten._unsafe_view.default or not args[0]._has_symbolic_sizes_strides:
            check(mode, op, args, *rest)

    return check_others


def _when_called(recompile: Callable[[Any], Any]) -> Callable[[Any], None]:
    """Each pass of the export compiles the graph to Python, which seldom runs."""

    def forward(module: Any, *args: Any, **kwargs: Any) -> Any:
        recompile(module)
        return module.forward(*args, **kwargs)

    def later(module: Any) -> None:
        # Each has a class of its own.
        type(module).forward = forward

    return later


@contextlib.contextmanager
def without_compiling() -> Iterator[None]:
    """For an export alone. PyTorch's rewriting looks at the signature of the compiled code."""
    later = _when_called(torch.fx.GraphModule.recompile)
    with mock.patch.object(torch.fx.GraphModule, "recompile", later):
        yield


class _Stacks:
    """Stands for the class that reads each node's stack, which is the same from layer to layer."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self._read: dict[Any, Any] = {}

    def extract(self) -> _Stacks:
        return self

    def summary(self) -> Any:
        frame, places = inspect.currentframe(), []
        while frame := frame and frame.f_back:
            places.append((id(frame.f_code), frame.f_lasti))
        if (key := tuple(places)) not in self._read:
            frames = self._reader.extract(skip=1).summary()
            kept = (x for x in frames if x.name == "forward" or is_users(x.filename))
            self._read[key] = traceback.StackSummary(kept)
        return self._read[key]


@contextlib.contextmanager
def economical() -> Iterator[None]:
    with contextlib.ExitStack() as stack:

        def replace(owner: Any, name: str, make: Callable[[Any], Any]) -> None:
            stack.enter_context(mock.patch.object(owner, name, make(getattr(owner, name))))

        # PyTorch works out the same few strides with SymPy for every tensor.
        for name in _PURE:
            replace(SymNode, name, _remembered)
        replace(sympy.Expr, "is_number", lambda given: property(functools.cache(given.fget)))
        replace(FakeTensorMode, "_validate_cache_key", _with_unsafe_views)
        replace(proxy, "CapturedTraceback", _Stacks)
        # It repeats what a node's example value says.
        replace(proxy_tensor, "_extract_tensor_metadata", lambda _: lambda *_, **__: None)
        yield
