"""A learning process, and the four parts that it can be composed of."""

from hansa.learning.templates._parts import (
    build_apply_optimizer_finalizer,
    build_broadcast_process,
    build_functional_model_delta_client_work,
    build_model_delta_client_work,
    compose_learning_process,
    reject_non_finite_update,
)
from hansa.learning.templates._processes import (
    ClientResult,
    ClientWorkProcess,
    DistributionProcess,
    FinalizerProcess,
    LearningAlgorithmState,
    LearningProcess,
    LearningProcessOutput,
    OutputWithClientState,
)

__all__ = [
    "ClientResult",
    "ClientWorkProcess",
    "DistributionProcess",
    "FinalizerProcess",
    "LearningAlgorithmState",
    "LearningProcess",
    "LearningProcessOutput",
    "OutputWithClientState",
    "build_apply_optimizer_finalizer",
    "build_broadcast_process",
    "build_functional_model_delta_client_work",
    "build_model_delta_client_work",
    "compose_learning_process",
    "reject_non_finite_update",
]
