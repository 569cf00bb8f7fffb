"""Models from PyTorch's modules, which need no TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hansa import _core
from hansa._errors import shows_users_line
from hansa._torch.datasets import is_module
from hansa._types import StructWithPythonType, Type

_Measure = Callable[[Any, Any], Any]


class TorchModel:
    """What `from_torch_module` gives. Each builder takes one in place of a `model_fn`."""

    # The names of the trainable weights that are constants to the loss.
    _unreached: frozenset[str] = frozenset()

    def __init__(
        self, native: _core.learning.Model, input_spec: Type, weights_type: StructWithPythonType
    ) -> None:
        self._native = native
        self._input_spec = input_spec
        self._weights_type = weights_type

    @property
    def input_spec(self) -> Type:
        """The type of a batch."""
        return self._input_spec

    @property
    def weights_type(self) -> StructWithPythonType:
        """The type of its `ModelWeights`: the trainable parameters, and the buffers that change."""
        return self._weights_type


def _named(metrics: Iterable[_Measure] | Mapping[str, _Measure]) -> dict[str, _Measure]:
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    elif isinstance(metrics, Iterable) and not isinstance(metrics, str):
        pairs = [(getattr(one, "__name__", type(one).__name__), one) for one in metrics]
    else:
        raise TypeError(f"metrics must be a list or a dict of functions, got {metrics!r}")
    for name, metric in pairs:
        if not callable(metric):
            raise TypeError(f"a metric must be a function of (output, y), got {metric!r}")
        if not isinstance(name, str) or name in ("", "<lambda>"):
            raise ValueError('a metric needs a name; give them as {"accuracy": function}')
    names = ["loss", *(name for name, _ in pairs), "num_examples"]
    if len(set(names)) < len(names):
        raise ValueError(f"the metrics must have different names, but they are {names}")
    return dict(pairs)


@shows_users_line
def from_torch_module(
    module: Any,
    input_spec: Any,
    loss: _Measure,
    metrics: Iterable[_Measure] | Mapping[str, _Measure] = (),
) -> TorchModel:
    """Translates a `torch.nn.Module`, so that it trains on Hansa's engine.

    The module is not changed, and its present weights are the initial ones. Parameters that need
    no gradient, and buffers that no step changes, become constants of the program.
    `ModelWeights.assign_weights_to(module)` writes trained weights back.

    Args:
        module: It is called with `x`: a tuple as its arguments, and a dict as its keywords.
        input_spec: An example batch `(x, y)` of tensors or arrays. The first axis of each may have
            any size later. A `Dataset` of examples is read in batches of this one's size.
        loss: A function or a module that takes `(output, y)` and gives a scalar.
        metrics: Functions of `(output, y)`, in a list or by name. Each gives the mean over a batch,
            or values whose mean that is. The model reports them with `loss` and `num_examples`.

    Raises:
        ValueError: Something has no exact translation. The message lists each such place.
    """
    if not is_module(module):
        raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(
            f"loss must be a function of (output, y), such as nn.CrossEntropyLoss(); got {loss!r}"
        )
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if tensor.device.type != "cpu":
            raise ValueError(f"the module's '{name}' is on {tensor.device}; give it module.cpu()")
    from hansa._torch.convert import Conversion

    conversion = Conversion(module, input_spec, loss, _named(metrics))
    native, weights_type = conversion.model()
    assert isinstance(weights_type, StructWithPythonType)
    model = TorchModel(native, conversion.batch_type, weights_type)
    model._unreached = conversion.unreached()
    return model
