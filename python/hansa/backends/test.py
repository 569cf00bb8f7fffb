"""TFF needs these contexts to simulate secure aggregation. Every context of Hansa's does that."""

from hansa.backends.native import (
    create_async_local_cpp_execution_context as create_async_test_cpp_execution_context,
)
from hansa.backends.native import (
    create_sync_local_cpp_execution_context as create_sync_test_cpp_execution_context,
)
from hansa.backends.native import (
    set_async_local_cpp_execution_context as set_async_test_cpp_execution_context,
)
from hansa.backends.native import set_local_execution_context as set_test_execution_context
from hansa.backends.native import (
    set_sync_local_cpp_execution_context as set_sync_test_cpp_execution_context,
)

__all__ = [
    "create_async_test_cpp_execution_context",
    "create_sync_test_cpp_execution_context",
    "set_async_test_cpp_execution_context",
    "set_sync_test_cpp_execution_context",
    "set_test_execution_context",
]
