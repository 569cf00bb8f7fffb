"""PyTorch's functions that the export cannot follow at every size, in terms of others."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from hansa._torch import sizes


def _gaussian_nll_loss(
    input: Any,
    target: Any,
    var: Any,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Any:
    if not torch.is_tensor(var):
        var = torch.full_like(input, var)
    elif var.dim() == input.dim() - 1:
        var = var.unsqueeze(-1)
    torch._assert_async(~(var < 0).any(), "gaussian_nll_loss is given a negative variance")
    # The floor under a variance changes its value, and passes its gradient on.
    var = torch.where(var < eps, var - var.detach() + eps, var)
    losses = (var.log() + (input - target).square() / var + full * math.log(2 * math.pi)) / 2
    return {"mean": torch.mean, "sum": torch.sum, "none": torch.clone}[reduction](losses)


def _cdist(x1: Any, x2: Any, p: float = 2.0, compute_mode: Any = None) -> Any:
    return torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


def _embedding_bag(
    input: Any,
    weight: Any,
    offsets: Any = None,
    mode: str = "mean",
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    **options: Any,
) -> Any:
    if (
        input.dim() != 2
        or offsets is not None
        or (per_sample_weights is not None and mode != "sum")
    ):
        return NotImplemented
    rows = functional.embedding(input, weight, **options)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.unsqueeze(-1)
    padding = weight.size(0) if padding_idx is None else padding_idx % weight.size(0)
    counts = (input != padding).unsqueeze(-1)
    if mode == "max":
        return torch.where(counts.any(1), torch.where(counts, rows, -math.inf).max(1).values, 0)
    total = torch.where(counts, rows, 0).sum(1)
    return total if mode == "sum" else total / counts.sum(1).clamp(min=1)


def pair_selections(first: Any, second: Any, *_: Any) -> None:
    """Tells the export that a loss's outputs and labels are as many, if masks have chosen both."""
    if torch.is_tensor(first) and torch.is_tensor(second) and first.dim() and second.dim():
        counts = first.size(0), second.size(0)
        if all(sizes.depends_on_data(sizes.plain(count)) for count in counts):
            torch._check(counts[0] == counts[1])


SUBSTITUTES: dict[Callable[..., Any], Callable[..., Any]] = {
    functional.embedding_bag: _embedding_bag,
    functional.gaussian_nll_loss: _gaussian_nll_loss,
    torch.cdist: _cdist,
}
"""One that gives `NotImplemented` leaves the call to PyTorch."""
