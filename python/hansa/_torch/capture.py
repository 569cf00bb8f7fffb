"""One batch through a module, its loss and its metrics, as a graph of ATen's operators."""

from __future__ import annotations

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental import _config
from torch.utils import _pytree

from hansa._torch import rules, sizes
from hansa._torch.autograd import check_hooks, reached_parameters
from hansa._torch.broadcasts import check_broadcasts, show_shapes
from hansa._torch.constants import stop_at_detach
from hansa._torch.examples import Example
from hansa._torch.lengths import Lengths
from hansa._torch.modes import in_mode
from hansa._torch.outputs import copied, tapping
from hansa._torch.own_loss import OwnLoss
from hansa._torch.problems import Problems, place_of
from hansa._torch.repairs import repaired
from hansa._torch.variable_axes import VariableAxes, is_read_by_columns
from hansa._torch.versions import check_version
from hansa._torch.watcher import Watcher

# The example has at least this size, since the export takes a 1 for a constant.
_EXAMPLE_SIZE = 13


class Tensors(list[Any]):
    """What a metric gives for each tensor to be a result as it is, in place of their mean."""


@dataclasses.dataclass(frozen=True)
class Captured:
    """A graph without side effects, whose inputs are tensors of the module and then the batch's."""

    graph: Any
    # By the name of an input's node: the tensor's name in the module, and the tensor.
    tensors: dict[str, tuple[str, Any]]
    # The nodes of the next values of buffers, by the buffers' names.
    updates: dict[str, Any]
    # The nodes of the loss and of each metric.
    results: list[Any]
    # The nodes of the module's output, in its containers.
    outputs: Any
    # The nodes of what its inner modules gave, by their names.
    taps: Mapping[str, Any]
    # The names of the parameters to which PyTorch gives a gradient.
    reached: frozenset[str]
    lengths: Lengths

    @property
    def output(self) -> Any:
        """The node of the module's output, if that is one tensor."""
        return self.outputs if isinstance(self.outputs, torch.fx.Node) else None


