"""Every test here runs on the native engine alone, unless it installs another context."""

import importlib

import pytest

import hansa as tff


@pytest.fixture(autouse=True)
def _native_engine():
    with tff.framework.get_context_stack().install(
        tff.backends.native.ExecutionContext(engine="native")
    ):
        yield


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    """Keras 3, and then Keras 2."""
    return importlib.import_module(request.param)
