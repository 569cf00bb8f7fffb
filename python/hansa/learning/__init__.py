"""Federated learning: models, optimizers, metrics, algorithms and the templates to compose them."""

from hansa.aggregators._presets import (
    add_debug_measurements,
    add_debug_measurements_with_mixed_dtype,
    compression_aggregator,
    robust_aggregator,
    secure_aggregator,
)
from hansa.aggregators._private import dp_aggregator
from hansa.learning import algorithms, layers, metrics, models, optimizers, schedules, templates
from hansa.learning._legacy import (
    build_federated_averaging_process,
    build_federated_evaluation,
    state_with_new_model_weights,
)
from hansa.learning._options import ClientWeighting, LoopImplementation
from hansa.learning.models import BatchOutput, ModelWeights, from_keras_model
from hansa.learning.models import VariableModel as Model

__all__ = [
    "BatchOutput",
    "ClientWeighting",
    "LoopImplementation",
    "Model",
    "ModelWeights",
    "add_debug_measurements",
    "add_debug_measurements_with_mixed_dtype",
    "algorithms",
    "build_federated_averaging_process",
    "build_federated_evaluation",
    "compression_aggregator",
    "dp_aggregator",
    "from_keras_model",
    "layers",
    "metrics",
    "models",
    "optimizers",
    "robust_aggregator",
    "schedules",
    "secure_aggregator",
    "state_with_new_model_weights",
    "templates",
]
