"""Every test here runs on the native engine alone, unless it installs another context."""

import pytest

import hansa as tff


@pytest.fixture(autouse=True)
def _native_engine():
    with tff.framework.get_context_stack().install(
        tff.backends.native.ExecutionContext(engine="native")
    ):
        yield
