"""Optimizers for the clients and for the server."""

from hansa.learning.optimizers._adjusted import with_gradient_clipping, with_weight_decay
from hansa.learning.optimizers._base import (
    LEARNING_RATE_KEY,
    Optimizer,
    check_weights_gradients_match,
    handle_indexed_slices_gradients,
)
from hansa.learning.optimizers._builtin import (
    build_adagrad,
    build_adam,
    build_adamw,
    build_optimizer,
    build_rmsprop,
    build_sgdm,
    build_yogi,
)
from hansa.learning.optimizers._scheduling import from_torch_optimizer, schedule_learning_rate

__all__ = [
    "LEARNING_RATE_KEY",
    "Optimizer",
    "build_adagrad",
    "build_adam",
    "build_adamw",
    "build_optimizer",
    "build_rmsprop",
    "build_sgdm",
    "build_yogi",
    "check_weights_gradients_match",
    "from_torch_optimizer",
    "handle_indexed_slices_gradients",
    "schedule_learning_rate",
    "with_gradient_clipping",
    "with_weight_decay",
]
