"""Shakespeare's plays, with a client per speaking role (McMahan et al. 2017)."""

from __future__ import annotations

import collections

from hansa.simulation.datasets import _published
from hansa.simulation.datasets._sources import TestClientData
from hansa.tensorflow._client_data import ClientData

__all__ = ["get_synthetic", "load_data"]

_LINES = {
    "HAMLET_HAMLET": [
        b"To be, or not to be, that is the question:",
        b"Words, words, words.",
        b"The rest is silence.",
    ],
    "THE_TEMPEST_PROSPERO": [
        b"Our revels now are ended.",
        b"We are such stuff as dreams are made on, and our little life is rounded with a sleep.",
    ],
}


def load_data(cache_dir: _published.CacheDir = None) -> tuple[ClientData, ClientData]:
    """The training and the test examples of each role. An example has `snippets`, a string.

    Args:
        cache_dir: Where shakespeare.sqlite is, or is downloaded to; by default ~/.tff.
    """
    return _published.load("shakespeare", "", cache_dir)


def get_synthetic() -> ClientData:
    """Two clients with a few lines, in the same structure, for tests."""
    return TestClientData(
        {role: collections.OrderedDict(snippets=lines) for role, lines in _LINES.items()}
    )
