"""Several inputs and structured labels, from files to predictions, against PyTorch's own steps."""

import copy
import csv
import json
import pathlib
import subprocess

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils import data as torch_data

import hansa
from hansa.data._given import data_settings
from hansa.learning import models
from tests.python.torch.beside_torch import differences
from tests.python.torch.test_deployment import HANSA

COUNT = 12


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class TwoInputs(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.words = nn.Embedding(9, 4)
        self.head = nn.Linear(6, outputs)

    def forward(self, ids, vitals):
        return self.head(torch.cat([self.words(ids).mean(1), vitals], 1))


def two_inputs():
    return {"ids": torch.randint(9, (COUNT, 3)), "vitals": torch.rand(COUNT, 2)}


def call(module, x):
    if isinstance(x, dict):
        return module(**x)
    return module(*x) if isinstance(x, tuple) else module(x)


def train_beside_torch(module, x, y, loss, **keys):
    """Trains `module` by PyTorch, and expects the same of a run on one client's data.npz."""
    models.save_model_file(models.from_torch_module(module, (x, y), loss), "net.hansa")
    experiment = {
        "rounds": 3,
        "data": {"format": "npz", "path": "data.npz", **keys},
        "model": {"path": "net.hansa"},
        "train": {"batch_size": "full", "client_optimizer": {"kind": "sgd", "learning_rate": 0.1}},
    }
    ours = copy.deepcopy(module)
    weights = hansa.train(experiment, out="out", verbose=False).weights
    models.ModelWeights(weights, {}).assign_weights_to(ours)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        loss(call(module, x), y).backward()
        optimizer.step()
    assert differences(ours.state_dict(), module.state_dict(), 1e-4) == {}
    text = subprocess.check_output(
        [HANSA, "evaluate", "out", "--data", keys.get("path", "data.npz"), "--json"]
    )
    assert json.loads(text)["test_loss"] == pytest.approx(loss(call(module, x), y).item(), 1e-4)
    return call(module, x).detach()


def save(**arrays):
    np.savez("data.npz", client=np.zeros(COUNT, int), **arrays)


def predict(path="data.npz", *options):
    text = subprocess.check_output([HANSA, "predict", "out", "--data", path, *options], text=True)
    return {name: cells for name, *cells in zip(*csv.reader(text.splitlines()), strict=True)}


def numbers(columns, *names):
    return np.array([columns[name] for name in names], float).T


def test_arrays_with_the_models_names_train_a_survival_model():
    def loss(risk, y):
        return (risk[:, 0].exp() * y["time"] - risk[:, 0] * y["event"]).mean()

    x, y = two_inputs(), {"time": torch.rand(COUNT), "event": torch.rand(COUNT) < 0.5}
    save(**x, **y)
    risk = train_beside_torch(TwoInputs(1), x, y, loss)
    np.savez("new.npz", **x)
    np.testing.assert_allclose(numbers(predict("new.npz"), "prediction"), risk, atol=1e-5)


def test_groups_of_a_csv_files_columns_train_a_multi_label_model():
    x, y = tuple(two_inputs().values()), (torch.rand(COUNT, 2) < 0.5).float()
    with pathlib.Path("data.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [["a", *row] for row in torch.cat([*x, y], 1).tolist()]
        header = ["who", "word_0", "word_1", "word_2", "pulse", "fever", "flu", "cold"]
        csv.writer(file).writerows([header, *rows])
    keys = {"format": "csv", "path": "data.csv", "client_column": "who", "test_fraction": 0}
    keys |= {"inputs": ["word", ["pulse", "fever"]], "label_column": ["flu", "cold"]}
    logits = train_beside_torch(TwoInputs(2), x, y, nn.BCEWithLogitsLoss(), **keys)
    columns = predict("data.csv", "--probabilities")
    np.testing.assert_array_equal(numbers(columns, "prediction_flu", "prediction_cold"), logits > 0)
    chances = numbers(columns, "probability_flu", "probability_cold")
    np.testing.assert_allclose(chances, logits.sigmoid(), atol=1e-5)


@pytest.mark.parametrize(
    ("last", "loss", "y", "chances"),
    [
        (nn.Identity(), nn.BCEWithLogitsLoss(), torch.eye(3), torch.sigmoid),
        (
            nn.Identity(),
            nn.BCEWithLogitsLoss(pos_weight=torch.ones(3) * 2),
            torch.eye(3),
            torch.sigmoid,
        ),
        (nn.Sigmoid(), nn.BCELoss(), torch.eye(3), nn.Identity()),
        (nn.Identity(), nn.CrossEntropyLoss(), torch.eye(3), nn.Softmax(1)),
        (nn.LogSoftmax(1), nn.NLLLoss(), torch.arange(3), torch.exp),
        (
            nn.Softmax(1),
            lambda p, y: functional.nll_loss(p.log(), y),
            torch.arange(3),
            nn.Identity(),
        ),
        (nn.Identity(), nn.MSELoss(), torch.eye(3), None),
    ],
)
def test_probabilities_are_those_that_the_loss_takes(last, loss, y, chances):
    x, y = torch.randn(COUNT, 2) * 3, torch.cat([y] * 4)
    save(x=x, y=y)
    outputs = train_beside_torch(nn.Sequential(nn.Linear(2, 3), last), x, y, loss)
    columns = predict("data.npz", "--probabilities")
    if chances is None:
        assert list(columns)[2:] == ["prediction_0", "prediction_1", "prediction_2"]
    else:
        found = numbers(columns, "probability_0", "probability_1", "probability_2")
        np.testing.assert_allclose(found, chances(outputs), atol=1e-5)


@pytest.mark.parametrize("has_logit", [True, False])
def test_one_binary_output_has_probabilities(has_logit):
    x, y = torch.randn(COUNT, 2) * 3, (torch.rand(COUNT, 1) < 0.5).float()
    save(x=x, y=y)
    module = nn.Sequential(nn.Linear(2, 1), nn.Identity() if has_logit else nn.Sigmoid())
    outputs = train_beside_torch(
        module, x, y, nn.BCEWithLogitsLoss() if has_logit else nn.BCELoss()
    )
    chances = outputs.sigmoid() if has_logit else outputs
    columns = predict("data.npz", "--probabilities")
    np.testing.assert_allclose(numbers(columns, "probability_1"), chances, atol=1e-5)
    np.testing.assert_array_equal(numbers(columns, "prediction"), chances > 0.5)


@pytest.mark.parametrize("outputs", ["logits", "probabilities"])
def test_the_experiment_says_what_a_formula_takes(outputs):
    x, y = torch.randn(COUNT, 2) * 3, torch.cat([torch.eye(3)] * 4)
    save(x=x, y=y)
    module = nn.Sequential(nn.Linear(2, 3), nn.Identity() if outputs == "logits" else nn.Sigmoid())
    experiment = {
        "rounds": 1,
        "data": {"format": "npz", "path": "data.npz", "test_path": "data.npz"},
        "evaluate": {"metrics": ["f1"], "outputs": outputs},
    }
    model = models.from_torch_module(module, (x, y), nn.MSELoss())
    hansa.train(experiment, model=model, out="out", verbose=False).assign_weights_to(module)
    chances = module(x).detach().sigmoid() if outputs == "logits" else module(x).detach()
    found = numbers(predict("data.npz"), "probability_0", "probability_1", "probability_2")
    np.testing.assert_allclose(found, chances, atol=1e-5)


def test_the_loss_gets_the_examples_weights():
    def loss(output, y, w):
        return (functional.cross_entropy(output, y, reduction="none") * w).sum() / w.sum()

    module = nn.Linear(2, 3)
    x, y, w = batch = torch.randn(COUNT, 2), torch.arange(COUNT) % 3, torch.rand(COUNT) * 2
    model = models.from_torch_module(module, batch, loss, ["f1"])
    tests = {"b": (x[:5], y[:5], w[:5]), "c": (x[5:], y[5:], w[5:])}
    train = {"batch_size": "full", "client_optimizer": {"learning_rate": 0.5}}
    result = hansa.train(
        {"rounds": 1, "train": train}, model=model, data={"a": batch}, test=tests, verbose=False
    )
    ours = copy.deepcopy(module)
    result.assign_weights_to(ours)
    loss(module(x), y, w).backward()
    torch.optim.SGD(module.parameters(), 0.5).step()
    assert differences(ours.state_dict(), module.state_dict(), 1e-5) == {}
    assert result.metrics["test_loss"][-1] == pytest.approx(loss(module(x), y, w).item(), 1e-5)

    for blind in (nn.CrossEntropyLoss(reduction="none"), functional.cross_entropy):
        with pytest.raises(TypeError, match=r"must take \(output, y, w\)"):
            models.from_torch_module(module, batch, blind)
    with pytest.raises(ValueError, match="leaves out the weights"):
        models.from_torch_module(module, batch, lambda out, y, _: functional.cross_entropy(out, y))


def test_ids_that_float32_would_round_are_exact_or_refused():
    class LargeIds(nn.Embedding):
        def forward(self, ids):
            return super().forward(ids - 2**24)

    x, y = torch.arange(COUNT) % 4 + 2**24, torch.arange(COUNT) % 3
    save(x=x, y=y)
    with pytest.raises(hansa.ExecutionError, match=r"rounds from 16777216 on.*data\.inputs"):
        train_beside_torch(LargeIds(5, 3), x, y, nn.CrossEntropyLoss())
    train_beside_torch(LargeIds(5, 3), x, y, nn.CrossEntropyLoss(), inputs="x")


def test_token_labels_are_predicted_by_name():
    module = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 3))
    x, y = torch.randint(9, (COUNT, 5)), torch.randint(3, (COUNT, 5))
    y[:, -1] = -100
    save(x=x, y=y.to(torch.int16))
    names = np.array(["noun", "verb", "other"])
    logits = train_beside_torch(
        module, x, y, lambda out, y: functional.cross_entropy(out.transpose(1, 2), y), classes=names
    )
    columns = predict()
    predicted = np.array([columns[f"prediction_{step}"] for step in range(5)]).T
    np.testing.assert_array_equal(predicted, names[logits.argmax(2)])


