"""Keeps constant what PyTorch's autograd takes for a constant.

The export records how values are computed, and not where gradients stop. So the operator
`hansa::stop_gradient` marks each place where a value comes from one that has a gradient, and yet
has none. Autograd is asked where that is, so it does not matter how the constant was made.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._C import _functorch
from torch.utils import _pytree

_LIBRARY = torch.library.Library("hansa", "FRAGMENT")
_LIBRARY.define("stop_gradient(Tensor x) -> Tensor")
_LIBRARY.impl("stop_gradient", torch.empty_like, "Meta")

_STOP = torch.ops.hansa.stop_gradient.default
_DETACH, _ALIAS = torch.ops.aten.detach.default, torch.ops.aten.alias.default

_IN_PLACE = (
    "a tensor that has a gradient is changed in place, through detach, data or no_grad; compute "
    "the changed value, and use that"
)
_STALE = (
    "a detached tensor is read after the tensor whose memory it shares was changed in place; "
    "use detach().clone()"
)
_REBOUND = "an assignment to a tensor's data cannot be captured; use copy_ under no_grad"
_TRANSFORMED = "a gradient is stopped inside one of torch.func's transforms; stop it outside"


def _plain(tensor: Any) -> Any:
    """What is inside the wrappers of `torch.func`."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor


def has_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and _plain(value).requires_grad


def _floats(nest: Any) -> list[Any]:
    leaves = _pytree.tree_leaves(nest)
    # The export's modes need not see a question whose answer never changes, and take their time.
    with torch._C.DisableTorchFunction():
        return [_plain(x) for x in leaves if isinstance(x, torch.Tensor) and x.is_floating_point()]


def _memory(tensor: Any) -> Any:
    """It is the same object for all the views of a tensor."""
    return _plain(tensor).untyped_storage()


def _version(tensor: Any) -> int:
    with torch._C.DisableTorchFunction():
        if tensor.is_inference():
            return 0
    return int(tensor._version)


def _writes(name: str) -> bool:
    """Whether a method of that name changes its tensor."""
    operators = "setitem iadd isub imul idiv itruediv ifloordiv imod ipow"
    return name.strip("_") in operators.split() or (name.endswith("_") and name[-2:] != "__")


class Constants:
    """Makes the calls of one step. `report` is told what cannot be kept exact."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        # `stop_gradient` copies where PyTorch shares memory. By a copy's memory: its source, and
        # the version that the source had.
        self._copies: dict[Any, tuple[Any, int]] = {}
        # Memory to whose contents the graph leads a gradient, even for a tensor that needs none.
        self._tainted: set[Any] = set()

    def _stopped(self, tensor: Any, source: Any = None) -> Any:
        """`source` is the tensor whose memory the result would share in PyTorch."""
        if _plain(tensor) is not tensor:
            self._report(_TRANSFORMED)
            return tensor
        with torch.inference_mode(False):
            copy = _STOP(tensor.detach())
        if source is not None:
            self._copies[_memory(copy)] = source, _version(source)
        return copy

    def _is_cut(self, value: Any) -> bool:
        """Whether it is a constant only because `requires_grad` says so."""
        is_tensor = isinstance(value, torch.Tensor)
        return is_tensor and not has_gradient(value) and _memory(value) in self._tainted

    def _read(self, value: Any) -> Any:
        return self._stopped(value, value) if self._is_cut(value) else value

    def _forget_history(self, tensor: Any) -> None:
        """Before a tensor may get a new one."""
        if self._is_cut(tensor) and not isinstance(tensor, torch.nn.Parameter):
            tensor.copy_(self._stopped(tensor))

    def _check_copies(self, tensors: list[Any]) -> None:
        for tensor in tensors:
            while _memory(tensor) in self._copies:
                tensor, version = self._copies[_memory(tensor)]
                if _version(tensor) != version:
                    self._report(_STALE)

    def _note_write(self, tensor: Any, flows: bool) -> None:
        """`flows` says whether the call was given a tensor that has a gradient."""
        is_unrecorded = tensor.requires_grad and not torch.is_grad_enabled()
        if is_unrecorded or _memory(tensor) in self._copies:
            self._report(_IN_PLACE)
        elif tensor.requires_grad:
            # Those that share its memory through `detach` are still constants.
            self._tainted.add(_memory(tensor))
        elif flows:
            tensor.copy_(self._stopped(tensor))

    def detach(self, tensor: Any) -> Any:
        """For `data` too, which the export cannot follow."""
        if has_gradient(tensor):
            self._check_copies(_floats(tensor))
            return self._stopped(tensor, tensor)
        # The alias tells `stop_at_detach` to leave it.
        return _ALIAS(tensor.detach())

    def set_data(self, tensor: Any, data: Any) -> None:
        """`x.data += y` ends by assigning what is there already."""
        if has_gradient(tensor):
            self._report(_IN_PLACE)
        elif _memory(tensor) is not _memory(data) or tensor.stride() != data.stride():
            self._report(_REBOUND)

    def set_requires_grad(self, tensor: Any, change: Callable[[], Any]) -> Any:
        """Around a call that may change it."""
        self._forget_history(tensor)
        if has_gradient(tensor):
            self._tainted.add(_memory(tensor))
        return change()

    def call(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Any other function of PyTorch's."""
        if self._tainted:
            written = 1 if args and _writes(name) else 0
            rest, kwargs = _pytree.tree_map(self._read, (args[written:], kwargs))
            args = (*args[:written], *rest)
            if written:
                self._forget_history(args[0])
        inputs = _floats((args, kwargs))
        self._check_copies(inputs)
        flows = any(x.requires_grad for x in inputs)
        versions = [_version(x) for x in inputs]
        result = function(*args, **kwargs)
        for tensor, version in zip(inputs, versions, strict=True):
            if _version(tensor) != version:
                self._note_write(tensor, flows)
            elif flows and tensor.is_inference():
                self._tainted.add(_memory(tensor))  # It does not count its changes.

        def is_constant(value: Any) -> bool:
            made = [x for x in _floats(value) if not any(x is given for given in inputs)]
            return any(x.grad_fn is None for x in made)

        def kept(value: Any) -> Any:
            if not isinstance(value, torch.Tensor) or not is_constant(value):
                return value
            source = next((x for x in inputs if _memory(x) is _memory(value)), None)
            copy = self._stopped(value, source)
            return copy.requires_grad_() if value.requires_grad and value._base is None else copy

        # The tracer itself detaches in the midst of other calls.
        if flows and function is not _DETACH and is_constant(result):
            return _pytree.tree_map(kept, result)
        return result


def stop_at_detach(program: Any, report: Callable[[Any, str], None]) -> None:
    """Marks the `detach` inside PyTorch's own functions, which no `Constants` saw.

    It must come before the decompositions, which drop it. `report` is given a node.
    """
    for module in program.graph_module.modules():
        if not isinstance(module, torch.fx.GraphModule):
            continue
        is_changed = False
        for node in module.graph.find_nodes(op="call_function", target=_DETACH):
            if all(user.target in (_STOP, _ALIAS) for user in node.users):
                continue
            node.target, source, is_changed = _STOP, node.args[0], True
            is_shared = source.op == "placeholder" or len(source.users) > 1
            for user in (*node.users, *source.users) if is_shared else ():
                changes = getattr(getattr(user.target, "_schema", None), "is_mutable", False)
                if changes and user > node and user.args[0] in (node, source):
                    report(user, _IN_PLACE)
        if is_changed:
            module.recompile()
