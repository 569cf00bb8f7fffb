"""The choices that several builders take."""

from __future__ import annotations

import enum


class ClientWeighting(enum.Enum):
    """How much a client's update counts in the mean."""

    UNIFORM = 1
    NUM_EXAMPLES = 2


class LoopImplementation(enum.Enum):
    """Accepted for TFF's sake. Hansa's runtime loops over the batches itself, either way."""

    DATASET_ITERATOR = 1
    DATASET_REDUCE = 2
