"""Runs with checkpoints, privacy and reports, from an experiment and Python's objects."""

from hansa.run._train import TrainResult, train

__all__ = ["TrainResult", "train"]
