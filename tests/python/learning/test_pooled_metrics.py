"""Pooled metrics on a model of Hansa's own layers."""

import collections

import numpy as np
import pytest

import hansa
from hansa.learning import algorithms, layers, metrics, models, optimizers

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(50, 3)).astype(np.float32)


def build(y, measures, loss="softmax_cross_entropy", units=2):
    batch = collections.OrderedDict(
        x=hansa.TensorType(np.float32, [None, 3]), y=hansa.TensorType(y.dtype, [None])
    )
    return models.sequential_model([layers.dense(units)], batch, loss, measures)


def measure(model, y):
    """The metrics of an evaluation, which a round that changes nothing must give too."""
    clients = [
        [{"x": X[a:b], "y": y[a:b]} for a, b in own] for own in ([(0, 1), (1, 9)], [(9, 50)])
    ]
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.0))
    state, report = process.next(process.initialize(), clients)
    weights = process.get_model_weights(state)
    found = dict(algorithms.build_evaluation(model)(weights, clients))
    assert dict(report["client_work"]["train"]) == pytest.approx(found)
    return found, model.predict(weights, X)


def test_built_in_metrics():
    y = (X[:, 0] > 0.5).astype(np.int32)
    found, logits = measure(build(y, {"area": "auroc", "sure": metrics.recall(threshold=0.7)}), y)
    assert list(found) == ["loss", "accuracy", "area", "sure", "examples"]
    margins = logits[:, 1] - logits[:, 0]
    assert found["area"] == pytest.approx(np.mean(margins[y == 1][:, None] > margins[y == 0]))
    assert found["sure"] == pytest.approx(np.mean(margins[y == 1] > np.log(0.7 / 0.3)))


def test_secure_sums_give_the_same_or_fail():
    y = (X[:, 0] > 0.5).astype(np.int32)
    model = build(y, ["auroc", "f1"])
    weights, clients = model.initial_weights(), [[{"x": X[at::2], "y": y[at::2]}] for at in (0, 1)]
    plain = algorithms.build_evaluation(model)(weights, clients)
    secure = algorithms.build_evaluation(model, metrics_aggregator=metrics.secure_sum_then_finalize)
    found = secure(weights, clients)
    assert (found["auroc"], found["f1"]) == (plain["auroc"], plain["f1"])
    with pytest.raises(Exception, match="give a range in metric_value_ranges"):
        secure(weights, [[{"x": X * 1e7, "y": y}]])

    process = metrics.SecureSumFactory().create(collections.OrderedDict(loss=np.float32))
    total = process.next(process.initialize(), [{"loss": 3000.0}, {"loss": 1.0}]).result
    assert total["loss"] == pytest.approx(3001, abs=1e-3)


def test_totals_and_a_final_step():
    rmse = metrics.Pooled(
        lambda output, y: {"squares": np.sum((output[:, 0] - y) ** 2), "count": y.shape[0]},
        lambda totals: np.sqrt(totals["squares"] / totals["count"]),
    )
    found, outputs = measure(build(X[:, 0], {"rmse": rmse}, "mean_squared_error", 1), X[:, 0])
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean((outputs[:, 0] - X[:, 0]) ** 2)))


@pytest.mark.parametrize(
    ("measures", "error", "message"),
    [
        (["f1"], ValueError, "makes this a regression"),
        (["recal"], ValueError, "did you mean 'recall'"),
        ({"m": lambda output, y: output}, TypeError, r"Pooled\(totals, final\)"),
        ({"m": metrics.Pooled(lambda output, y: output.max(), abs)}, ValueError, "not a sum"),
        ({"loss": "f1"}, ValueError, "different names"),
    ],
)
def test_refusals(measures, error, message):
    with pytest.raises(error, match=message):
        build(X[:, 0], measures, "mean_squared_error", 1)
