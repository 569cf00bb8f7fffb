"""LSTM, GRU and plain recurrent layers. The first two are one op each, and the last is unrolled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hansa._torch import sizes
from hansa._torch.rules.elementwise import dropout
from hansa._torch.rules.products import linear
from hansa._torch.rules.registry import Call, refuse_if, rule
from hansa._torch.rules.shapes import unstack
from hansa._torch.values import Value, concatenate, full
from hansa.arrays._array import add, apply, indices

# An unrolled layer has some dozens of nodes for each step.
_MOST_STEPS = 4096

_Layer = tuple[Value, list[Value]]


def _lstm(x: Value, state: Sequence[Value], weights: Sequence[Value]) -> _Layer:
    """TensorFlow's op has the gates in PyTorch's order."""
    steps, (count, units) = x.shape[0], state[0].shape
    kernel = apply("ConcatV2", *(weight.ordered([1, 0]) for weight in weights[:2]), 0)
    unused = full([units], 0, x.dtype).dense()
    biases = [weight.dense() for weight in weights[2:]]
    bias = biases[0] + biases[1] if biases else full([4 * units], 0, x.dtype).dense()
    output, cell = (part.dense() for part in state)
    length = sizes.vector([steps])[0].astype(np.int64)
    trace = add("BlockLSTMV2", length, x.dense(), cell, output, kernel, *[unused] * 3, bias)
    outputs, cells = (Value.of(trace[at], (steps, count, units)) for at in (6, 1))
    return outputs, [part.narrow(0, steps - 1, 1) for part in (outputs, cells)]


def _gru(x: Value, state: Value, weights: Sequence[Value]) -> _Layer:
    steps, (count, units) = x.shape[0], state.shape
    biases = weights[2:] or [full([3 * units], 0, x.dtype)] * 2
    projected = linear(x, weights[0].permute([1, 0]), biases[0]).dense()
    kernel, bias = weights[1].ordered([1, 0]), biases[1].dense()
    trace = add("HansaGru", projected, state.dense(), kernel, bias, reset_first=True)
    outputs = Value.of(trace[0], (steps, count, units))
    return outputs, [outputs.narrow(0, steps - 1, 1)]


def _unrolled(activation: str, x: Value, state: Value, weights: Sequence[Value]) -> _Layer:
    steps = sizes.fixed(x.shape[0], "the length of the sequence")
    refuse_if(steps > _MOST_STEPS, f"a sequence of more than {_MOST_STEPS} steps")
    biases: Sequence[Value | None] = weights[2:] or [None, None]
    outputs = []
    for fresh in unstack(linear(x, weights[0].permute([1, 0]), biases[0]), 0):
        old = linear(state, weights[1].permute([1, 0]), biases[1])
        state = Value.of(apply(activation.title(), fresh.dense() + old.dense()), state.shape)
        outputs.append(state.dense())
    return Value.of(apply("Pack", *outputs), (steps, *state.shape)), [state.with_rank(3)]


def _layer(cell: str, x: Value, state: Sequence[Value], weights: Sequence[Value]) -> _Layer:
    if cell == "lstm":
        return _lstm(x, state, weights)
    return _gru(x, state[0], weights) if cell == "gru" else _unrolled(cell, x, state[0], weights)


def _reversed(x: Value) -> Value:
    return Value.of(apply("ReverseV2", x.dense(), indices([0])), x.shape)


@rule("recurrent")
def _recurrent(
    c: Call,
    cell: str,
    x: Value,
    state: Sequence[Value],
    weights: Sequence[Value],
    has_biases: bool,
    layers: int,
    rate: float,
    bidirectional: bool,
) -> list[Value]:
    directions, each = 1 + bidirectional, 4 if has_biases else 2
    refuse_if(len(weights) != layers * directions * each, "proj_size")
    last_states = []
    for layer in range(layers):
        outputs = []
        x = dropout(x, rate if layer > 0 else 0)
        for backwards in range(directions):
            at = layer * directions + backwards
            first = [unstack(part, 0)[at] for part in state]
            own, inputs = weights[at * each : (at + 1) * each], _reversed(x) if backwards else x
            output, last = _layer(cell, inputs, first, own)
            outputs.append(_reversed(output) if backwards else output)
            last_states.append(last)
        x = concatenate(outputs, 2)
    return [x, *(concatenate(parts, 0) for parts in zip(*last_states, strict=True))]
