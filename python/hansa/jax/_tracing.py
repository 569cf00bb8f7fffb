"""From a function of JAX's on Hansa's containers to a local computation."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from hansa import _computation, _containers, _context
from hansa._computation import ConcreteComputation
from hansa._struct import Struct
from hansa._types import StructType, TensorType, Type
from hansa.arrays import _tracing as arrays
from hansa.arrays._array import Array, only_if
from hansa.jax import _rules as _rules
from hansa.jax._program import Program, capture
from hansa.jax._translate import listing_problems, translate

jax.tree_util.register_pytree_node(
    Struct,
    lambda struct: (list(struct), tuple(name for name, _ in struct._elements())),
    lambda names, values: Struct(list(zip(names, values, strict=True))),
)


class _InsideJax(_context.SyncContext):
    def invoke(self, comp: ConcreteComputation, arg: Any) -> Any:
        raise TypeError(
            "a JAX computation cannot call another computation; call its plain function, or call "
            "both from a federated computation"
        )


def _map(function: Callable[[Any], Any], nest: Any, depth: int = 0) -> Any:
    """Unlike JAX's, it keeps the order of a mapping, and opens any dataclass."""
    elements = _containers.elements_of(nest)
    if elements is None:
        return function(nest)
    parts = [_map(function, part, _containers.deeper(depth)) for _, part in elements]
    return _containers.build(type(nest), [name for name, _ in elements], parts)


def _leaves(nest: Any) -> list[Any]:
    leaves: list[Any] = []
    _map(leaves.append, nest)
    return leaves


def _check_parameter(spec: Type) -> None:
    if isinstance(spec, StructType):
        for field in spec:
            _check_parameter(field)
    elif not isinstance(spec, TensorType) or spec.shape is None:
        raise TypeError(
            f"a JAX computation takes tensors of known rank and structs of them, not {spec}; apply "
            "it with federated_map, sequence_map or sequence_reduce"
        )
    elif spec.dtype.kind == "U":
        raise ValueError("JAX has no strings; use hansa.tensorflow.computation")
    elif jax.dtypes.canonicalize_dtype(spec.dtype) != spec.dtype:
        raise ValueError(
            f"JAX would narrow {spec} to 32 bits; use such a dtype, or call "
            'jax.config.update("jax_enable_x64", True)'
        )


def _specs(leaves: Sequence[Array], shares_first: bool) -> list[Any]:
    """Each unknown size is a symbol of its own, or else all that come first are one."""
    scope, numbers = jax.export.SymbolicScope(), itertools.count(1)

    def symbol(axis: int) -> Any:
        name = "n" if shares_first and axis == 0 else f"n{next(numbers)}"
        return jax.export.symbolic_shape(name, scope=scope)[0]

    shapes = [[symbol(i) if n is None else n for i, n in enumerate(x._sizes)] for x in leaves]
    return [jax.ShapeDtypeStruct(shape, x.dtype) for shape, x in zip(shapes, leaves, strict=True)]


def _checked_alike(leaves: Sequence[Array]) -> list[Array]:
    first, *rest = [x for x in leaves if x._sizes[:1] == [None]]
    guarded = first
    for other in rest:
        sizes = first.shape[0], other.shape[0]
        problem = "the arguments' first axes must have one size, but have"
        guarded = only_if(sizes[0] == sizes[1], guarded, problem, *sizes)
    return [guarded if x is first else x for x in leaves]


def trace(body: Callable[[Any], Any], parameter: Type | None, name: str) -> ConcreteComputation:
    """This front end's `_wrapper.Tracer`."""
    if parameter is not None:
        _check_parameter(parameter)

    def convert(whole: Any) -> Any:
        leaves, results = [] if parameter is None else _leaves(whole), []

        def flat(tracers: list[Any]) -> list[Any]:
            given = iter(tracers)
            with _context.stack.install(_InsideJax()):
                result = body(None if parameter is None else _map(lambda _: next(given), whole))
            results.append(result)
            return [jax.numpy.asarray(leaf) for leaf in _leaves(result)]

        program: Program
        try:
            program, _ = capture(flat, _specs(leaves, shares_first=False))
        except (TypeError, ValueError):
            # As with the features and the labels of a batch.
            if sum(leaf._sizes[:1] == [None] for leaf in leaves) < 2:
                raise
            program, _ = capture(flat, _specs(leaves, shares_first=True))
            leaves = _checked_alike(leaves)
        if any(var.key_kind for var in program.outputs):
            raise TypeError(f"{name} gives a random key; give jax.random.key_data(key)")
        with listing_problems(f"hansa.jax.computation cannot convert {name}"):
            outputs = iter(translate(program, leaves))
        return _map(lambda _: next(outputs), results[-1])

    return _computation.checked(arrays._trace(convert, parameter, name))
