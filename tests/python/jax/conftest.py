"""JAX is the reference here, on the CPU. A test that takes `engine` runs on each of Hansa's."""

import os
import warnings

import jax
import pytest

import hansa

jax.config.update("jax_platforms", "cpu")
# The reference's speed does not matter, and compiling it is most of these tests' time.
jax.config.update("jax_disable_most_optimizations", True)


def _installed(**options):
    context = hansa.backends.native.ExecutionContext(seed=0, **options)
    return hansa.framework.get_context_stack().install(context)


@pytest.fixture(autouse=True)
def _native_engine():
    with _installed(engine="native"):
        yield


@pytest.fixture(params=["native", "xla"])
def engine(request, _native_engine):
    device = os.environ.get("HANSA_TEST_DEVICE", "/CPU:0")
    with _installed(engine=request.param, **({"device": device} if request.param == "xla" else {})):
        warnings.filterwarnings("error", "XLA cannot")
        yield request.param
