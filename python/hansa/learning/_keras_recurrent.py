"""Has each of Keras's LSTM and GRU layers traced as one op, which runs much faster than its loop.

Each library has a place where it would hand an ordinary layer to cuDNN, and this steps in there.
Any other, such as one with a mask or another activation, keeps its loop.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import tensorflow as tf

from hansa.learning._gru_functions import gru_steps
from hansa.learning._tracing import keeps_python

# All outputs, and the last state.
_Results = tuple[Any, list[Any]]


@keeps_python
def _block_lstm(x: Any, cs_prev: Any, h_prev: Any, w: Any, b: Any) -> Any:
    """TensorFlow's own gradient of this op is its first version's, with another gate order."""
    inputs = {"x": x, "cs_prev": cs_prev, "h_prev": h_prev, "w": w, "b": b}
    inputs |= dict.fromkeys(["wci", "wcf", "wco"], tf.zeros([b.shape[0] // 4]))
    inputs |= {"seq_len_max": tf.shape(x, tf.int64)[0], "use_peephole": False}
    trace = tf.raw_ops.BlockLSTMV2(**inputs)

    def gradient(h_grad: Any, cs_grad: Any) -> Any:
        of = tf.raw_ops.BlockLSTMGradV2(**inputs, **trace._asdict(), cs_grad=cs_grad, h_grad=h_grad)
        return of.x_grad, of.cs_prev_grad, of.h_prev_grad, of.w_grad, of.b_grad

    return (trace.h, trace.cs), gradient


def _lstm(steps: Any, state: Any, kernel: Any, recurrent_kernel: Any, bias: Any) -> _Results:
    both = tf.concat([kernel, recurrent_kernel], 0)
    outputs, cells = tf.custom_gradient(_block_lstm)(steps, state[1], state[0], both, bias)
    return outputs, [outputs[-1], cells[-1]]


def _gru(steps: Any, state: Any, kernel: Any, recurrent_kernel: Any, bias: Any) -> _Results:
    input_bias, recurrent_bias = tf.unstack(bias)
    rows = tf.nn.bias_add(tf.reshape(steps, [-1, kernel.shape[0]]) @ kernel, input_bias)
    projected = tf.reshape(rows, tf.concat([tf.shape(steps)[:2], kernel.shape[1:]], 0))
    projected.set_shape([*steps.shape[:2], kernel.shape[1]])
    first = tf.convert_to_tensor(state[0])
    outputs = tf.custom_gradient(gru_steps)(projected, first, recurrent_kernel, recurrent_bias)
    return outputs, [outputs[-1]]


def _run(kind: str, sequences: Any, state: Any, weights: Any, backwards: bool) -> _Results:
    steps = tf.transpose(sequences[:, ::-1] if backwards else sequences, [1, 0, 2])
    outputs, last = _LAYERS[kind](steps, state, *map(tf.convert_to_tensor, weights))
    return tf.transpose(outputs, [1, 0, 2]), last


_LAYERS = {"lstm": _lstm, "gru": _gru}


def _for_keras_3(kind: str, module: Any, loop: Callable[..., Any]) -> Callable[..., Any]:
    @keeps_python
    def inner_loop(
        layer: Any, sequences: Any, initial_state: Any, mask: Any, training: bool = False
    ) -> Any:
        cell = layer.cell
        is_ordinary = (
            (cell.activation, cell.recurrent_activation)
            == (module.activations.tanh, module.activations.sigmoid)
            and cell.use_bias
            and (kind == "lstm" or cell.reset_after)
            and not (training and cell.recurrent_dropout)
            # That implementation has a mask for each gate.
            and not (training and cell.dropout and cell.implementation == 1)
            and all(part is None for part in module.tree.flatten(mask))
            and sequences.dtype == cell.compute_dtype == "float32"
        )
        if not is_ordinary:
            return loop(layer, sequences, initial_state, mask, training)
        if training and cell.dropout:
            sequences *= cell.get_dropout_mask(sequences[:, 0])[:, None]
        weights = cell.kernel, cell.recurrent_kernel, cell.bias
        state = module.tree.flatten(initial_state)
        outputs, last = _run(kind, sequences, state, weights, layer.go_backwards)
        return last[0], outputs, last

    return inner_loop


def _for_keras_2(kind: str, loop: Callable[..., Any]) -> Callable[..., Any]:
    @keeps_python
    def layer(*positional: Any, **given: Any) -> Any:
        is_ordinary = (
            not positional
            and given["mask"] is None
            and given["sequence_lengths"] is None
            and not given["time_major"]
            and given["inputs"].dtype == "float32"
        )
        if not is_ordinary:
            return loop(*positional, **given)
        state = given["init_h"], given.get("init_c")
        weights = given["kernel"], given["recurrent_kernel"], given["bias"]
        outputs, last = _run(kind, given["inputs"], state, weights, given["go_backwards"])
        # The last is a code for the device, which only Keras's own tests read.
        return last[0], outputs, *last, tf.constant(0.0)

    return layer


@contextlib.contextmanager
def whole_sequences() -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for library, kind in itertools.product(("keras", "tf_keras"), _LAYERS):
            module = sys.modules.get(f"{library}.src.layers.rnn.{kind}")
            if module is None:
                continue
            layer = getattr(module, kind.upper())
            if hasattr(layer, "inner_loop"):
                loop = _for_keras_3(kind, module, layer.inner_loop)
                patches.enter_context(mock.patch.object(layer, "inner_loop", loop))
                continue
            for name in (f"standard_{kind}", f"{kind}_with_backend_selection"):
                loop = _for_keras_2(kind, getattr(module, name))
                patches.enter_context(mock.patch.object(module, name, loop))
        yield