def test_a_mask_is_predicted_from_classes_that_come_first():
    x, y = torch.rand(COUNT, 1, 2, 4), torch.randint(3, (COUNT, 2, 4))
    save(x=x, y=y.to(torch.uint8))
    logits = train_beside_torch(nn.Conv2d(1, 3, 1), x, y, nn.CrossEntropyLoss())
    predicted = numbers(predict(), *(f"prediction_{pixel}" for pixel in range(8)))
    np.testing.assert_array_equal(predicted, logits.argmax(1).flatten(1))


def test_data_that_does_not_fit_is_refused_before_any_file(tmp_path):
    x, y = two_inputs(), torch.randint(2, (COUNT,))
    save(ids=x["ids"], vitals=torch.rand(COUNT, 5), y=y)
    with pytest.raises(ValueError, match=r"x.vitals of shape \[2\] .* the data's have \[5\]"):
        train_beside_torch(TwoInputs(2), x, y, nn.CrossEntropyLoss())
    assert not (tmp_path / "out").exists()


def test_datasets_give_their_examples():
    (ids, vitals), y = two_inputs().values(), torch.randint(2, (COUNT,))
    model = models.from_torch_module(TwoInputs(2), ((ids, vitals), y), nn.CrossEntropyLoss())

    class Items(torch_data.Dataset):
        def __len__(self):
            return COUNT

        def __getitem__(self, index):
            return (ids[index], vitals[index]), int(y[index])

    flat = torch_data.TensorDataset(ids, vitals, y)
    clients = {"flat": flat, "items": Items(), "part": torch_data.Subset(flat, range(COUNT))}
    batch = hansa.to_type(model.input_spec)
    data = hansa.data.Federation(data_settings(clients, None, batch).read())
    for own in data.train.values():
        np.testing.assert_equal(dict(own), {"x": (ids.numpy(), vitals.numpy()), "y": y.numpy()})
    with pytest.raises(TypeError, match=r'client "a": .* `dataset`'):
        data_settings({"a": torch_data.DataLoader(flat)}, None, batch)
