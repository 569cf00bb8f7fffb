import os

import pytest


def pytest_collection_modifyitems(items):
    """HANSA_TEST_SHARE=1/4 keeps every fourth test, from the second."""
    first, step = map(int, os.environ.get("HANSA_TEST_SHARE", "0/1").split("/"))
    items[:] = items[first::step]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HANSA_XLA_CACHE", "")
