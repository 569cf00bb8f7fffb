"""The loss that a module computes itself when it is given the labels, as Hugging Face's do."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from hansa._torch.examples import Example

_REMEDY = "give from_torch_module a loss, such as nn.CrossEntropyLoss()"


@dataclasses.dataclass(frozen=True)
class OwnLoss:
    """`keyword` is that of the labels, unless they are a dict."""

    keyword: str

    @staticmethod
    def of(module: Any, example: Example) -> OwnLoss:
        loss = OwnLoss("labels" if example.names[1] == "y" else example.names[1])
        if len(example.parts) == 3:
            raise TypeError("input_spec has weights, so give a loss that takes (output, y, w)")
        keywords = loss.keywords(example.parts[1])
        try:
            inspect.signature(module.forward).bind_partial(**keywords)
        except TypeError:
            raise TypeError(
                f"the module takes no {' and '.join(keywords)}, so it has no loss; {_REMEDY}"
            ) from None
        return loss

    def keywords(self, y: Any) -> Mapping[str, Any]:
        return y if isinstance(y, Mapping) else {self.keyword: y}

    def __call__(self, output: Any, y: Any) -> Any:
        if isinstance(output, Mapping):
            loss = output.get("loss")
        elif isinstance(output, tuple) and not hasattr(output, "loss"):
            loss = output[0]
        else:
            loss = getattr(output, "loss", output)
        if not isinstance(loss, torch.Tensor) or loss.dim() > 0:
            raise TypeError(
                'the module must give its loss as a scalar: alone, first or under the name "loss". '
                f"Or {_REMEDY}"
            )
        return loss
