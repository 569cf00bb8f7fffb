"""From Python functions on arrays to local computations, and to functions on C++'s symbols."""

from __future__ import annotations

import functools
import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from hansa import (
    _computation,
    _constants,
    _containers,
    _context,
    _core,
    _native_types,
    _types,
    _wrapper,
)
from hansa._computation import ConcreteComputation
from hansa._errors import shows_users_line
from hansa._types import FunctionType, SequenceType, StructType, TensorType, Type
from hansa.arrays._array import (
    Array,
    GraphContext,
    TracedSequence,
    apply,
    own,
    to_dtype,
    traced,
)
from hansa.arrays._bundles import rebundled, unbundled
from hansa.arrays._values import ValuesContext


def from_symbols(symbols: _core.Symbols, like: Type | None = None) -> Any:
    """`Array`s and `TracedSequence`s, in the containers of `like`."""

    def take(spec: Type, leaves: Iterator[_core.Symbol]) -> Any:
        if isinstance(spec, StructType):
            parts = [take(field, leaves) for field in spec]
            return _containers.build(spec.python_container, spec._names, parts)
        leaf = next(leaves)
        return TracedSequence(leaf, spec) if isinstance(spec, SequenceType) else Array(leaf)

    return take(_native_types.from_native(symbols.type, like), iter(symbols.leaves()))


def to_symbols(
    value: Any, expected: Type | None = None, depth: int = 0
) -> tuple[_core.Symbols, Type]:
    """Containers of arrays and constants, for the current graph, and their type.

    `expected` gives dtypes to Python's numbers, and an order to named fields.
    """
    if isinstance(value, TracedSequence):
        spec = value.type_signature
        return _core.Symbols.from_leaves([own(value._symbol)], spec._native), spec
    elements = _containers.elements_of(value)
    if elements is None or isinstance(expected, TensorType):
        array = traced(value, expected.dtype if isinstance(expected, TensorType) else None)
        return _core.Symbols(own(array._symbol)), array.type_signature
    parts = [
        (name, *to_symbols(element, field, _containers.deeper(depth)))
        for name, element, field in _constants.with_expected(elements, expected)
    ]
    struct = _types.struct_type(
        ((n, spec) for n, _, spec in parts), _containers.container_of(value)
    )
    fields = [(name or "", symbols) for name, symbols, _ in parts]
    return _core.Symbols.struct(fields, struct._native.tag), struct


class TracingContext(GraphContext):
    """A local computation that is called in it becomes part of its graph."""

    def invoke(self, comp: ConcreteComputation, arg: Any) -> Any:
        if not _core.local.is_compiled(comp._native):
            raise TypeError("a local computation cannot call a federated computation")
        signature = comp.type_signature
        argument = None if signature.parameter is None else to_symbols(arg, signature.parameter)[0]
        return from_symbols(_core.local.call(comp._native, argument, self.graph), signature.result)


def on_symbols(
    fn: Callable[..., Any], *likes: Type | None, expected_result: Type | None = None
) -> Callable[..., _core.Symbols]:
    """A function on arrays as a callback for C++, such as `Symbols(Symbols, Symbols)`.

    Each `Symbol` or `Symbols` that C++ passes reaches `fn` in the containers of the type at its
    place in `likes`. A `GraphBuilder` is not passed on; C++ must give one if no argument is sure to
    hold a tensor.
    """

    @_wrapper.callback
    def callback(*arguments: _core.GraphBuilder | _core.Symbol | _core.Symbols) -> _core.Symbols:
        graphs = [x for x in arguments if isinstance(x, _core.GraphBuilder)]
        values = [
            _core.Symbols(x) if isinstance(x, _core.Symbol) else x
            for x in arguments
            if not isinstance(x, _core.GraphBuilder)
        ]
        graphs += [leaf.graph for value in values for leaf in value.leaves()[:1]]
        with _context.stack.install(TracingContext(graphs[0])):
            padded = [*likes, *[None] * len(values)]
            return to_symbols(fn(*map(from_symbols, values, padded)), expected_result)[0]

    return callback


def _trace(body: Callable[[Any], Any], parameter: Type | None, name: str) -> ConcreteComputation:
    if parameter is not None and not parameter._native.is_local:
        raise TypeError(
            f"a local computation takes tensors, structs and sequences, not {parameter}; apply it"
            " to placed values with federated_map"
        )
    results: list[Type] = []

    @_wrapper.callback
    def native_body(graph: _core.GraphBuilder, whole: _core.Symbols) -> _core.Symbols:
        with _context.stack.install(TracingContext(graph)):
            argument = None if parameter is None else from_symbols(whole, parameter)
            symbols, spec = to_symbols(body(argument))
        results.append(spec)
        return symbols

    native = _core.local.trace(None if parameter is None else parameter._native, native_body)
    return _computation.wrap(native, FunctionType(parameter, results[0]))


