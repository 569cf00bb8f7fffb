"""Simulations: a loop of rounds, samplers, and clients' data."""

from hansa._client_state import ClientStateStore
from hansa.simulation import datasets
from hansa.simulation._compositions import (
    SequenceTypeNotAssignableError,
    SequenceTypeNotFoundError,
    compose_dataset_computation_with_computation,
    compose_dataset_computation_with_iterative_process,
    compose_dataset_computation_with_learning_process,
)
from hansa.simulation._training_loop import (
    EVALUATION_METRICS_PREFIX,
    EVALUATION_TIME_KEY,
    ROUND_NUMBER_KEY,
    ROUND_TIME_KEY,
    TRAINING_TIME_KEY,
    build_uniform_sampling_fn,
    run_training_process,
)

__all__ = [
    "EVALUATION_METRICS_PREFIX",
    "EVALUATION_TIME_KEY",
    "ROUND_NUMBER_KEY",
    "ROUND_TIME_KEY",
    "TRAINING_TIME_KEY",
    "ClientStateStore",
    "SequenceTypeNotAssignableError",
    "SequenceTypeNotFoundError",
    "build_uniform_sampling_fn",
    "compose_dataset_computation_with_computation",
    "compose_dataset_computation_with_iterative_process",
    "compose_dataset_computation_with_learning_process",
    "datasets",
    "run_training_process",
]
