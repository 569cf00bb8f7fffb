"""An algorithm with `eager=True` on a model from JAX."""

from tests.python.jax.test_baselines import converted, taps
from tests.python.learning.beside_layers import CLIENTS
from tests.python.learning.rounds_by_hand import assert_eager_is_traced


def test_both_forms_agree():
    model = converted(predict=lambda params, x: taps(params, x)["dense_1"])
    assert_eager_is_traced(model, CLIENTS)
