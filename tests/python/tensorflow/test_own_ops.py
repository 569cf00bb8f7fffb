import hansa
from tests.python.own_ops import assert_as_on_the_native_engine


def test_tensorflow_runs_their_formulas():
    assert_as_on_the_native_engine(hansa.backends.native.ExecutionContext(engine="tensorflow"))
