"""Loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hansa import _core, _wrapper
from hansa.arrays._array import Array, apply, current_graph, traced
from hansa.jax import _sizes
from hansa.jax._program import Program, Step, Var
from hansa.jax._translate import rule, run
from hansa.jax._values import Value

# From the state and the values that stay the same to the results.
_Body = Callable[[list[Array], list[Value]], Sequence[Array]]


class _Closure:
    """What a body reads from outside, which follows the state among its function's arguments."""

    def __init__(self, values: Sequence[Value], arrays: Sequence[Array] = ()) -> None:
        self._values, self._sources = values, _sizes.sources()
        inner = [value.content for value in values if isinstance(value.content, Array)]
        inner += [*arrays, *(array for array, _ in self._sources.values())]
        self._arrays = list({id(array): array for array in inner}.values())
        self._passed: dict[int, Array] = {}

    def arguments(self, state: Sequence[Array]) -> list[_core.Symbol]:
        return [array._symbol for array in (*state, *self._arrays)]

    def inside(self, array: Any) -> Any:
        """What stands for it in the body that is being traced."""
        return self._passed.get(id(array), array)

    def function(self, body: _Body, passes_on: bool = False) -> Callable[..., Any]:
        @_wrapper.callback
        def function(symbols: list[_core.Symbol]) -> list[_core.Symbol]:
            count, arrays = len(symbols) - len(self._arrays), list(map(Array, symbols))
            self._passed = dict(zip(map(id, self._arrays), arrays[count:], strict=True))
            values = [Value(self.inside(x.content), x.held, x.shape) for x in self._values]
            sources = {name: (self.inside(x), axis) for name, (x, axis) in self._sources.items()}
            with _sizes.scope(sources):
                results = [array._symbol for array in body(arrays[:count], values)]
            return results + symbols[count:] if passes_on else results

        return function

    def loop(self, state: Sequence[Array], goes_on: _Body, step: _Body) -> list[Array]:
        functions = self.function(goes_on), self.function(step, passes_on=True)
        results = _core.local.loop(current_graph(), self.arguments(state), *functions)
        return list(map(Array, results[: len(state)]))


def _call(program: Program, fixed: Sequence[Value], arrays: Sequence[Array]) -> list[Array]:
    rest = zip(arrays, program.inputs[len(fixed) :], strict=True)
    given = [*fixed, *(Value.of(array, var.shape) for array, var in rest)]
    return [value.dense for value in run(program, given)]


@rule("cond")
def _cond(step: Step, index: Value, *operands: Value) -> list[Array]:
    closure = _Closure(operands)
    branches = [
        closure.function(lambda _, values, body=body: _call(body, values, ()))  # type: ignore[misc]
        for body in step.bodies
    ]
    return list(map(Array, _core.local.branch(index.thin._symbol, closure.arguments([]), branches)))


@rule("while")
def _while(step: Step, *operands: Value) -> list[Array]:
    (test, body), split = step.bodies, step.params["cond_nconsts"]
    count = split + step.params["body_nconsts"]
    rank = len(test.outputs[0].shape)

    def goes_on(state: list[Array], fixed: list[Value]) -> list[Array]:
        (answer,) = _call(test, fixed[:split], state)
        return [answer.any() if rank else answer]

    def advance(state: list[Array], fixed: list[Value]) -> list[Array]:
        following = _call(body, fixed[split:], state)
        if not rank:
            return following
        # Under `vmap` the test gives an answer for each item, and those that are done stay.
        (answer,) = _call(test, fixed[:split], state)
        return [
            apply("SelectV2", answer[(..., *[None] * (old.ndim - rank))], new, old)
            for new, old in zip(following, state, strict=True)
        ]

    state = [value.dense for value in operands[count:]]
    return _Closure(operands[:count]).loop(state, goes_on, advance)


def _item_shape(var: Var) -> Array:
    return _sizes.vector(var.shape[1:])


@rule("scan")
def _scan(step: Step, *operands: Value) -> list[Array]:
    (body,), length = step.bodies, step.params["length"]
    constants, carried = step.params["num_consts"], step.params["num_carry"]
    read, written = step.inputs[constants + carried :], step.outputs[carried:]
    inputs = [
        apply("TensorListFromTensor", value.dense, _item_shape(var))
        for value, var in zip(operands[constants + carried :], read, strict=True)
    ]
    closure = _Closure(operands[:constants], inputs)

    def advance(state: list[Array], fixed: list[Value]) -> list[Array]:
        done, carry, lists = state[0], state[1 : 1 + carried], state[1 + carried :]
        index = _sizes.traced(length - 1) - done if step.params["reverse"] else done
        items = [
            apply("TensorListGetItem", x, index, _item_shape(var), element_dtype=var.dtype)
            for x, var in zip(map(closure.inside, inputs), read, strict=True)
        ]
        results = _call(body, fixed, [*carry, *items])
        pairs = zip(lists, results[carried:], strict=True)
        return [
            done + 1,
            *results[:carried],
            *(apply("TensorListSetItem", x, index, y) for x, y in pairs),
        ]

    first = [traced(np.int32(0)), *(value.dense for value in operands[constants:][:carried])]
    first += [
        apply("TensorListReserve", _item_shape(var), _sizes.traced(length), element_dtype=var.dtype)
        for var in written
    ]
    _, *last = closure.loop(first, lambda state, _: [state[0] < _sizes.traced(length)], advance)
    return last[:carried] + [
        apply("TensorListStack", x, _item_shape(var), element_dtype=var.dtype)
        for x, var in zip(last[carried:], written, strict=True)
    ]
