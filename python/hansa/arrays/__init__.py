"""Local computations written with NumPy's functions, and what NumPy lacks for learning.

Inside `local_computation`, an `Array` stands for each tensor. It has an array's operators and
methods, and NumPy's own functions, such as `np.mean` and `np.where`, take it.
"""

from hansa.arrays import _functions as _functions
from hansa.arrays._array import Array, TracedSequence
from hansa.arrays._learning import (
    average_pool,
    conv2d,
    log_softmax,
    max_pool,
    one_hot,
    random_normal,
    random_uniform,
    relu,
    sigmoid,
    softmax,
    softmax_cross_entropy,
    stop_gradient,
)
from hansa.arrays._tracing import asarray, grad, local_computation, reduce, value_and_grad

__all__ = [
    "Array",
    "TracedSequence",
    "asarray",
    "average_pool",
    "conv2d",
    "grad",
    "local_computation",
    "log_softmax",
    "max_pool",
    "one_hot",
    "random_normal",
    "random_uniform",
    "reduce",
    "relu",
    "sigmoid",
    "softmax",
    "softmax_cross_entropy",
    "stop_gradient",
    "value_and_grad",
]
