"""Federated EMNIST: handwritten characters, with a client per writer (Caldas et al. 2018)."""

from __future__ import annotations

import collections

import numpy as np

from hansa.simulation.datasets import _published
from hansa.simulation.datasets._sources import TestClientData
from hansa.tensorflow._client_data import ClientData

__all__ = ["get_synthetic", "load_data"]

# The rows and columns of each segment of a seven-segment display, and those that each digit lights.
_SEGMENTS = {
    "a": np.s_[4:7, 8:20],
    "b": np.s_[4:15, 17:20],
    "c": np.s_[13:24, 17:20],
    "d": np.s_[21:24, 8:20],
    "e": np.s_[13:24, 8:11],
    "f": np.s_[4:15, 8:11],
    "g": np.s_[13:15, 8:20],
}
_DIGITS = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")


def load_data(
    only_digits: bool = True, cache_dir: _published.CacheDir = None
) -> tuple[ClientData, ClientData]:
    """The training and the test examples of each writer.

    An example has `label`, an int32, and `pixels`, float32[28,28] with 1.0 for the background.

    Args:
        only_digits: Ten classes, rather than 62 with the letters.
        cache_dir: Where emnist_all.sqlite is, or is downloaded to; by default ~/.tff.
    """
    return _published.load("emnist_all", "digits_only_" if only_digits else "all_", cache_dir)


def get_synthetic() -> ClientData:
    """Two clients with a drawn image of each digit, in the same structure, for tests."""
    pixels = np.ones((10, 28, 28), np.float32)
    for image, segments in zip(pixels, _DIGITS, strict=True):
        for segment in segments:
            image[_SEGMENTS[segment]] = 0
    examples = collections.OrderedDict(label=np.arange(10, dtype=np.int32), pixels=pixels)
    return TestClientData({"synthetic1": examples, "synthetic2": examples})
