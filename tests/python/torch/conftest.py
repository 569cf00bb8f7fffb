"""Every test here runs on the native engine alone, with PyTorch seeded."""

import pytest
import torch

import hansa


@pytest.fixture(autouse=True)
def _native_engine():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    context = hansa.backends.native.ExecutionContext(engine="native", seed=0)
    with hansa.framework.get_context_stack().install(context):
        yield
