"""`hansa evaluate` and `hansa predict` on runs whose examples came from Python."""

import csv
import json
import pathlib

import numpy as np
import pytest

import hansa
from hansa.learning import layers, models
from tests.python.run.commands import command, model_bytes

X = np.random.default_rng(0).normal(size=(16, 2)).astype(np.float32)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def experiment(loss, units):
    return {"rounds": 2, "model": {"loss": loss, "layers": [{"kind": "dense", "units": units}]}}


def train(loss, units, *labels):
    """The outputs of the trained model."""
    data = {"a": (X, *labels)}
    result = hansa.train(experiment(loss, units), data=data, out="out", verbose=False)
    kernel, bias = sorted(result.weights.values(), key=np.ndim, reverse=True)
    return X @ kernel + bias


def write_csv(**columns):
    with pathlib.Path("new.csv").open("w", newline="", encoding="utf-8") as file:
        rows = zip(X[:, 0], X[:, 1], *columns.values(), strict=True)
        csv.writer(file).writerows([["x_0", "x_1", *columns], *rows])


def predict(*options):
    rows = csv.reader(command("predict", "out", "--data", "new.csv", *options).splitlines())
    return {name: cells for name, *cells in zip(*rows, strict=True) if name != "example"}


def loss_on(file):
    return json.loads(command("evaluate", "out", "--data", file, "--json"))["test_loss"]


def test_several_labels_get_a_probability_each():
    y = np.greater(X, 0)
    logits = train("binary_cross_entropy", 2, y)
    write_csv(y_0=y[:, 0], y_1=y[:, 1])
    columns = predict()
    assert list(columns) == ["prediction_0", "probability_0", "prediction_1", "probability_1"]
    chances = 1 / (1 + np.exp(-logits))
    np.testing.assert_allclose(np.array(columns["probability_1"], float), chances[:, 1], atol=1e-5)
    np.testing.assert_array_equal(np.array(columns["prediction_0"], int), logits[:, 0] > 0)
    expected = -np.log(np.where(y, chances, 1 - chances)).mean()
    assert loss_on("new.csv") == pytest.approx(expected, 1e-4)


def test_one_binary_label_is_predicted_by_name():
    logits = train("binary_cross_entropy", 1, np.where(X[:, 0] > 0, "yes", "no"))[:, 0]
    write_csv()
    columns = predict("--probabilities")
    np.testing.assert_array_equal(columns["prediction"], np.where(logits > 0, "yes", "no"))
    chances = np.array(columns["probability_yes"], float)
    np.testing.assert_allclose(chances, 1 / (1 + np.exp(-logits)), atol=1e-5)


def test_weighted_targets_are_as_those_of_a_file():
    y, w = X[:, ::-1] * 2, np.arange(16) % 3
    outputs = train("mean_absolute_error", 2, y, w)
    write_csv(y_0=y[:, 0], y_1=y[:, 1])
    np.testing.assert_allclose(np.array(list(predict().values()), float).T, outputs, atol=1e-5)
    errors = np.abs(outputs - y).mean(1)
    assert loss_on("new.csv") == pytest.approx(errors.mean(), 1e-4)
    np.savez("new.npz", x=X, y=y, w=w, client=["a"] * 16)
    assert loss_on("new.npz") == pytest.approx((errors * w).mean(), 1e-4)

    data = {"format": "npz", "path": "new.npz", "weight_column": "w"}
    hansa.train({**experiment("mean_absolute_error", 2), "data": data}, out="file", verbose=False)
    assert model_bytes("file") == model_bytes("out")
    ours, theirs = (
        json.loads(pathlib.Path(run, "run.json").read_text()) for run in ("out", "file")
    )
    for digest in ("the training data", "the test data"):
        assert ours["run"]["identity"][digest] == theirs["run"]["identity"][digest]


def test_a_csv_file_holds_a_models_arrays_in_a_row():
    batch = {"x": (np.float32, [None, 2, 1]), "y": (np.int64, [None, 2])}
    model = models.sequential_model([layers.dense(3)], batch)
    y = np.arange(32).reshape(16, 2) % 3
    data = {"a": (X[:, :, None], y)}
    result = hansa.train(
        {"rounds": 2}, model=model, data=data, test=data["a"], out="out", verbose=False
    )
    write_csv(y_0=y[:, 0], y_1=y[:, 1], client=["p", "q"] * 8)
    assert loss_on("new.csv") == pytest.approx(result.metrics["test_loss"][-1], 1e-5)
    kernel, bias = sorted(result.weights.values(), key=np.ndim, reverse=True)
    columns = predict()
    assert columns["client"] == ["p", "q"] * 8
    best = (X[:, :, None] @ kernel + bias).argmax(2)
    np.testing.assert_array_equal(np.array(columns["prediction_1"], int), best[:, 1])


def test_the_command_line_says_what_to_give_for_the_data():
    train("huber", 1, X[:, 0])
    assert "--data FILE" in command("evaluate", "out", fails=True)
    assert "--set 'data=" in command("train", "out/resolved.toml", "--out", "again", fails=True)
    assert not pathlib.Path("again").exists()
    assert ".npz or .csv" in command("predict", "out", "--data", "new.json", fails=True)
