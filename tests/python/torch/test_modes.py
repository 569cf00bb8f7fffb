"""Which parts of a module train, whatever modes they come in."""

import pytest
import torch
from torch import nn

from hansa._torch.modes import in_mode
from hansa.learning import algorithms, models
from tests.python.torch.beside_torch import train


def pretrained():
    return nn.Sequential(
        nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 2)
    ).eval()


def resting(module):
    """The names of the layers that a step of training finds in evaluation mode."""
    before = [part.training for part in module.modules()]
    with in_mode(nn.ModuleList([module]), True):
        layers = [(name, x) for name, x in module.named_modules() if not list(x.children())]
        names = [name for name, layer in layers if not layer.training]
    assert [part.training for part in module.modules()] == before
    return names


def test_a_loaded_network_in_a_wrapper_has_dropout_and_keeps_its_statistics():
    module, batch = nn.Sequential(pretrained()), (torch.randn(8, 4), torch.zeros(8).long())
    loss = nn.CrossEntropyLoss()
    model = models.from_torch_module(module, batch, loss)
    rounds = [train(model, [batch], 0) for _ in range(3)]
    assert len({float(metrics["loss"]) for _, metrics in rounds}) == 3
    weights = rounds[0][0]
    assert not weights.non_trainable
    evaluated = algorithms.build_evaluation(model)(weights, [[batch]])["loss"]
    assert evaluated == pytest.approx(loss(module(batch[0]), batch[1]).item())


def test_a_module_in_evaluation_mode_trains_whole():
    assert resting(pretrained()) == []


def test_wrappers_of_any_depth_and_of_single_layers():
    assert resting(nn.Sequential(nn.Sequential(pretrained().requires_grad_(False)))) == ["0.0.1"]
    assert resting(nn.Sequential(*pretrained(), nn.Linear(2, 2))) == ["1"]


def test_layers_that_were_singled_out_stay_so():
    module = pretrained().train()
    module[1].eval()
    module[2].eval()
    assert resting(module) == ["1", "2"]
    assert resting(nn.Sequential(module)) == ["0.1", "0.2"]


def test_a_modules_own_train_method_decides():
    class Taught(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[0].eval()
            return self

    assert resting(Taught(pretrained(), nn.Dropout())) == ["0.0", "0.1", "0.2", "0.3"]
