"""What PyTorch's own record of a step says about its gradients, which the export does not keep."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from hansa._torch.problems import Problems

HOOKS = "hooks on gradients are not supported"
OWN_GRADIENT = "a torch.autograd.Function's own gradient cannot be captured"


def is_inside_function() -> bool:
    """Whether a `torch.autograd.Function` runs. Unlike `no_grad`, it turns forward mode off too."""
    return not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


def has_hooks(node: Any) -> bool:
    """A node of autograd shows its hooks only through the handle of another one."""
    for register in (node.register_hook, node.register_prehook):
        with register(lambda *_: None) as handle:
            if len(handle.hooks_dict_ref()) > 1:
                return True
    return False


def check_hooks(step: Any, problems: Problems) -> None:
    """Those that were registered before the conversion."""
    everywhere = torch.nn.modules.module
    if everywhere._global_backward_hooks or everywhere._global_backward_pre_hooks:
        problems.add("module", None, f"global {HOOKS}")
    for name, part in step.named_modules():
        if part._backward_hooks or part._backward_pre_hooks:
            problems.add(name, None, HOOKS)
    for name, tensor in step.named_parameters():
        if tensor.requires_grad and (
            tensor._backward_hooks
            or tensor._post_accumulate_grad_hooks
            or has_hooks(torch.autograd.graph.get_gradient_edge(tensor).node)
        ):
            problems.add(name, None, HOOKS)


def _nodes(loss: Any) -> Iterator[Any]:
    found, pending = set(), [loss.grad_fn]
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found.add(node)
            yield node
            pending += (source for source, _ in node.next_functions)


def reached_parameters(
    step: Any, loss: Any, trained: set[str], problems: Problems
) -> frozenset[str]:
    """The names of those to which `loss.backward()` gives a gradient.

    `trained` has the names of those that required one before the step.
    """
    nodes = list(_nodes(loss))
    # What has been reported with its place shows here too.
    if not problems and any(
        isinstance(x, torch.autograd.function.BackwardCFunction) for x in nodes
    ):
        problems.add("module", None, OWN_GRADIENT)
    if not problems and any(map(has_hooks, nodes)):
        problems.add("module", None, f"on a grad_fn, {HOOKS}")
    leaves = {id(node.variable) for node in nodes if hasattr(node, "variable")} | {id(loss)}
    reached = set()
    for name, tensor in step.named_parameters(remove_duplicate=False):
        if id(tensor) in leaves:
            reached.add(name)
            if not (tensor.requires_grad and name in trained):
                problems.add(name, None, "a step changes its requires_grad; set that beforehand")
    return frozenset(reached)
