"""One batch through a module, its loss and its metrics, as a graph of ATen's operators."""

from __future__ import annotations

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental import _config
from torch.utils import _pytree

from hansa._torch import rules, sizes
from hansa._torch.autograd import check_hooks
from hansa._torch.broadcasts import check_broadcasts
from hansa._torch.constants import stop_at_detach
from hansa._torch.economies import economical, without_compiling
from hansa._torch.examples import Example
from hansa._torch.forms import Form, find_forms
from hansa._torch.lengths import Lengths
from hansa._torch.modes import in_mode
from hansa._torch.problems import Problems, place_of
from hansa._torch.repairs import repaired
from hansa._torch.replay import SpoiledError
from hansa._torch.step import Step
from hansa._torch.synonyms import rename_operators, without_dropout
from hansa._torch.variable_axes import VariableAxes, is_read_by_columns
from hansa._torch.versions import check_version

# The example has at least this size, since the export takes a 1 for a constant.
_EXAMPLE_SIZE = 13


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
    forms: Mapping[Any, Form]
    # Whether it is another one with its dropouts turned off.
    is_derived: bool = False

    @property
    def output(self) -> Any:
        """The node of the module's output, if that is one tensor."""
        return self.outputs if isinstance(self.outputs, torch.fx.Node) else None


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


class _Outline:
    """Of an export. Two of one module are equal if they compute the same."""

    def __init__(self, program: Any, lengths: Lengths) -> None:
        self._words = program.graph_module.print_readable(False), list(program.constants), lengths
        self._constants = list(program.constants.values())

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Outline)
            and self._words == other._words
            and all(map(torch.equal, self._constants, other._constants))
        )


def _export(step: Step, training: bool, example: list[Any], shapes: Any) -> Any:
    try:
        with in_mode(step, training), without_compiling():
            return torch.export.export(step, (example,), dynamic_shapes=(shapes,), strict=False)
    except SpoiledError:
        step.notes().may_replay = False
    return _export(step, training, example, shapes)


def _describe(
    step: Step, program: Any, graph: Any, lengths: Lengths, problems: Problems
) -> Captured:
    """`graph` is the program's, or a copy."""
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
    given = graph.output_node().args[0]
    for spec, node in zip(program.graph_signature.output_specs, given, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            results.append(node)
        elif spec.kind == OutputKind.BUFFER_MUTATION and spec.target.startswith("module."):
            updates[named.get(spec.target, [spec.target])[0]] = node
        elif spec.kind not in (OutputKind.USER_INPUT_MUTATION, OutputKind.TOKEN):
            problems.add(spec.target, None, "a step may change only the module's own buffers")
    tree = step.notes().shown_tree
    count = len(results) - tree.num_leaves
    outputs, taps = _pytree.tree_unflatten(results[count:], tree)
    reached, forms = step.notes().reached, find_forms(graph, results[0])
    return Captured(
        graph,
        tensors,
        updates,
        results[:count],
        outputs,
        taps,
        reached,
        lengths,
        forms,
        graph is not program.graph,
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
    step = Step(module, loss, metrics, tree, problems)
    check_hooks(step, problems)
    captured: dict[bool, Captured] = {}
    previous = None
    for training in (True, False):
        # The setting makes a test for a batch of one show as a branch.
        with (
            _config.patch(backed_size_oblivious=True),
            repaired(),
            economical(),
            torch.inference_mode(False),
            torch.enable_grad(),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", message=".*(assigned during export|LeafSpec)")
            try:
                program = _export(step, training, example, shapes)
                if any(map(is_fake, program.constants.values())):
                    problems.note_lost_tensor()
                    raise problems.error()
                lengths = Lengths.of(program, batch)
                _check_sizes(program, lengths, axes, problems)
                check_broadcasts(program, lengths, problems)
                stop_at_detach(program, lambda x, what: problems.add(*place_of(x, "module"), what))
                # Most of the time goes to exports and to PyTorch's rewriting, so each is avoided.
                dropouts, still = step.notes().dropouts, None
                is_renamed = rename_operators(program.graph)
                if is_renamed and dropouts is not None:
                    still = without_dropout(program.graph, dropouts)
                if still is None:
                    outline = _Outline(program, lengths)
                    if outline == previous:
                        return {True: captured[True], False: captured[True]}
                    previous = outline
                if not is_renamed:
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
        captured[training] = _describe(step, program, program.graph, lengths, problems)
        if still is not None:
            other = _describe(step, program, still, lengths, problems) if dropouts else None
            return {True: captured[True], False: other or captured[True]}
    return captured
