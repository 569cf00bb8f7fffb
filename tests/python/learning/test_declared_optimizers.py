"""Optimizers by the names that experiment files give them."""

import inspect

import numpy as np
import pytest

from hansa import _core
from hansa.learning import optimizers

BUILDERS = {
    "sgd": optimizers.build_sgdm,
    "adam": optimizers.build_adam,
    "adamw": optimizers.build_adamw,
    "yogi": optimizers.build_yogi,
    "adagrad": optimizers.build_adagrad,
    "rmsprop": optimizers.build_rmsprop,
}


def stepped(optimizer):
    weights = np.float32([1, -2])
    return optimizer.next(optimizer.initialize(weights), weights, weights)


@pytest.mark.parametrize("kind", BUILDERS)
def test_a_builder_of_tffs_has_the_declared_parameters_and_defaults(kind):
    declared = dict(_core.learning.optimizer_defaults(kind))
    assert set(inspect.signature(BUILDERS[kind]).parameters) == set(declared)
    by_name = optimizers.build_optimizer(kind, learning_rate=0.25)
    np.testing.assert_equal(stepped(by_name), stepped(BUILDERS[kind](0.25)))


def test_a_hyperparameter_may_be_a_tensor_and_no_other_parameter_may():
    rate = np.array(0.5, np.float32)
    _, weights = stepped(optimizers.build_optimizer("sgd", learning_rate=rate))
    np.testing.assert_array_equal(weights, [0.5, -1])
    with pytest.raises(TypeError, match=r"initial_preconditioner_value .* plain number"):
        optimizers.build_optimizer("adagrad", initial_preconditioner_value=rate)


@pytest.mark.parametrize(
    ("kind", "parameters", "error", "message"),
    [
        ("adan", {}, ValueError, "did you mean 'adam'"),
        ("adam", {"beta1": 0.5}, TypeError, "did you mean 'beta_1'"),
        ("adam", {"beta_1": "high"}, TypeError, "beta_1 must be a number"),
        ("adam", {"beta_1": 1}, ValueError, "beta_1 must be at least 0 and below 1"),
    ],
)
def test_a_bad_argument_is_named(kind, parameters, error, message):
    with pytest.raises(error, match=message):
        optimizers.build_optimizer(kind, **parameters)
