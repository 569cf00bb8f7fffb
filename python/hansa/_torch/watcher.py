"""Watches a module while it is exported, for what the exported graph would lose or choke on.

The export drops constants and custom gradients without a word, and stops at the first branch on
data. It also unrolls recurrent layers, which is slow. So these become operators of our own, or are
noted as problems and stepped over.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from hansa._torch import sizes
from hansa._torch.attributes import Attributes
from hansa._torch.autograd import HOOKS, OWN_GRADIENT, is_inside_function
from hansa._torch.constants import Constants, has_gradient
from hansa._torch.datasets import is_module
from hansa._torch.open_len import open_len
from hansa._torch.problems import Problems, is_users
from hansa._torch.substitutes import SUBSTITUTES, pair_selections
from hansa.arrays._tracing import generator_states

_LIBRARY = torch.library.Library("hansa", "FRAGMENT")
_LIBRARY.define(
    "recurrent(str cell, Tensor x, Tensor[] state, Tensor[] weights, bool has_biases, int layers,"
    " float dropout, bool bidirectional) -> Tensor[]"
)


def _recurrent_shapes(cell: str, x: Any, state: list[Any], *rest: Any) -> list[Any]:
    width = state[0].shape[-1] * (2 if rest[-1] else 1)
    return [x.new_empty(*x.shape[:2], width), *map(torch.empty_like, state)]


_LIBRARY.impl("recurrent", _recurrent_shapes, "Meta")

_CELLS = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "tanh", torch.rnn_relu: "relu"}
_VIEWS = {"T", "mT", "H", "mH", "real"}
_READERS = {"__bool__", "__float__", "__index__", "__int__", "item", "tolist"}
_READERS |= {"__array__", "numpy", "equal", "allclose", "is_nonzero"}
_DATA_DEPENDENT = (
    "data-dependent control flow: Python reads a tensor's contents with {}; compute with tensors, "
    "and choose with torch.where"
)
_DRAWS = "a random number of Python's or NumPy's would be drawn only once; use torch.rand"
_CARRIED = (
    "the attribute '{}' changes in a call, which later calls would not see; register it as a "
    "buffer, or make it a local variable"
)
_REFUSED = {
    "register_hook": HOOKS,
    "register_post_accumulate_grad_hook": HOOKS,
    "backward": "backward() inside a step adds to the step's gradients; add to the loss instead",
}
_INNER_GRADIENT = (
    "torch.autograd.grad can be captured only through plain arithmetic, not through layers, "
    "activations or losses"
)


def _name_of(function: Any) -> str:
    """Of a function, or of the property whose getter it is. A setter's ends in "="."""
    name = getattr(function, "__name__", "")
    if name not in ("__get__", "__set__"):
        return name
    return getattr(function.__self__, "__name__", "") + ("=" if name == "__set__" else "")


def _users_line() -> str | None:
    for frame, number in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == "hansa._torch.step":
            break
        if is_users(frame.f_code.co_filename):
            return f"{frame.f_code.co_filename}:{number}"
    return None


def _is_inside(module: str, function: str) -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(
        (f.f_globals.get("__name__"), f.f_code.co_name) == (module, function) for f in frames
    )


def _is_validating() -> bool:
    """Whether the tensor that is read says that a distribution's arguments or sample are valid."""
    frames = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    reader = next(name for name in frames if name != __name__)
    return reader == "torch.distributions.distribution"


class Watcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """`batch` is the batch's symbolic size. Only with `blames` does a problem name its module."""

    def __init__(self, problems: Problems, batch: Any, blames: bool) -> None:
        super().__init__()
        self._blames = blames
        self._problems = problems
        self._paths: list[str] = []
        self._rows = batch.node.expr
        self._guards = batch.node.shape_env.guards
        self._guards_seen = len(self._guards)
        self._generators = generator_states()
        self._attributes = Attributes(())
        self._visits: collections.Counter[str | None] = collections.Counter()
        self._constants = Constants(self._report)

    @contextlib.contextmanager
    def watching(self, path: str, function: Any, given: str) -> Iterator[None]:
        """Around a call of `function`, which may be a module. `given` describes its arguments."""
        modules = list(function.named_modules(prefix=path)) if is_module(function) else []
        self._attributes = Attributes(modules)
        self._paths = [path]
        held = (x for _, module in modules for x in (module.forward, *vars(module).values()))
        code = filter(inspect.isroutine, held) if modules else [function]
        with contextlib.ExitStack() as hooks, open_len(code), self:
            for name, module in modules if self._blames else ():
                enter = functools.partial(self._enter, name)
                hooks.enter_context(module.register_forward_pre_hook(enter, prepend=True))
                hooks.enter_context(module.register_forward_hook(self._leave))
            try:
                yield
            except Exception as error:
                self._problems.note_failure(self._paths[-1], error, f"; {path} is given {given}")
                raise
        self._check()
        for where, name in self._attributes.carried():
            self._problems.add(where, None, _CARRIED.format(name))

    def _enter(self, path: str, *_: Any) -> None:
        self._check()
        self._paths.append(path)

    def _leave(self, *_: Any) -> None:
        self._check()
        self._paths.pop()

    def _report(self, what: str) -> None:
        self._problems.add(self._paths[-1], _users_line(), what)

    def _check(self) -> None:
        """Blames the current module for what has happened since the last check."""
        self._check_guards()
        before, self._generators = self._generators, generator_states()
        if before != self._generators:
            self._problems.add(self._paths[-1], None, _DRAWS)

    def _check_guards(self) -> None:
        """PyTorch's own code branches on sizes too, but only to choose among equal results."""
        for guard in self._guards[self._guards_seen :]:
            frame = guard.sloc.framework_loc
            is_own = isinstance(frame, traceback.FrameSummary) and is_users(frame.filename)
            if is_own and self._rows in guard.expr.free_symbols:
                self._problems.add(
                    self._paths[-1],
                    f"{frame.filename}:{frame.lineno}",
                    "Python branches or loops on the size of the batch, which may vary; take it "
                    "as x.size(0), and use it only in shapes and arithmetic",
                )
        self._guards_seen = len(self._guards)

    def _stand_in(self, name: str, tensor: Any) -> Any:
        """Some answer, so that the rest of the module is seen too."""
        # There it only looks for a faster way to apply the same mask.
        if _is_inside("torch.nn.modules.transformer", "_detect_is_causal_mask"):
            return False
        if _is_validating():
            torch._assert_async(tensor, "a distribution is given a value outside its range")
            return True
        self._report(_DATA_DEPENDENT.format(name.strip("_") + "()"))
        line = _users_line()
        self._visits[line] += 1
        # The answers alternate, so that a loop ends.
        number = self._visits[line] % 2
        if name in ("__array__", "numpy", "tolist"):
            array = np.full(
                [getattr(getattr(s, "node", s), "hint", s) for s in tensor.shape], number
            )
            return array.tolist() if name == "tolist" else array
        if name == "__float__" or (name == "item" and tensor.is_floating_point()):
            return float(number)
        return number if name in ("__index__", "__int__", "item") else bool(number)

    def _recurrent(self, cell: str, x: Any, state: Any, weights: Any, *settings: Any) -> Any:
        has_biases, layers, dropout, training, bidirectional, batch_first = settings
        output, *state = torch.ops.hansa.recurrent(
            cell,
            x.transpose(0, 1) if batch_first else x,
            list(state) if cell == "lstm" else [state],
            list(weights),
            has_biases,
            layers,
            dropout if training else 0.0,
            bidirectional,
        )
        # Only `torch.autograd.grad` runs a backward pass here, and this operator has none.
        refuse = functools.partial(self._problems.add, self._paths[-1], _users_line())
        for tensor in filter(has_gradient, (output, *state)):
            tensor.register_hook(lambda _: refuse(_INNER_GRADIENT))
        return (output.transpose(0, 1) if batch_first else output, *state)

    def _settle_squeezed(self, input: Any, *axes: Any, **named: Any) -> None:
        """The export takes a length that varies for more than 1, and would not say so."""
        chosen = _pytree.tree_leaves((axes, named)) or range(input.dim())
        for length in (input.size(axis) for axis in chosen if input.dim() > 0):
            size = sizes.plain(length)
            varies = sizes.is_symbolic(size) and not sizes.depends_on_data(size)
            if varies and self._rows not in size.free_symbols:
                torch._check(length == 1 if length.node.hint == 1 else length != 1)

    def _check_own_gradients(self) -> None:
        """For a call on a tensor that has a gradient."""
        if torch.is_grad_enabled():
            hooks = torch._C._autograd._top_saved_tensors_default_hooks(True) or ()
            if any(not str(getattr(x, "__module__", "")).startswith("torch.") for x in hooks):
                self._report(f"saved_tensors_hooks may change gradients, and {HOOKS}")
        # A module's hooks on gradients, which are reported by themselves, use a function too.
        elif is_inside_function() and not _is_inside("torch.utils.hooks", "_apply_on_tensors"):
            self._report(OWN_GRADIENT)

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = _name_of(function), kwargs or {}
        self._attributes.note_reads((args, kwargs))
        if name.endswith(("_loss", "entropy", "_with_logits", "kl_div")) and len(args) > 1:
            pair_selections(*args)
        if name in ("squeeze", "squeeze_"):
            self._settle_squeezed(*args, **kwargs)
        if function in SUBSTITUTES:
            with self:
                result = SUBSTITUTES[function](*args, **kwargs)
            if result is not NotImplemented:
                return result
        if name in _READERS and getattr(args[0], "constant", True) is None:
            return self._stand_in(name, args[0])
        if name in ("detach", "data"):
            return self._constants.detach(*args, *kwargs.values())
        if name == "data=":
            return self._constants.set_data(*args)
        if name in ("detach_", "requires_grad_", "requires_grad="):
            return self._constants.set_requires_grad(args[0], lambda: function(*args, **kwargs))
        if name in _REFUSED:
            self._report(_REFUSED[name])
        if name == "backward":
            return None
        if function is torch.autograd.grad:
            self._problems.suspect(self._paths[-1], _users_line(), _INNER_GRADIENT)
        elif function.__name__ == "__get__" and name not in _VIEWS:
            return function(*args, **kwargs)
        if any(map(has_gradient, _pytree.tree_leaves((args, kwargs)))):
            self._check_own_gradients()
        # The form for packed sequences has the weights fourth.
        if function in _CELLS and isinstance(args[3], bool):
            function = functools.partial(self._recurrent, _CELLS[function])
        return self._constants.call(name, function, args, kwargs)
