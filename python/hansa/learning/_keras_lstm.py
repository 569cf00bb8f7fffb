"""Has each of Keras's LSTM layers traced as one op, which runs much faster than its loop.

Each library has a place where it would hand an ordinary LSTM to cuDNN, and this steps in there.
Any other LSTM, such as one with a mask or another activation, keeps its loop.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from hansa.learning._tracing import keeps_python


@keeps_python
def _block_lstm(x: Any, cs_prev: Any, h_prev: Any, w: Any, b: Any) -> Any:
    """TensorFlow's own gradient of this op is its first version's, with another gate order."""
    import tensorflow as tf

    inputs = {"x": x, "cs_prev": cs_prev, "h_prev": h_prev, "w": w, "b": b}
    inputs |= dict.fromkeys(["wci", "wcf", "wco"], tf.zeros([b.shape[0] // 4]))
    inputs |= {"seq_len_max": tf.shape(x, tf.int64)[0], "use_peephole": False}
    trace = tf.raw_ops.BlockLSTMV2(**inputs)

    def gradient(h_grad: Any, cs_grad: Any) -> Any:
        of = tf.raw_ops.BlockLSTMGradV2(**inputs, **trace._asdict(), cs_grad=cs_grad, h_grad=h_grad)
        return of.x_grad, of.cs_prev_grad, of.h_prev_grad, of.w_grad, of.b_grad

    return (trace.h, trace.cs), gradient


def _run(sequences: Any, state: Any, weights: Any, backwards: bool) -> tuple[Any, Any, Any]:
    """Gives all outputs, and the last output and cell."""
    import tensorflow as tf

    kernel, recurrent_kernel, bias = map(tf.convert_to_tensor, weights)
    steps = tf.transpose(sequences[:, ::-1] if backwards else sequences, [1, 0, 2])
    both = tf.concat([kernel, recurrent_kernel], 0)
    outputs, cells = tf.custom_gradient(_block_lstm)(steps, state[1], state[0], both, bias)
    return tf.transpose(outputs, [1, 0, 2]), outputs[-1], cells[-1]


def _for_keras_3(module: Any) -> Callable[..., Any]:
    loop = module.LSTM.inner_loop

    @keeps_python
    def inner_loop(
        layer: Any, sequences: Any, initial_state: Any, mask: Any, training: bool = False
    ) -> Any:
        cell = layer.cell
        is_ordinary = (
            (cell.activation, cell.recurrent_activation)
            == (module.activations.tanh, module.activations.sigmoid)
            and cell.use_bias
            and not (training and cell.recurrent_dropout)
            and all(part is None for part in module.tree.flatten(mask))
            and sequences.dtype == cell.compute_dtype == "float32"
        )
        if not is_ordinary:
            return loop(layer, sequences, initial_state, mask, training)
        if training and cell.dropout:
            sequences *= cell.get_dropout_mask(sequences[:, 0])[:, None]
        weights = cell.kernel, cell.recurrent_kernel, cell.bias
        outputs, output, memory = _run(sequences, initial_state, weights, layer.go_backwards)
        return output, outputs, [output, memory]

    return inner_loop


def _for_keras_2(loop: Callable[..., Any]) -> Callable[..., Any]:
    @keeps_python
    def lstm(*positional: Any, **given: Any) -> Any:
        import tensorflow as tf

        is_ordinary = (
            not positional
            and given["mask"] is None
            and given["sequence_lengths"] is None
            and not given["time_major"]
            and given["inputs"].dtype == "float32"
        )
        if not is_ordinary:
            return loop(*positional, **given)
        state = given["init_h"], given["init_c"]
        weights = given["kernel"], given["recurrent_kernel"], given["bias"]
        outputs, output, memory = _run(given["inputs"], state, weights, given["go_backwards"])
        # The last is a code for the device, which only Keras's own tests read.
        return output, outputs, output, memory, tf.constant(0.0)

    return lstm


@contextlib.contextmanager
def whole_sequence_lstms() -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for library in ("keras", "tf_keras"):
            module = sys.modules.get(f"{library}.src.layers.rnn.lstm")
            if module is None:
                continue
            if hasattr(module.LSTM, "inner_loop"):
                loop = _for_keras_3(module)
                patches.enter_context(mock.patch.object(module.LSTM, "inner_loop", loop))
                continue
            for name in ("standard_lstm", "lstm_with_backend_selection"):
                loop = _for_keras_2(getattr(module, name))
                patches.enter_context(mock.patch.object(module, name, loop))
        yield
