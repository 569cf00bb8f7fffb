"""Modules in bfloat16 are as close to float32 as PyTorch's own are."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as fn

from hansa.learning import models
from tests.python.torch.beside_torch import train
from tests.python.torch.test_operators import Then
from tests.python.torch.test_volumes import UNet, scans
from tests.python.torch.torch_models import group_norm, resnet18

RATE = 1024


def errors(model, module, given, batch, loss_of):
    """Hansa's and PyTorch's, each of the loss and of the gradients, against float32.

    Hansa is `given` the batch, perhaps in another dtype.
    """

    def by_torch(module, batch):
        loss = loss_of(module, batch)
        trained = [p for p in module.parameters() if p.requires_grad]
        gradients = torch.autograd.grad(loss, trained, materialize_grads=True)
        return loss.item(), torch.cat([x.float().flatten() for x in gradients])

    exact = copy.deepcopy(module).float()
    wide = torch.utils._pytree.tree_map(lambda x: x.float() if x.is_floating_point() else x, batch)
    loss, gradients = by_torch(exact, wide)
    weights, metrics = train(model, [given], RATE)
    start = dict(exact.named_parameters())
    steps = [(start[n].detach() - torch.tensor(x)).flatten() for n, x in weights.trainable.items()]
    found = (metrics["loss"], torch.cat(steps) / RATE), by_torch(copy.deepcopy(module), batch)
    return [np.array([abs(x - loss), (slopes - gradients).norm()]) for x, slopes in found]


def assert_as_close(module, batches, loss_of, loss=None):
    """Over several batches, since one loss may be right by chance."""
    model = models.from_torch_module(module.bfloat16(), batches[0], loss)
    each = np.array([errors(model, module, batch, batch, loss_of) for batch in batches])
    ours, theirs = np.sqrt((each**2).mean(0))
    assert (ours <= 1.5 * theirs).all(), (ours, theirs)
    return model


def test_a_u_net():
    batches = [(x.bfloat16(), y) for x, y in scans(*[(3, 4, 6, 8)] * 4)]
    assert_as_close(UNet(), batches, lambda m, b: fn.cross_entropy(m(b[0]), b[1]), fn.cross_entropy)


@pytest.mark.parametrize("norm", [nn.BatchNorm2d, group_norm])
def test_a_resnet_is_as_close_as_under_autocast(norm):
    def autocast(module, batch):
        with torch.autocast("cpu", enabled=batch[0].dtype == torch.bfloat16):
            return fn.cross_entropy(module(batch[0]).float(), batch[1])

    torch.manual_seed(1)
    module = resnet18(norm, width=16, small_stem=True)
    batches = [(torch.randn(8, 3, 16, 16).bfloat16(), torch.randint(10, (8,))) for _ in range(4)]
    wide = [(x.float(), y) for x, y in batches]
    model = models.from_torch_module(module, wide[0], fn.cross_entropy, precision="bfloat16")
    each = np.array(
        [errors(model, module, *pair, autocast) for pair in zip(wide, batches, strict=True)]
    )
    ours, theirs = np.sqrt((each**2).mean(0))
    assert (ours <= 1.5 * theirs).all(), (ours, theirs)
    # In float32 it would be far closer.
    assert ours[1] > 0.1 * theirs[1]


def product(module, x, convert=models.from_torch_module):
    """The sum of the outputs of a module with the weight 1 + 2 ** -10, which bfloat16 lacks."""
    batch = x, torch.zeros(len(x))
    return train(convert(module, batch, lambda o, y: o.float().mean()), [batch], 0)[1]["loss"]


def layer(weight):
    made = nn.Linear(1, 1, bias=False)
    nn.init.constant_(made.weight, weight)
    return made


def test_only_products_in_bfloat16_round():
    fine = 1 + 2**-10

    def automatic(x, layer):
        with torch.autocast("cpu"):
            return layer(x)

    def narrow(x, layer):
        return (x.bfloat16() @ layer.weight.bfloat16()).float() * fine

    def ambient(*arguments):
        with torch.autocast("cpu"):
            return models.from_torch_module(*arguments)

    x = torch.full((2, 1), fine)
    assert product(layer(fine), x) == pytest.approx(fine**2, 1e-6)
    assert product(Then(automatic, layer(fine)), x) == 1
    assert product(layer(fine), x, ambient) == 1
    assert product(Then(narrow, layer(fine)), x) == fine


@pytest.mark.parametrize(
    ("make", "shape", "rounds"),
    [
        (lambda: nn.Conv1d(1, 1, 1, bias=False), (1, 3), True),
        (lambda: nn.Conv2d(1, 1, 1, bias=False), (1, 3, 3), True),
        (lambda: nn.Conv3d(1, 1, 1, bias=False), (1, 2, 3, 3), True),
        (lambda: nn.ConvTranspose2d(1, 1, 2, 2, bias=False), (1, 3, 3), True),
        (lambda: nn.ConvTranspose2d(1, 1, 1, 1, 1, bias=False), (1, 3, 3), True),
        (lambda: nn.Conv2d(4, 2, 1, groups=2, bias=False), (4, 3, 3), True),
        (lambda: nn.Conv2d(2, 2, 1, groups=2, bias=False), (2, 3, 3), False),
    ],
)
def test_convolutions_round_unless_they_are_depthwise(make, shape, rounds):
    def automatic(x, layer):
        with torch.autocast("cpu"):
            return layer(x)

    fine, conv = 1 + 2**-10, make()
    nn.init.constant_(conv.weight, fine / conv.weight.shape[1])
    x = torch.full((2, *shape), fine)
    assert product(conv, x) == pytest.approx(fine**2, 1e-6)
    assert product(Then(automatic, conv), x) == pytest.approx(1 if rounds else fine**2, 1e-6)


def test_weights_train_in_float32_and_are_rounded_into_the_module():
    module = nn.Sequential(layer(2).requires_grad_(False), layer(1)).bfloat16()
    batch = torch.ones(2, 1).bfloat16(), torch.zeros(2, 1).bfloat16()
    model = models.from_torch_module(
        module, batch, lambda o, y: (o - y).mean(), {"error": lambda o, y: (o - y).abs().sum(1)}
    )
    weights, metrics = train(model, torch.utils.data.TensorDataset(*batch), 2**-13)
    assert metrics["error"] == 2
    assert weights.trainable["1.weight"] == np.float32(1 - 2**-12)
    nn.init.zeros_(module[1].weight)
    weights.assign_weights_to(module)
    assert (module[1].weight.dtype, module[1].weight.item()) == (torch.bfloat16, 1)


def test_float16_is_refused_with_a_remedy():
    batch = torch.ones(2, 1), torch.ones(2, 1)
    with pytest.raises(ValueError, match=r"float16 is not supported.*module\.bfloat16\(\)"):
        models.from_torch_module(Then(lambda x, f: f(x.half()), layer(1).half()), batch, fn.l1_loss)
