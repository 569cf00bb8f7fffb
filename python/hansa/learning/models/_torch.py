"""Models from PyTorch's modules, which need no TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hansa import _core
from hansa._errors import shows_users_line
from hansa._torch.datasets import is_module
from hansa._types import StructWithPythonType
from hansa.learning.metrics._pooled import Metrics, named
from hansa.learning.models._translated import TranslatedModel


class TorchModel(TranslatedModel):
    """What `from_torch_module` gives. Each builder takes one in place of a `model_fn`."""

    # Whether its loss takes each label at its own position, as a next-token model's does not.
    _has_aligned_labels = False


@shows_users_line
def from_torch_module(
    module: Any,
    input_spec: Any,
    loss: Callable[..., Any] | None = None,
    metrics: Metrics = (),
    *,
    variable_axes: Mapping[str, Sequence[int]] | Sequence[int] | None = None,
    precision: str = "float32",
) -> TorchModel:
    """Translates a `torch.nn.Module`, so that it trains on Hansa's engine.

    The module is not changed, and its present weights are the initial ones. Parameters that need
    no gradient, and buffers that no step changes, become constants of the program.
    `ModelWeights.assign_weights_to(module)` writes trained weights back.

    Args:
        module: It is called with `x`: a tuple as its arguments, and a dict as its keywords.
        input_spec: An example batch `(x, y)` of tensors or arrays. The first axis of each may have
            any size later. A `Dataset` of examples is read in batches of this one's size.
            With `(x, y, w)`, each example has a weight. A flat dict, such as a collator gives,
            has its labels under a key such as "label" or "labels".
        loss: A function or a module that takes `(output, y)`, or with weights `(output, y, w)`,
            and gives a scalar. Without one, the module gets the labels too, and gives its own loss.
        metrics: In a list or by name. Each is a built-in one, such as "auroc" or `metrics.f1`; a
            `metrics.Pooled`; or a function of `(output, y)` that gives the mean over a batch, or
            values whose mean that is. The model reports them, with `loss` and `num_examples`, for
            all batches and clients together. Weights do not apply to them.
        variable_axes: Further axes whose lengths vary from batch to batch, by tensor, as in
            `{"x": [2, 3]}`, or in a list for the features. Those of tokens vary by themselves.
        precision: With "bfloat16", its matrix products and convolutions round their operands, as
            under a run's `train.precision`. Those of a module in bfloat16 do so in any case.

    Raises:
        ValueError: Something has no exact translation, or a metric's function is not a mean over
            examples. The message lists each such place.
    """
    if not is_module(module):
        raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
    if isinstance(loss, type) or not (loss is None or callable(loss)):
        raise TypeError(
            f"loss must be a function of (output, y), such as nn.CrossEntropyLoss(); got {loss!r}"
        )
    if precision not in ("float32", "bfloat16"):
        raise ValueError(f'precision must be "float32" or "bfloat16", got {precision!r}')
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if tensor.device.type != "cpu":
            raise ValueError(f"the module's '{name}' is on {tensor.device}; give it module.cpu()")
    from hansa.learning.models._torch_conversion import convert

    metrics = named(metrics, ["loss", "num_examples"])
    native, batch_type, weights_type, is_aligned = convert(
        module, input_spec, loss, metrics, variable_axes
    )
    assert isinstance(weights_type, StructWithPythonType)
    if precision == "bfloat16":
        native = _core.learning.in_bfloat16(native)
    model = TorchModel(native, batch_type, weights_type)
    model._has_aligned_labels = is_aligned
    return model
