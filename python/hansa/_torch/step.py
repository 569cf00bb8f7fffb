"""One batch through a module, its loss and its metrics, as a module that can be exported."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree

from hansa._torch.autograd import reached_parameters
from hansa._torch.broadcasts import show_shapes
from hansa._torch.modes import in_mode
from hansa._torch.outputs import copied, tapping
from hansa._torch.own_loss import OwnLoss
from hansa._torch.problems import Problems
from hansa._torch.replay import Tape
from hansa._torch.watcher import Watcher


class Tensors(list[Any]):
    """What a metric gives for each tensor to be a result as it is, in place of their mean."""


@dataclasses.dataclass
class Notes:
    """What an export of a step is told, and what it finds out besides its graph."""

    problems: Problems
    # The names of the parameters that require a gradient before the step.
    trained: set[str]
    may_replay: bool = True
    # The names of those to which PyTorch gives a gradient.
    reached: frozenset[str] = frozenset()
    # That of the outputs and the taps, whose tensors are the last of the results.
    shown_tree: Any = None
    # If evaluation makes the calls of this training, but for dropout: how many of those it has.
    dropouts: int | None = None


def call_module(module: Any, x: Any, labels: Mapping[str, Any]) -> Any:
    if isinstance(x, Mapping):
        return module(**x, **labels)
    return module(*x, **labels) if isinstance(x, (list, tuple)) else module(x, **labels)


class Step(torch.nn.Module):  # type: ignore[misc]
    """It takes the leaves of a batch, whose containers are `tree`."""

    def __init__(
        self, module: Any, loss: Any, metrics: Mapping[str, Any], tree: Any, problems: Problems
    ) -> None:
        super().__init__()
        self.module = module
        self.loss = loss
        self.metrics = torch.nn.ModuleList(
            metric for metric in metrics.values() if isinstance(metric, torch.nn.Module)
        )
        self._metrics = dict(metrics)
        self._tree = tree
        trained = {n for n, p in self.named_parameters(remove_duplicate=False) if p.requires_grad}
        notes = Notes(problems, trained)
        # The export looks into attributes, but not into a function.
        self.notes: Callable[[], Notes] = lambda: notes

    def forward(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        for leaf in leaves[1:]:
            torch._check(leaf.shape[0] == leaves[0].shape[0])
        notes = self.notes()
        notes.dropouts = None
        if not notes.may_replay:
            return self._run(leaves, notes)
        tape = Tape(self, leaves)
        results: tuple[Any, ...] = tape.record(lambda: self._run(leaves, notes))

        def repeats(ones: Sequence[Any], evaluates: bool) -> bool:
            other = Notes(Problems(""), notes.trained)

            def run() -> Any:
                if not evaluates:
                    return self._run(leaves, other)
                with in_mode(self, False):
                    return self._run(leaves, other)

            return (
                tape.repeats(run, ones, evaluates)
                and not other.problems
                and ((other.reached, other.shown_tree) == (notes.reached, notes.shown_tree))
            )

        choices = tape.ones.choices()
        allows_ones = choices is not None and all(repeats(ones, False) for ones in choices)
        allowed = [(), *(choices if choices and allows_ones else ())]
        if self.training and all(repeats(ones, True) for ones in allowed):
            notes.dropouts = tape.dropouts
        tape.settle(allows_ones)
        return results

    def _run(self, leaves: Sequence[Any], notes: Notes) -> tuple[Any, ...]:
        watcher = Watcher(notes.problems, leaves[0].shape[0], blames=notes is self.notes())
        x, y, *weights = _pytree.tree_unflatten(leaves, self._tree)
        with (
            watcher.watching("module", self.module, f"x of shape {show_shapes(x)}"),
            tapping(self.module) as taps,
        ):
            labels = self.loss.keywords(y) if isinstance(self.loss, OwnLoss) else {}
            output = call_module(self.module, x, labels)
        shown, notes.shown_tree = _pytree.tree_flatten((copied(output), taps))
        given = f"an output of shape {show_shapes(output)} and y of shape {show_shapes(y)}"
        with watcher.watching("loss", self.loss, given):
            loss = self.loss(output, y, *weights)
        if not isinstance(loss, torch.Tensor) or loss.dim() > 0 or not loss.is_floating_point():
            got = f"{loss.dtype} of rank {loss.dim()}" if torch.is_tensor(loss) else repr(loss)
            raise TypeError(
                f"the loss must give a floating-point scalar, but gives {got}. Reduce a loss for "
                "each example yourself, as in lambda output, y: loss(output, y).mean()"
            )
        notes.reached = reached_parameters(self, loss, notes.trained, notes.problems)
        results = [loss]
        for name, metric in self._metrics.items():
            with watcher.watching(f"metrics.{name}", metric, given):
                value = metric(output, y)
                is_raw = isinstance(value, Tensors)
                results += value if is_raw else [torch.as_tensor(value).float().mean()]
        return (*results, *shown)
