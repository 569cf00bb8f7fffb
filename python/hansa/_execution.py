"""The context that runs computations."""

from __future__ import annotations

import importlib.util
import operator
import os
import random
import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from hansa import _context, _core, _values
from hansa._computation import ConcreteComputation


def tensorflow_folder() -> str:
    """This interpreter's TensorFlow, found without importing it."""
    try:
        spec = importlib.util.find_spec("tensorflow")
    except ValueError:
        return ""
    return next(iter(spec.submodule_search_locations or ()), "") if spec else ""


def xla_options(
    plugin: str | os.PathLike[str] | None = None, group_size: int | None = None
) -> _core.XlaOptions:
    """Also has the search for plugins look at this interpreter's packages."""
    if group_size is not None and not 0 < operator.index(group_size) < 2**31:
        raise ValueError(f"group_size must be from 1 to 2**31 - 1, got {group_size}")
    _core.set_python_path([folder for folder in sys.path if isinstance(folder, str)])
    return _core.XlaOptions("" if plugin is None else os.fspath(plugin), group_size or 0)


def _warn(notice: str) -> None:
    warnings.warn(notice, stacklevel=2)


class ExecutionContext(_context.SyncContext):
    """Runs computations on Hansa's runtime.

    Args:
        default_num_clients: The cohort's size in a call whose argument does not tell it.
        threads: Zero means the cores that the process may use. Results do not depend on it.
        seed: Keys the random ops, shuffles and crops that have no seed of their own. By default
            the system does.
        engine: "native", "xla", "tensorflow", or "auto", which takes XLA for a GPU, and warns and
            turns to TensorFlow for a graph with an op that the native engine lacks.
        device: Such as "GPU:0"; empty for the engine's default.
        xla_plugin: A PJRT plugin's library or folder. By default an installed one.
        group_size: The most clients that XLA steps together. By default as many as fit.
        allow_io: Lets graphs on the TensorFlow engine use files and the network.
    """

    def __init__(
        self,
        default_num_clients: int = 0,
        *,
        threads: int = 0,
        seed: int | None = None,
        engine: str = "auto",
        device: str = "",
        xla_plugin: str | os.PathLike[str] | None = None,
        group_size: int | None = None,
        allow_io: bool = False,
    ) -> None:
        if operator.index(default_num_clients) < 0:
            raise ValueError(f"default_num_clients cannot be {default_num_clients}")
        if engine not in (names := ["auto", *_core.engine_names()]):
            raise ValueError(f"engine must be one of {names}, got {engine!r}")
        if seed is not None and not 0 <= operator.index(seed) < 2**64:
            raise ValueError(f"seed must be from 0 to 2**64 - 1, got {seed}")
        self._default_num_clients = default_num_clients
        self._keys = random.SystemRandom() if seed is None else random.Random(operator.index(seed))
        xla = xla_options(xla_plugin, group_size)
        self._start: Callable[[int], _core.Runtime] = lambda threads: _core.Runtime(
            threads, seed, engine, device, tensorflow_folder(), allow_io, xla, _warn
        )
        self._runtime: _core.Runtime | None = self._start(1 if _forked else threads)
        _contexts.add(self)

    @property
    def runtime(self) -> _core.Runtime:
        """Internal."""
        if self._runtime is None:
            self._runtime = self._start(1)
        return self._runtime

    def invoke(self, comp: ConcreteComputation, arg: Any) -> Any:
        return run_on(self.runtime, comp, arg, self._default_num_clients)


def run_on(runtime: Any, comp: ConcreteComputation, arg: Any, default_num_clients: int = 0) -> Any:
    """A call on Python's values. `runtime` has the method `run` of a `_core.Runtime`."""
    parameter, result = comp.type_signature.parameter, comp.type_signature.result
    # A sequence in the result may read the argument after the call.
    converter = _values.Converter(lend=not comp._gives_sequence)
    native = None if parameter is None else converter.convert(arg, parameter, "argument")
    clients = None if converter.has_clients else default_num_clients
    return _values.from_unpacked(runtime.run(comp._native, native, clients), result)


_contexts: weakref.WeakSet[ExecutionContext] = weakref.WeakSet()
_forked = False


def _after_fork() -> None:
    """A child has none of the worker threads, and perhaps locks that they held."""
    global _forked
    _forked = True
    for context in _contexts:
        if context._runtime is not None:
            _core.abandon(context._runtime)
        context._runtime = None


os.register_at_fork(after_in_child=_after_fork)


def _current() -> ExecutionContext:
    for context in (_context.stack.current, _context.stack.default):
        if isinstance(context, ExecutionContext):
            return context
    return ExecutionContext()


def current_runtime() -> _core.Runtime:
    """The runtime for C++ functions that run computations themselves."""
    return _current().runtime


def next_key() -> int:
    """A new key for draws that are made outside any call. It follows the context's seed."""
    return _current()._keys.getrandbits(64)