class _Step(torch.nn.Module):  # type: ignore[misc]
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
        # The export looks into attributes, but not into a function.
        self._watcher: Callable[[Any], Watcher] = lambda batch: Watcher(problems, batch)
        trained = {n for n, p in self.named_parameters(remove_duplicate=False) if p.requires_grad}
        reached: list[frozenset[str]] = []
        self._trace_back: Callable[[Any], None] = lambda loss: reached.append(
            reached_parameters(self, loss, trained, problems)
        )
        self.reached: Callable[[], frozenset[str]] = lambda: reached[-1]
        trees: list[Any] = []
        self._note_tree: Callable[[Any], None] = lambda tree: trees.append(tree)
        # That of the outputs and the taps, whose tensors are the last of the results.
        self.shown_tree: Callable[[], Any] = lambda: trees[-1]

    def forward(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        for leaf in leaves[1:]:
            torch._check(leaf.shape[0] == leaves[0].shape[0])
        watcher = self._watcher(leaves[0].shape[0])
        x, y, *weights = _pytree.tree_unflatten(leaves, self._tree)
        with (
            watcher.watching("module", self.module, f"x of shape {show_shapes(x)}"),
            tapping(self.module) as taps,
        ):
            labels = self.loss.keywords(y) if isinstance(self.loss, OwnLoss) else {}
            output = _call_module(self.module, x, labels)
        shown, tree = _pytree.tree_flatten((copied(output), taps))
        self._note_tree(tree)
        given = f"an output of shape {show_shapes(output)} and y of shape {show_shapes(y)}"
        with watcher.watching("loss", self.loss, given):
            loss = self.loss(output, y, *weights)
        if not isinstance(loss, torch.Tensor) or loss.dim() > 0 or not loss.is_floating_point():
            got = f"{loss.dtype} of rank {loss.dim()}" if torch.is_tensor(loss) else repr(loss)
            raise TypeError(
                f"the loss must give a floating-point scalar, but gives {got}. Reduce a loss for "
                "each example yourself, as in lambda output, y: loss(output, y).mean()"
            )
        self._trace_back(loss)
        results = [loss]
        for name, metric in self._metrics.items():
            with watcher.watching(f"metrics.{name}", metric, given):
                value = metric(output, y)
                is_raw = isinstance(value, Tensors)
                results += value if is_raw else [torch.as_tensor(value).float().mean()]
        return (*results, *shown)


def _call_module(module: Any, x: Any, labels: Mapping[str, Any]) -> Any:
    if isinstance(x, Mapping):
        return module(**x, **labels)
    return module(*x, **labels) if isinstance(x, (list, tuple)) else module(x, **labels)


def _decompositions() -> Any:
    """PyTorch rewrites in simpler terms what has no rule."""
    table = torch.export.default_decompositions()
    for op in list(table.keys()):
        if rules.find(op) is not None:
            table.pop(op)
    return table


def _check_sizes(program: Any, lengths: Lengths, axes: VariableAxes, problems: Problems) -> None:
    for index, axis in sorted(axes.asked):
        if axis > 0 and not sizes.is_symbolic(length := lengths.shapes[index][axis]):
            problems.add(
                "module",
                None,
                f"variable_axes names axis {axis} of {lengths.paths[index]}, but the module, its "
                f"loss or a metric works only where that has the length {length}",
            )
    inputs = program.graph.find_nodes(op="placeholder")[-len(lengths.shapes) :]
    for index, _ in axes.tokens:
        if is_read_by_columns(inputs[index]):
            problems.add("module", None, f"{lengths.paths[index]} has columns, and no tokens")
    rows = program.range_constraints.get(lengths.rows)
    if not problems and (rows is None or rows.lower > 2 or rows.upper < 2**31):
        problems.add(
            "module",
            None,
            "it, its loss or a metric works only for some sizes of batch; take the size as "
            "x.size(0), and use it only in shapes and arithmetic",
        )


def _is_same(a: Any, b: Any) -> bool:
    """Whether two exports of one module compute the same."""
    if a.graph_module.print_readable(False) != b.graph_module.print_readable(False):
        return False
    return a.constants.keys() == b.constants.keys() and all(
        torch.equal(tensor, b.constants[name]) for name, tensor in a.constants.items()
    )


def _describe(step: _Step, program: Any, lengths: Lengths, problems: Problems) -> Captured:
    # A tied tensor has the first of its names.
    everything = [
        *step.named_parameters(remove_duplicate=False),
        *step.named_buffers(remove_duplicate=False),
    ]
    first_names = {id(tensor): name for name, tensor in reversed(everything)}
    named = {name: (first_names[id(tensor)], tensor) for name, tensor in everything}
    tensors = {}
    for spec in program.graph_signature.input_specs:
        if spec.kind != InputKind.USER_INPUT:
            found = named.get(spec.target)
            tensors[spec.arg.name] = found or (spec.target, program.constants[spec.target])
    for name, tensor in tensors.values():
        if tensor.requires_grad and not (name in named and name.startswith("module.")):
            problems.add(name, None, "only the module's own parameters can be trained")
    updates, results = {}, []
    given = program.graph.output_node().args[0]
    for spec, node in zip(program.graph_signature.output_specs, given, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            results.append(node)
        elif spec.kind == OutputKind.BUFFER_MUTATION and spec.target.startswith("module."):
            updates[named.get(spec.target, [spec.target])[0]] = node
        elif spec.kind not in (OutputKind.USER_INPUT_MUTATION, OutputKind.TOKEN):
            problems.add(spec.target, None, "a step may change only the module's own buffers")
    tree = step.shown_tree()
    count = len(results) - tree.num_leaves
    outputs, taps = _pytree.tree_unflatten(results[count:], tree)
    reached = step.reached()
    return Captured(
        program.graph, tensors, updates, results[:count], outputs, taps, reached, lengths
    )


def capture(
    module: Any,
    loss: Callable[..., Any],
    metrics: Mapping[str, Any],
    batch: Example,
    axes: VariableAxes,
    problems: Problems,
) -> dict[bool, Captured]:
    """The graphs for training and for evaluation."""
    check_version()
    leaves, tree = _pytree.tree_flatten(batch.parts)
    varying = axes.open_in(leaves)
    # The export may take two lengths that are equal for the same.
    taken = {leaf.shape[axis] for leaf, own in zip(leaves, varying, strict=True) for axis in own}
    rows = next(size for size in itertools.count(_EXAMPLE_SIZE) if size not in taken)
    example = [leaf.new_zeros(rows, *leaf.shape[1:]) for leaf in leaves]
    shapes = [dict.fromkeys([0, *own], torch.export.Dim.AUTO) for own in varying]
    step = _Step(module, loss, metrics, tree, problems)
    check_hooks(step, problems)
    captured: dict[bool, Captured] = {}
    previous = None
    for training in (True, False):
        # The setting makes a test for a batch of one show as a branch.
        with (
            in_mode(step, training),
            _config.patch(backed_size_oblivious=True),
            repaired(),
            torch.inference_mode(False),
            torch.enable_grad(),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", message=".*(assigned during export|LeafSpec)")
            try:
                program = torch.export.export(
                    step, (example,), dynamic_shapes=(shapes,), strict=False
                )
                if any(map(is_fake, program.constants.values())):
                    problems.note_lost_tensor()
                    raise problems.error()
                lengths = Lengths.of(program, batch)
                _check_sizes(program, lengths, axes, problems)
                check_broadcasts(program, lengths, problems)
                stop_at_detach(program, lambda x, what: problems.add(*place_of(x, "module"), what))
                # Most of the time goes to this, and many modules have only one mode.
                if previous and previous[1] == lengths and _is_same(program, previous[0]):
                    return {True: captured[True], False: captured[True]}
                previous = program, lengths
                # PyTorch would test them again in Python, which can fix a length.
                program._guards_code = []
                program = program.run_decompositions(_decompositions())
                lengths = Lengths.of(program, batch)
                _check_sizes(program, lengths, axes, problems)
            except Exception as error:
                problems.note_failure("module", error)
                if not problems:
                    raise
                raise problems.error() from error
        captured[training] = _describe(step, program, lengths, problems)
    return captured
