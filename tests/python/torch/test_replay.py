"""One export serves both modes and a length of 1, but only where they surely compute the same."""

import pytest
import torch
from torch import nn
from torch.nn import functional as fn

import hansa
from hansa.learning import algorithms, models
from tests.python.torch.beside_torch import check, train
from tests.python.torch.test_lengths import ids


class Net(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.table = function, nn.Embedding(9, 4)
        self.register_buffer("last", torch.ones(4))
        self.calls = 0

    def forward(self, tokens):
        return self.function(self, self.table(tokens)).mean(1)


def texts(*lengths):
    return [(ids(3, length), ids(3, below=4)) for length in lengths]


@pytest.fixture
def exports(monkeypatch):
    made, export = [], torch.export.export
    monkeypatch.setattr(torch.export, "export", lambda *x, **k: made.append(1) or export(*x, **k))
    return made


def test_modes_that_differ_only_in_dropout_are_exported_once(exports):
    module, batches = Net(lambda m, x: fn.dropout(x, 0.5, m.training)), texts(5)
    model = models.from_torch_module(module, batches[0], fn.cross_entropy)
    assert len(exports) == 1
    (weights, first), (_, second) = (train(model, batches, 0) for _ in range(2))
    assert first["loss"] != second["loss"]
    expected = fn.cross_entropy(module.eval()(batches[0][0]), batches[0][1]).item()
    assert algorithms.build_evaluation(model)(weights, [batches])["loss"] == pytest.approx(expected)


def test_a_dropout_that_stays_on_in_evaluation():
    module, batches = Net(lambda m, x: fn.dropout(fn.dropout(x, 0.5, m.training))), texts(5)
    model = models.from_torch_module(module, batches[0], fn.cross_entropy)
    weights, evaluate = train(model, batches, 0)[0], algorithms.build_evaluation(model)
    assert evaluate(weights, [batches])["loss"] != evaluate(weights, [batches])["loss"]


def in_a_region(module, x):
    with torch.autocast("cpu", enabled=False) if not module.training else torch.enable_grad():
        return x * (1 + module.training)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x * (2 if m.training else 3),
        lambda m, x: x * torch.tensor([1.0, 2, 3, m.training]),
        lambda m, x: (x.sin(), x.cos())[m.training],
        lambda m, x: x if m.training else x.tanh(),
        lambda m, x: x.tanh() if m.training else x,
        lambda m, x: x[:, int(m.training) :],
        in_a_region,
    ],
)
def test_modes_that_differ(function):
    check(Net(function), texts(5, 3), fn.cross_entropy)


def test_a_branch_of_evaluations_does_not_bind_training():
    module = Net(lambda m, x: x * (2 if not m.training and x.size(1) > 6 else 1))
    model, long = models.from_torch_module(module, texts(5)[0], fn.cross_entropy), texts(8)
    weights = train(model, long, 0.1)[0]
    with pytest.raises(hansa.ExecutionError, match=r"n <= 6.*pad or cut"):
        algorithms.build_evaluation(model)(weights, [long])


def test_what_only_evaluation_does_is_refused_too():
    def count(module, x):
        module.calls = 0 if module.training else 1
        return x

    with pytest.raises(ValueError, match="'calls' changes in a call"):
        models.from_torch_module(Net(count), texts(5)[0], fn.cross_entropy)


def attend(module, x):
    heads = x.unflatten(2, (2, 2)).transpose(1, 2)
    mixed = fn.scaled_dot_product_attention(heads, heads, heads, is_causal=bool(x.size(1) > 1))
    return mixed.transpose(1, 2).reshape(x.shape)


def test_a_length_of_one_whose_branch_changes_nothing():
    check(Net(attend), texts(5, 1, 2), fn.cross_entropy)


def change_a_view(module, x):
    """It is a copy, but for one token."""
    x = x.clone()
    x.mT.reshape(x.size(0), -1).mul_(2)
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x * (2 if x.size(1) > 1 else 1),
        lambda m, x: x * [1, 2][bool(2 * x.size(1) >= 3)],
        lambda m, x: x.sin() if x.size(1) - 1 else x,
        change_a_view,
    ],
)
def test_a_length_of_one_whose_branch_matters(function):
    model = models.from_torch_module(Net(function), texts(5)[0], fn.cross_entropy)
    with pytest.raises(hansa.ExecutionError, match="is 1 - pad or cut each batch"):
        train(model, texts(1), 0.1)
