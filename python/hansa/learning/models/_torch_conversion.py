"""Makes the computations of a C++ model from a module."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from hansa import _core
from hansa._torch import examples, sizes
from hansa._torch.capture import Captured, capture
from hansa._torch.layout import Layout
from hansa._torch.own_loss import OwnLoss
from hansa._torch.padding import token_rules
from hansa._torch.problems import Problems
from hansa._torch.rules.registry import array_of, dtype_of
from hansa._torch.scores import (
    OutputKind,
    has_aligned_labels,
    ignored_label,
    kind_of_output,
    prediction_of,
    reads_weights,
)
from hansa._torch.state_dict import constants_of, unlisted_constant
from hansa._torch.storage import Storage
from hansa._torch.translate import translate
from hansa._torch.values import Value
from hansa._torch.variable_axes import VariableAxes
from hansa._types import TensorType, Type, to_type
from hansa.arrays._array import Array, apply, current_graph
from hansa.learning import _nest
from hansa.learning._tracing import trace
from hansa.learning.models._torch_report import Report
from hansa.learning.models._weights import ModelWeights

_Named = collections.OrderedDict
_trace = functools.partial(trace, on_arrays=True)


def _own(name: str) -> str:
    return name.removeprefix("module.")


def _constantly(computation: _core.Expr) -> Callable[[], _core.Expr]:
    return lambda: computation


def convert(
    module: Any,
    input_spec: Any,
    loss: Callable[..., Any] | None,
    metrics: Mapping[str, Any],
    variable_axes: Any,
) -> tuple[_core.learning.Model, Type, Type, bool]:
    """The C++ model, the types of its batch and weights, and whether it `has_aligned_labels`.

    They hold nothing of the module.
    """
    example = examples.example_of(input_spec, by_keyword=loss is None)
    if loss is None:
        loss = OwnLoss.of(module, example)
    elif len(example.parts) == 3:
        examples.check_takes_weights(loss)
    axes = VariableAxes.of(example, module, variable_axes)
    if axes.tokens:
        # Nobody asked for their length to vary. Any other cause shows again with it fixed.
        with contextlib.suppress(Exception):
            return _Conversion(module, example, axes, loss, metrics).model()
    return _Conversion(module, example, axes.without_tokens(), loss, metrics).model()


class _Conversion:
    """A module's graphs and weights. Tensors are known by their names under "module" or "loss"."""

    def __init__(
        self,
        module: Any,
        example: examples.Example,
        axes: VariableAxes,
        loss: Callable[..., Any],
        metrics: Mapping[str, Any],
    ) -> None:
        self._problems = Problems(type(module).__name__)
        self._takes_labels = isinstance(loss, OwnLoss)
        self._report = Report(metrics, self._problems)
        self._graphs = capture(module, loss, self._report.functions, example, axes, self._problems)
        self._batch_type = example.batch_type([x.lengths.shapes for x in self._graphs.values()])
        # The constants of the two graphs may have the same names, and other values.
        self._tensors = {mode: self._read(graph) for mode, graph in self._graphs.items()}
        changed = {name for graph in self._graphs.values() for name in graph.updates}
        self._names = ModelWeights(
            [name for name, p in module.named_parameters("module") if p.requires_grad],
            [name for name, _ in module.named_buffers("module") if name in changed],
        )
        for name in changed - set(self._names.non_trainable):
            self._problems.add(name, None, "it changes in a step, so register it as a buffer")
        self._storage: dict[bool, dict[str, Storage]] = {True: {}, False: {}}
        self._rehearse(True)
        if self._graphs[False] is self._graphs[True] or self._graphs[False].is_derived:
            self._storage[False] = self._storage[True]
        else:
            self._rehearse(False)
        has_weights = len(example.parts) == 3
        if not self._problems:
            self._report.analyze(self._graphs, _pytree.tree_leaves(example.parts[1]), has_weights)
        if has_weights and not all(map(reads_weights, self._graphs.values())):
            self._problems.add("loss", None, "it leaves out the weights, its third argument")
        if self._problems:
            raise self._problems.error()
        for name in self._weight_names:
            plain = Storage(tuple(self._tensors[True][name].shape))
            chosen = self._storage[True].get(name) or self._storage[False].get(name) or plain
            self._storage[True][name] = self._storage[False][name] = chosen
        self._layouts = self._storage[False] | self._storage[True]
        self._token_rules = token_rules(module, loss, self._report.functions, example, self._graphs)
        self._constants, self._listed = constants_of(module, set(self._weight_names), self._layouts)

    @property
    def _weight_names(self) -> list[str]:
        return [*self._names.trainable, *self._names.non_trainable]

    def _read(self, captured: Captured) -> dict[str, Any]:
        tensors = {}
        for name, tensor in captured.tensors.values():
            try:
                dtype_of(tensor.dtype)
                tensors[name] = tensor
            except sizes.UnsupportedError as error:
                self._problems.add(name, None, str(error))
        return tensors

    def _translate(
        self,
        training: bool,
        weights: Mapping[str, Value],
        batch: list[Array],
        wanted: list[tuple[str, Any]],
        optional: dict[Any, Value | None] | None = None,
    ) -> tuple[list[Value], dict[str, Value]]:
        """The values of the nodes that are `wanted`, and the next values of buffers."""
        graph = self._graphs[training]
        updates = [("module", node) for node in graph.updates.values()]
        values = translate(graph, weights, batch, wanted + updates, self._problems, optional)
        return values[: len(wanted)], dict(zip(graph.updates, values[len(wanted) :], strict=True))

    def _rehearse(self, training: bool) -> None:
        """Translates once to find the problems, and how each tensor's first reader wants it."""
        tensors, chosen = self._tensors[training], self._storage[training]

        def ask(name: str, flat: Layout, shape: tuple[int, ...]) -> None:
            chosen.setdefault(name, Storage.wanted(tuple(tensors[name].shape), flat, shape))

        def rehearse(arrays: Any, batch: list[Array]) -> tuple[()]:
            weights, changing = {}, set(self._weight_names)
            for name, array in zip(tensors, arrays, strict=True):
                layout, told = Layout.of(array.shape), functools.partial(ask, name)
                weights[name] = Value(array, array.shape, layout, told, name not in changing)
            results = zip(self._report.labels(), self._graphs[training].results, strict=True)
            self._translate(training, weights, batch, list(results))
            return ()

        types = to_type([TensorType(dtype_of(x.dtype), list(x.shape)) for x in tensors.values()])
        self._trace_on_batch(training, rehearse, types, self._batch_type)

    def _trace_on_batch(self, training: bool, function: Callable[..., Any], *types: Type) -> Any:
        """The last type is that of a batch or its features, whose arrays the function gets."""

        def with_lengths(*arguments: Any) -> Any:
            with self._graphs[training].lengths.bound_to(_nest.flatten(arguments[-1])) as batch:
                return function(*arguments[:-1], batch)

        return _trace(with_lengths, *types)._native

    def _laid_out(self, weights: Any) -> dict[str, Array]:
        pairs = zip(self._weight_names, _nest.flatten(weights), strict=True)
        return {name: self._layouts[name].laid_out(weight) for name, weight in pairs}

    def _as_shown(self, arrays: Iterable[tuple[str, Array]]) -> Any:
        return _Named(
            (_own(name), self._layouts[name].as_shown(laid, tuple(self._tensors[True][name].shape)))
            for name, laid in arrays
        )

    def _values(self, training: bool, arrays: Mapping[str, Array]) -> dict[str, Value]:
        """Every tensor of a graph. Those that are not among `arrays` are constants."""
        values = {}
        for name, tensor in self._tensors[training].items():
            shape = tuple(tensor.shape)
            storage = self._listed.get(name) or self._storage[training].get(name, Storage(shape))
            if name in arrays:
                array = arrays[name]
            elif name in self._listed:
                array = Array(self._constants.laid(_own(name), current_graph()))
            else:
                array = Array(unlisted_constant(tensor, storage, current_graph()))
            if name not in arrays and tensor.dtype == torch.bfloat16:
                array = apply("Cast", array, DstT=np.dtype(np.float32))
            values[name] = Value(array, storage.shape, storage.layout()).reshape(shape)
        return values

    def _predict(self, node: Any, weights: Any, x: list[Array]) -> Array:
        graph, values = self._graphs[False], self._values(False, self._laid_out(weights))
        (output,) = translate(graph, values, x, [("module", node)], self._problems)
        if self._problems:
            raise self._problems.error()
        kind = kind_of_output(graph, node)
        if kind is None:
            return output.dense()
        # The last op tells `hansa predict` and `evaluate.metrics` what they are.
        if kind is OutputKind.CLASS_LOGITS:
            return apply("Softmax", output.dense())
        bounds = [-np.inf, np.inf] if kind is OutputKind.BINARY_LOGITS else [0, 1]
        return apply("ClipByValue", output.dense(), *np.array(bounds, output.dtype))

    def _step(self, training: bool, weights: Any, totals: Any, batch: list[Array]) -> Any:
        graph, arrays = self._graphs[training], self._laid_out(weights)
        root = graph.results[0]
        # The first is one that the totals read, so that evaluation too computes it.
        nodes = list(dict.fromkeys([*self._report.needs(training), root]))
        wanted = [("loss", node) for node in nodes]
        shown: dict[Any, Value | None] = dict.fromkeys(
            _pytree.tree_leaves((graph.outputs, graph.taps))
        )
        results, updates = self._translate(
            training, self._values(training, arrays), batch, wanted, shown
        )
        for name, value in updates.items():
            storage = self._storage[training][name]
            arrays[name] = (
                value.reshape([value.layout.size]).arranged(storage.layout()).dense(storage.shape)
            )
        count = apply("Shape", batch[0])[0].astype(np.int64)
        values = dict(zip(nodes, results, strict=True))
        loss = values[root].dense()
        outcome = _Named(
            loss=loss,
            examples=count,
            totals=self._report.count(training, totals, values, count),
            non_trainable=self._as_shown((x, arrays[x]) for x in self._names.non_trainable),
        )
        if training:
            trainable = [arrays[name]._symbol for name in self._names.trainable]
            variables = _core.Symbols.struct([("", _core.Symbols(x)) for x in trainable])
            gradients = _core.local.gradients(loss._symbol, variables).leaves()
            pairs = zip(self._names.trainable, map(Array, gradients), strict=True)
            outcome["gradients"] = self._as_shown(pairs)
        dense = {node: value.dense() for node, value in shown.items() if value is not None}
        outcome["outputs"] = _pytree.tree_map(lambda node: dense.get(node, ()), graph.outputs)
        outcome["taps"] = _Named(
            (x, dense[node]) for x, node in graph.taps.items() if node in dense
        )
        return outcome

    def model(self) -> tuple[_core.learning.Model, Type, Type, bool]:
        initial = ModelWeights(
            *(
                _Named((_own(x), array_of(self._tensors[True][x])) for x in names)
                for names in self._names
            )
        )
        first_weights, first_totals = _trace(lambda: initial), _trace(self._report.zeros)
        weights, totals = (first.type_signature.result for first in (first_weights, first_totals))
        steps = {
            training: self._trace_on_batch(
                training, functools.partial(self._step, training), weights, totals, self._batch_type
            )
            for training in self._graphs
        }
        predict = None
        if (node := prediction_of(self._graphs[False], self._takes_labels)) is not None:
            features, function = self._batch_type[0], functools.partial(self._predict, node)
            predict = _constantly(self._trace_on_batch(False, function, weights, features))
        reached = self._graphs[True].reached
        unreached = [_own(x) for x in self._names.trainable if x not in reached]
        native = _core.learning.traced_model(
            self._batch_type._native,
            [name for part in initial for name in part],
            first_weights._native,
            first_totals._native,
            steps.__getitem__,
            _trace(self._report.finalize, totals)._native,
            predict,
            {},
            unreached.copy,
            ignored_label(self._graphs[False]),
            [self._layouts[name].native for name in self._names.trainable],
            self._constants,
        )
        native.token_rules = self._token_rules
        return native, self._batch_type, weights, has_aligned_labels(self._graphs[True])
