"""Tells whether a step would be exported alike in other circumstances, without exporting it again.

A graph follows from the calls of PyTorch's functions. So these are recorded, and the step's Python
runs once more, with each call compared to the record and answered from it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.nn import functional

from hansa._torch import nodes
from hansa._torch.ones import Ones

_PLAIN = (bool, int, float, str, torch.dtype, torch.device, torch.layout, torch.memory_format)
# Their parameters, up to the last that is looked at here.
_ATTENTION = "query", "key", "value", "attn_mask", "dropout_p", "is_causal"
_DROPOUT = "input", "p", "training"


class SpoiledError(Exception):
    """A replay has left a trace in the export, which must be made anew without one."""


class _Differs(BaseException):
    """No `except Exception` in the step stops it."""


@dataclasses.dataclass(eq=False)
class _Held:
    """A tensor, or a size, whose expression changes as the export finds sizes to be equal."""

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Held):
            return False
        a, b = self.value, other.value
        are_sizes = isinstance(a, nodes.SYMBOLIC) and isinstance(b, nodes.SYMBOLIC)
        return a is b or (are_sizes and a.node.expr == b.node.expr)


class _Call(NamedTuple):
    # All that must be the same.
    key: Any
    # Of dropout, and of attention.
    rate: Any = 0
    is_causal: Any = False
    # Whether it only asks for a property, such as a dtype. A replay may leave it out.
    is_query: bool = False


class Tape(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Of one export, whose inputs are `leaves`."""

    def __init__(self, step: Any, leaves: Sequence[Any]) -> None:
        super().__init__()
        self._step = step
        self._rows = leaves[0].shape[0]
        self.ones = Ones(leaves)
        self._record: list[tuple[_Call, Any]] = []
        self._is_whole = True
        self._outcome: Any = None
        # Of a replay: the calls to come, the lengths that are 1, and whether dropout is to be off.
        self._rest: Iterator[tuple[_Call, Any]] | None = None
        self._ones: Sequence[Any] = ()
        self._is_still = False

    @property
    def dropouts(self) -> int:
        """The number of recorded calls that drop something."""
        return sum(call.rate != 0 for call, _ in self._record)

    def record(self, run: Callable[[], Any]) -> Any:
        with self.ones.answering(), self:
            outcome = run()
        self._outcome = self._frozen(outcome)
        return outcome

    def repeats(self, run: Callable[[], Any], ones: Sequence[Any], is_still: bool) -> bool:
        """Whether `run` makes the same calls, with those lengths at 1, and gives the same.

        With `is_still`, each dropout must have been turned off.
        """
        tracer = get_proxy_mode().tracer
        graph, stack = tracer.graph, tracer.module_stack.copy()
        # What is no operator changes PyTorch's state, as `no_grad` does.
        if not self._is_whole or not all(map(nodes.is_operator_or_size, graph.nodes)):
            return False
        before = self._traces(graph)
        # A later export must find the modules as this one left them.
        state = [(x, dict(x)) for part in self._step.modules() for x in (vars(part), part._buffers)]
        self._rest, self._ones, self._is_still = iter(self._record), ones, is_still
        try:
            with self.ones.answering(ones), self:
                outcome = run()
            is_over = all(call.is_query for call, _ in self._rest)
            is_same = is_over and self._frozen(outcome) == self._outcome
        except (_Differs, Exception):
            is_same = False
            tracer.module_stack = stack
        for attributes, saved in state:
            attributes.clear()
            attributes.update(saved)
        if self._traces(graph) != before:
            raise SpoiledError
        return is_same

    def settle(self, goes_same_way: bool) -> None:
        """The last call. `goes_same_way` says whether the step repeats itself at lengths of 1."""
        self.ones.settle(goes_same_way, any(map(nodes.writes, get_proxy_mode().tracer.graph.nodes)))

    def _traces(self, graph: Any) -> Any:
        calls = sum(x.op == "call_function" and not nodes.is_size(x) for x in graph.nodes)
        return calls, len(self._rows.node.shape_env.guards)

    def _frozen(self, value: Any) -> Any:
        """What equals another's only if they are the same to PyTorch."""
        if isinstance(value, (list, tuple)):
            return type(value), *map(self._frozen, value)
        if isinstance(value, dict):
            return {key: self._frozen(x) for key, x in value.items()}
        if isinstance(value, slice):
            return slice, *map(self._frozen, (value.start, value.stop, value.step))
        if isinstance(value, _PLAIN) or value is None or value is Ellipsis:
            return repr(value)
        # Anything else, such as an array, may have changed.
        return _Held(value) if isinstance(value, (torch.Tensor, *nodes.SYMBOLIC)) else object()

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> _Call:
        state = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        if function is functional.dropout and not kwargs.get("inplace"):
            given = dict(zip(_DROPOUT, args, strict=False), **kwargs)
            rate = given["p"] if given["training"] else 0
            return _Call((function, state, self._frozen(given["input"])), rate)
        if function is functional.scaled_dot_product_attention:
            given = dict(zip(_ATTENTION, args, strict=False), **kwargs)
            rate, is_causal = given.pop("dropout_p", 0), given.pop("is_causal", False)
            return _Call((function, state, self._frozen(given)), rate, bool(is_causal))
        return _Call((function, state, self._frozen((args, kwargs))))

    def _replayed(self, call: _Call, args: Any) -> Any:
        due = (x for x in self._rest or () if not x[0].is_query or x[0].key == call.key)
        recorded, result = next(due, (_Call(None), None))
        is_same = call.key == recorded.key and call.rate == (0 if self._is_still else recorded.rate)
        if is_same and call.is_causal != recorded.is_causal:
            # Each query sees a single key either way.
            keys = args[1].size(-2) if len(args) > 1 else None
            is_same = isinstance(keys, torch.SymInt) and keys.node.expr in self._ones
        if not is_same:
            self._rest = iter([(_Call(None), None)])
            raise _Differs
        return result

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        call = self._call(function, args, kwargs or {})
        if self._rest is not None:
            result = self._replayed(call, args)
        else:
            name = getattr(function, "__name__", "")
            was_whole, self._is_whole, self.ones.function = self._is_whole, False, name
            try:
                result = function(*args, **kwargs or {})
            finally:
                self.ones.function = None
            # A step may catch an error, which the record would lack.
            self._is_whole = was_whole
            is_query = name == "__get__" and not isinstance(result, torch.Tensor)
            self._record.append((call._replace(is_query=is_query), result))
        return list(result) if type(result) is list else result
