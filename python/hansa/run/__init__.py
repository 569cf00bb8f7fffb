"""Runs with checkpoints, privacy and reports, from an experiment and Python's objects."""

from hansa.run._join import join
from hansa.run._results import Round, SweepResult, TrainResult
from hansa.run._serve import serve
from hansa.run._train import sweep, train

__all__ = ["Round", "SweepResult", "TrainResult", "join", "serve", "sweep", "train"]
