"""The losses of `sequential_model`, and weights of examples."""

import numpy as np
import pytest

from hansa.learning import algorithms, layers, models

X = np.float32([[2.0], [-1.0], [0.5]])
Y = np.float32([1, 1, 0])
W = np.float32([3, 0.5, 1])
SPEC = {"x": (np.float32, [None, 1]), "y": (np.float32, [None]), "w": (np.float32, [None])}
ERRORS = np.abs(X[:, 0] - Y)


@pytest.mark.parametrize(
    ("loss", "options", "each"),
    [
        ("binary_cross_entropy", {}, np.logaddexp(0, X[:, 0]) - Y * X[:, 0]),
        ("mean_absolute_error", {}, ERRORS),
        ("huber", {}, [0.5, 1.5, 0.125]),
        ("huber", {"huber_delta": 0.5}, [0.375, 0.875, 0.125]),
    ],
)
def test_a_weighted_loss_follows_its_formula(loss, options, each):
    model = models.sequential_model([layers.dense(1)], SPEC, loss, **options)
    identity = models.ModelWeights([np.ones((1, 1), "f"), np.zeros(1, "f")], [])
    found = algorithms.build_evaluation(model)(identity, [[{"x": X, "y": Y, "w": W}]])
    assert found["loss"] == pytest.approx(np.mean(W * each), rel=1e-6)


def test_a_binary_model_has_a_classifiers_metrics():
    model = models.sequential_model([layers.dense(1)], SPEC, "binary_cross_entropy", ["auroc"])
    identity = models.ModelWeights([np.ones((1, 1), "f"), np.zeros(1, "f")], [])
    found = algorithms.build_evaluation(model)(identity, [[{"x": X, "y": Y, "w": W}]])
    assert (found["accuracy"], found["auroc"]) == (1 / 3, 0.5)


def test_what_does_not_fit_is_refused_at_the_users_line():
    with pytest.raises(
        ValueError, match=r"y is float32\[\?\], but gives the shape \[2\]"
    ) as caught:
        models.sequential_model([layers.dense(2)], SPEC, "binary_cross_entropy")
    assert f"{__file__}:" in str(caught.value)
    with pytest.raises(ValueError, match="huber_delta is for the loss 'huber'"):
        models.sequential_model([layers.dense(1)], SPEC, "mean_squared_error", huber_delta=2)
