"""The op `HansaGru` and its gradient as TensorFlow's functions."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from hansa.learning._implemented_ops import call_as_op
from hansa.learning._tracing import keeps_python


def _forward(projected: Any, first: Any, kernel: Any, bias: Any) -> Any:
    def step(before: Any, inputs: Any) -> Any:
        last = before[0]
        fresh, old = tf.split(inputs, 3, 1), tf.split(last @ kernel + bias, 3, 1)
        update, reset = (tf.sigmoid(fresh[gate] + old[gate]) for gate in (0, 1))
        candidate = tf.tanh(fresh[2] + reset * old[2])
        return candidate + update * (last - candidate), update, reset, candidate, old[2]

    outputs, *gates, memory = tf.scan(step, projected, (first,) * 5)
    return outputs, tf.concat(gates, 2), memory


def _backward(gates: Any, memory: Any, kernel: Any, previous: Any, grad: Any) -> Any:
    def step(later: Any, now: Any) -> Any:
        (update, reset, candidate), kept, last = tf.split(now[0], 3, 1), now[1], now[2]
        whole = now[3] + later[0]
        of_candidate = whole * (1 - update) * (1 - candidate * candidate)
        of_update = whole * (last - candidate) * update * (1 - update)
        of_reset = of_candidate * kept * reset * (1 - reset)
        of_product = tf.concat([of_update, of_reset, of_candidate * reset], 1)
        of_last = whole * update + tf.matmul(of_product, kernel, transpose_b=True)
        return of_last, tf.concat([of_update, of_reset, of_candidate], 1), of_product

    none = tuple(tf.zeros_like(like[0]) for like in (grad, gates, gates))
    of_last, *others = tf.scan(step, (gates, memory, previous, grad), none, reverse=True)
    return *others, of_last[0]


@keeps_python
def gru_steps(projected: Any, first: Any, kernel: Any, bias: Any) -> Any:
    """For `tf.custom_gradient`: the outputs, with time as the first axis, and their gradient."""
    outputs, gates, memory = call_as_op("HansaGru", _forward, projected, first, kernel, bias)

    @keeps_python
    def gradient(grad: Any) -> Any:
        previous = tf.concat([first[None], outputs], 0)[:-1]
        trace = gates, memory, kernel, previous, tf.ensure_shape(grad, outputs.shape)
        of_projected, of_product, of_first = call_as_op("HansaGruGrad", _backward, *trace)
        before, rows = (tf.reshape(x, [-1, x.shape[-1]]) for x in (previous, of_product))
        of_kernel = tf.matmul(before, rows, transpose_a=True)
        return of_projected, of_first, of_kernel, tf.raw_ops.BiasAddGrad(out_backprop=rows)

    return outputs, gradient