def local_computation(*args: Any) -> Any:
    """Traces a Python function on arrays into a computation that runs in one place.

    Use it as `@local_computation(*types)` or `local_computation(fn, *types)`. The function is
    called once, on `Array`s, and may use NumPy's functions, `grad` and other local computations.
    Without types, a function with parameters is traced for each type that it meets.
    """
    return _wrapper.decorate(_trace, args)


@shows_users_line
def asarray(value: Any, dtype: Any = None) -> Array:
    """A traced array for a constant, or for lists of traced arrays."""
    if isinstance(_context.stack.installed, ValuesContext):
        array: Any = _constants.to_array(value)
        return cast(Array, array if dtype is None else array.astype(to_dtype(dtype)))
    return traced(value) if dtype is None else traced(value, to_dtype(dtype)).astype(dtype)


@shows_users_line
def reduce(function: Callable[[Any, Any], Any], sequence: TracedSequence, initial: Any) -> Any:
    """`functools.reduce` over a traced sequence.

    `function(state, element)` is traced once, and gives a state of the type that `initial` has.
    """
    if not isinstance(sequence, TracedSequence):
        raise TypeError(f"expected a traced sequence, got {type(sequence).__name__}")
    zero, state = to_symbols(initial)
    step = on_symbols(function, state, sequence.type_signature.element, expected_result=state)
    return from_symbols(_core.local.reduce(to_symbols(sequence)[0], zero, step), state)


def _differentiate(
    fn: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, args: Sequence[Any]
) -> tuple[Any, Any]:
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(0 <= position < len(args) for position in positions):
        raise ValueError(f"argnums is {argnums}, but the call has {len(args)} arguments")
    chosen = tuple(args[position] for position in positions)
    symbols, spec = to_symbols(unbundled(chosen))
    # Copies, so that `fn` may also use the same arrays as constants.
    copies = [apply("Identity", Array(leaf))._symbol for leaf in symbols.leaves()]
    variables = _core.Symbols.from_leaves(copies, spec._native)
    replaced = dict(zip(positions, rebundled(chosen, from_symbols(variables, spec)), strict=True))
    output = fn(*(replaced.get(position, arg) for position, arg in enumerate(args)))
    if has_aux and not (isinstance(output, (tuple, list)) and len(output) == 2):
        raise TypeError("with has_aux, the function must return a pair: (scalar, anything)")
    loss, loss_type = to_symbols(output[0] if has_aux else output)
    if not isinstance(loss_type, TensorType) or loss_type.shape != ():
        raise TypeError(f"a gradient is taken of a scalar, but the function gives {loss_type}")
    gradients = from_symbols(_core.local.gradients(loss.leaves()[0], variables), spec)
    gradients = rebundled(chosen, gradients, is_gradient=True)
    return output, gradients[0] if isinstance(argnums, int) else gradients


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, but the new function gives `(fn(*args), gradient)`."""

    @shows_users_line
    def both(*args: Any) -> Any:
        context = _context.stack.installed
        if isinstance(context, GraphContext):
            return _differentiate(fn, argnums, has_aux, args)
        if isinstance(context, ValuesContext):
            positions = [argnums] if isinstance(argnums, int) else argnums
            chosen = {str(at): x for at, x in enumerate(args) if at in positions}

            def of_chosen(own: dict[str, Any]) -> Any:
                whole = [own.get(str(at), x) for at, x in enumerate(args)]
                return _differentiate(fn, argnums, has_aux, whole)

            return context.through_trace(local_computation, of_chosen, chosen)
        return local_computation(lambda whole: _differentiate(fn, argnums, has_aux, whole))(args)

    return both


def grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The function that gives the gradient of `fn`, by reverse-mode differentiation.

    Outside a local computation, each call of it traces and runs one.

    Args:
        fn: Takes arrays, or containers of them, by position, and gives a floating-point scalar.
        argnums: The position of the argument to differentiate by, or several for a tuple of
            gradients. A gradient has the containers of its argument.
        has_aux: Whether `fn` gives `(scalar, aux)`. The result is then `(gradient, aux)`.
    """
    both = value_and_grad(fn, argnums, has_aux)

    @functools.wraps(fn)
    def gradient(*args: Any) -> Any:
        output, gradients = both(*args)
        return (gradients, output[1]) if has_aux else gradients

    return gradient


def generator_states() -> object:
    """Those of Python's and NumPy's global generators, from which traced code would draw once."""
    return random.getstate(), pickle.dumps(np.random.get_state())
