"""Whole networks have PyTorch's losses, gradients and weights."""

import pytest
import torch
from torch import nn

import hansa
from hansa import _computation
from hansa.learning import algorithms, optimizers
from tests.python.torch import torch_models
from tests.python.torch.beside_torch import check
from tests.python.torch.torch_models import cross_entropy


def images(shape, sizes):
    return [(torch.randn(size, *shape), torch.randint(10, (size,))) for size in sizes]


def texts(tokens, steps, sizes):
    return [tuple(torch.randint(tokens, (2, size, steps))) for size in sizes]


def accuracy(logits, labels):
    return (logits.argmax(-1) == labels).float().mean()


def transposes(model):
    """Those that a step's gradients need, but for the two of each kernel, which a loop drops."""
    step = _computation.wrap(model._native.step(True))
    gradients = hansa.arrays.local_computation(
        lambda argument: step(argument)["gradients"], step.type_signature.parameter
    )
    needed = hansa.framework.prune_tensorflow_proto(
        hansa.framework.serialize_computation(gradients)
    )
    kernels = sum(len(weight.shape) > 1 for weight in model.weights_type["trainable"])
    # A graph spells each node's op.
    return needed.SerializeToString().count(b"\x12\x09Transpose") - 2 * kernels


def test_mlp_from_an_example_of_one():
    batches = images((1, 28, 28), [1, 10, 200, 28, 1])
    check(torch_models.mlp(), batches, nn.CrossEntropyLoss(), {"accuracy": accuracy})


def test_cnn():
    model = check(torch_models.cnn(), images((1, 28, 28), [5, 7, 1]), cross_entropy, rate=0.01)
    assert transposes(model) == 0


@pytest.mark.parametrize("norm", [nn.BatchNorm2d, torch_models.group_norm], ids=["batch", "group"])
def test_resnet18(norm):
    module = torch_models.resnet18(norm)
    model = check(module, images((3, 64, 64), [4, 3, 2]), cross_entropy, rate=0.001)
    assert transposes(model) == 1


def test_lstm():
    module = torch_models.CharacterLstm(20, 16)
    check(module, texts(20, 8, [8, 3, 16, 1]), cross_entropy, {"accuracy": accuracy}, rate=0.5)


def test_transformer_of_which_only_the_adapters_travel():
    module = torch_models.LoraTransformer(tokens=50, steps=6, width=32, layers=2)
    batches = texts(50, 6, [4, 6, 2, 1])
    model = check(module, batches, cross_entropy, rate=0.5)
    adapters = sum(p.numel() for name, p in module.named_parameters() if "lora" in name)
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.1))
    state = process.next(process.initialize(), [batches]).state
    weights = process.get_model_weights(state)
    assert sum(x.size for x in weights.trainable.values()) == adapters
    assert sum(x.size for x in hansa.structure.flatten(state)) < adapters + 10
