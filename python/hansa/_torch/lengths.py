"""The axes of a batch whose lengths vary, and what a captured graph needs of those lengths."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sympy
from torch.export.graph_signature import InputKind
from torch.utils import _pytree

from hansa._torch import nodes, sizes
from hansa._torch.examples import Example
from hansa._torch.sizes import Shape, Size
from hansa.arrays._array import Array, apply, only_if


def _solved(symbol: Any, size: Size, length: Any) -> Any:
    """The export may know an axis as a multiple of another length, plus a number."""
    if size == symbol:
        return length
    offset, factor = size.subs(symbol, 0), size.coeff(symbol)
    if size != factor * symbol + offset:
        raise sizes.UnsupportedError(f"an axis of the batch must have the length {size}")
    return (length - sizes.traced(offset)) // sizes.traced(factor)


@dataclasses.dataclass(frozen=True)
class Lengths:
    """`paths` and `shapes` are those of the batch's tensors, of which the first are `features`."""

    paths: tuple[str, ...]
    features: int
    shapes: tuple[Shape, ...]
    # The value that each symbol but the batch's had in the example.
    hints: dict[Any, int]
    # SymPy's relations between those symbols. Where one is false, the graph may be wrong.
    conditions: tuple[Any, ...]

    @staticmethod
    def of(program: Any, batch: Example) -> Lengths:
        paths, features = tuple(batch.paths), len(_pytree.tree_leaves(batch.parts[0]))
        inputs = program.graph.find_nodes(op="placeholder")
        pairs = zip(inputs, program.graph_signature.input_specs, strict=True)
        given = [node.meta["val"] for node, spec in pairs if spec.kind == InputKind.USER_INPUT]
        shapes = tuple(tuple(map(sizes.plain, tensor.shape)) for tensor in given)
        varying = [n for x in given for n in x.shape[1:] if sizes.is_symbolic(sizes.plain(n))]
        if not varying:
            return Lengths(paths, features, shapes, {}, ())
        environment = varying[0].node.shape_env
        hints = {}
        for length in varying:
            symbol, *others = length.node.expr.free_symbols
            if not others and symbol != shapes[0][0]:
                hints[symbol] = _solved(symbol, length.node.expr, length.node.hint)
        assumed = [guard.expr for guard in environment.guards]
        assumed += nodes.claims_about_sizes(program.graph).values()
        found = dict.fromkeys(map(environment.replace, assumed))
        own = (each for each in found if each.free_symbols and each.free_symbols <= hints.keys())
        return Lengths(paths, features, shapes, hints, tuple(own))

    @property
    def rows(self) -> Size:
        """The symbol of the batch's size."""
        return self.shapes[0][0]

    def at(self, size: Size, rows: int) -> Any:
        """Its value for a batch of so many examples, whose other axes are as in the example."""
        size = sizes.plain(size)
        is_number = not sizes.is_symbolic(size)
        return size if is_number else sizes.plain(size.subs({self.rows: rows, **self.hints}))

    def has_rows(self, size: Size) -> bool:
        return self.rows in sizes.symbols_in(sizes.plain(size))

    @contextlib.contextmanager
    def bound_to(self, arrays: Sequence[Array]) -> Iterator[list[Array]]:
        """Meanwhile sizes are those of `arrays`, which are the batch's first tensors or all.

        It gives arrays that can be had only if the graph holds for their lengths.
        """
        checked, known = list(arrays), {self.rows: apply("Shape", arrays[0])[0]}
        places = {}

        def require(holds: Any, words: Sequence[Any], first: int = 0) -> None:
            """Of the arrays from `first` on, since a graph may read only the length of one."""
            checked[first:] = [only_if(holds, array, *words) for array in checked[first:]]

        with sizes.bound(known):
            for index, axis, wanted in self._open_axes(arrays):
                place = f"axis {axis} of {self.paths[index]}"
                length = apply("Shape", arrays[index])[axis]
                fresh = sizes.symbols_in(wanted) - known.keys()
                if len(fresh) == 1:
                    (symbol,) = fresh
                    known[symbol] = _solved(symbol, wanted, length)
                    places[symbol] = place, length
                if not (fresh and wanted.is_Symbol):
                    needed = sizes.traced(wanted)
                    words = f"{place} has the length", length, "but the module needs", needed
                    # Where only outputs are wanted, the labels are made up, and nothing reads them.
                    require(length == needed, words, 0 if index < self.features else self.features)
            with sizes.bound({symbol: n.astype(np.int64) for symbol, n in known.items()}):
                for condition in self.conditions:
                    if condition.free_symbols <= places.keys():
                        require(sizes.traced(condition), _complaint(condition, places))
            yield checked

    def _open_axes(self, arrays: Sequence[Array]) -> Iterator[tuple[int, int, Size]]:
        """Those that the array's type or the graph leaves open."""
        for index, (array, shape) in enumerate(zip(arrays, self.shapes, strict=False)):
            for axis, wanted in list(enumerate(shape))[1:]:
                if array.shape[axis] is None or sizes.is_symbolic(wanted):
                    yield index, axis, wanted


def _complaint(condition: Any, places: dict[Any, Any]) -> list[Any]:
    """The parts of a message."""
    symbols = [symbol for symbol in places if symbol in condition.free_symbols]
    letters = {symbol: sympy.Symbol(f"n{at or ''}") for at, symbol in enumerate(symbols)}
    rule = condition.xreplace(letters)
    if (
        isinstance(rule, sympy.Eq)
        and type(rule.rhs).__name__ == "Min"
        and rule.rhs.args[1:] == (rule.lhs,)
    ):
        rule = rule.lhs <= rule.rhs.args[0]
    shown = f"{rule.lhs} {rule.rel_op} {rule.rhs}" if rule.is_Relational else rule
    words: list[Any] = [f"the module takes lengths with {shown},"]
    for at, symbol in enumerate(symbols):
        place, length = places[symbol]
        words += [f"{'and' if at else 'but'} {letters[symbol]}, which is {place}, is", length]
    return [*words, "- pad or cut each batch to lengths that it takes"]
