"""Federated CIFAR-100: small photographs, dealt unevenly to clients (Reddi et al. 2021)."""

from __future__ import annotations

import collections

import numpy as np

from hansa.simulation.datasets import _published
from hansa.simulation.datasets._sources import TestClientData
from hansa.tensorflow._client_data import ClientData

__all__ = ["get_synthetic", "load_data"]


def load_data(cache_dir: _published.CacheDir = None) -> tuple[ClientData, ClientData]:
    """The training clients and the test clients.

    An example has `coarse_label` and `label`, both int64, and `image`, uint8[32,32,3].

    Args:
        cache_dir: Where cifar100.sqlite is, or is downloaded to; by default ~/.tff.
    """
    return _published.load("cifar100", "", cache_dir)


def get_synthetic() -> ClientData:
    """Two clients with five images of noise, in the same structure, for tests."""
    examples = collections.OrderedDict(
        coarse_label=np.array([4, 1, 14, 8, 0], np.int64),
        image=np.random.RandomState(0).randint(256, size=(5, 32, 32, 3)).astype(np.uint8),
        label=np.arange(5, dtype=np.int64),
    )
    return TestClientData({"synthetic1": examples, "synthetic2": examples})
