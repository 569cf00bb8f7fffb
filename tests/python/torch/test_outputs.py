"""What a converted module gives an algorithm that has a loss of its own."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from hansa.learning import models
from tests.python.steps import Step


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.ReLU(inplace=True))
        self.memory, self.twice = nn.GRU(4, 4, batch_first=True), nn.Linear(12, 12)
        self.head, self.side, self.idle = nn.Linear(12, 2), nn.Linear(12, 5), nn.Linear(1, 1)

    def forward(self, x):
        steps, _ = self.memory(self.features(x).flatten(2))
        hidden = self.twice(self.twice(steps.flatten(1)).tanh())
        side = self.side(hidden)
        return {"logits": self.head(hidden), "more": (side, None, side.cummax(1).values)}


@pytest.fixture(scope="module")
def case():
    torch.manual_seed(0)
    module, batch = Net(), (torch.randn(5, 2, 3, 3), torch.arange(5) % 2)

    def loss(output, y):
        output["logits"].mul_(2)
        return nn.functional.cross_entropy(output["logits"], y)

    return module, models.from_torch_module(module, batch, loss), batch


def run(module, x, training):
    module, taps = copy.deepcopy(module).train(training), {}
    for name, inner in list(module.named_modules())[1:]:

        def keep(_module, _arguments, output, name=name):
            taps[name] = (output[0] if isinstance(output, tuple) else output).clone()

        inner.register_forward_hook(keep)
    return module, module(x), taps


@pytest.mark.parametrize("training", [True, False])
def test_outputs_and_taps_are_pytorchs(case, training):
    module, model, (x, y) = case
    result = Step(model, (x.numpy(), y.numpy()), training).result()
    _, output, taps = run(module, x, training)
    assert list(result["taps"]) == [
        *("features.0", "features.1", "features.2", "features"),
        *("memory", "twice", "side", "head"),
    ]
    for name, tap in taps.items():
        np.testing.assert_allclose(result["taps"][name], tap.detach(), atol=1e-5, err_msg=name)
    np.testing.assert_allclose(result["outputs"]["logits"], output["logits"].detach(), atol=1e-5)
    side, *untranslated = result["outputs"]["more"]
    np.testing.assert_allclose(side, output["more"][0].detach(), atol=1e-5)
    assert untranslated == [(), ()]


def test_they_have_pytorchs_gradients_in_pytorchs_layouts(case):
    module, model, (x, y) = case
    step = Step(model, (x.numpy(), y.numpy()))
    assert list(step.weights.trainable) == [name for name, _ in module.named_parameters()]

    def loss(outputs, taps):
        return (outputs["more"][0] ** 2).sum() + (taps["features.1"] ** 3).sum() / 10

    ours = step.gradients(lambda result: loss(result["outputs"], result["taps"]))
    module, output, taps = run(module, x, True)
    theirs = torch.autograd.grad(
        loss(output, taps), list(module.parameters()), materialize_grads=True
    )
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4)
