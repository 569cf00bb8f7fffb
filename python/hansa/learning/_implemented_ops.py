"""Ops of Hansa's own in the graphs that TensorFlow traces.

A function says which op it implements, and the native engine runs that op in its place. So the
graph stays one that TensorFlow can import and run.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from hansa.learning._tracing import keeps_python


@keeps_python
def call_as_op(op: str, body: Callable[..., Any], *inputs: Any, **attrs: float) -> Any:
    """A plain call would have TensorFlow derive a gradient, and rewrite the function for it."""
    mark = tf.compat.v1.NameAttrList(name=op)
    for name, value in attrs.items():
        setattr(mark.attr[name], "i" if isinstance(value, int) else "f", value)
    marked = tf.function(body, autograph=False, experimental_implements=str(mark))
    function = marked.get_concrete_function(*(tf.TensorSpec(x.shape) for x in inputs))
    results = tf.nest.flatten(function.structured_outputs)
    outputs = tf.raw_ops.PartitionedCall(args=inputs, Tout=[x.dtype for x in results], f=function)
    for output, result in zip(outputs, results, strict=True):
        output.set_shape(result.shape)
    return outputs
