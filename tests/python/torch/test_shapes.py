"""A batch that does not fit a module, its loss or its metrics is refused at conversion."""

import pytest
import torch
from torch import nn

from hansa.learning import models

X, CLASSES, NUMBERS = torch.ones(4, 5), torch.tensor([0, 1, 2, 1]), torch.ones(4)


def refusal(module, y, loss, metrics=()):
    with pytest.raises(ValueError) as caught:
        models.from_torch_module(module, (X, y), loss, metrics)
    assert f"{__file__}:" in str(caught.value)
    return str(caught.value)


def error(output, y):
    return (output - y).square().mean()


def test_features_of_another_shape():
    message = refusal(nn.Linear(6, 3), CLASSES, nn.CrossEntropyLoss())
    assert "x of shape [?,5]" in message and "[6, 3]" in message


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize(
    ("y", "loss", "shown"),
    [
        (CLASSES[:, None], nn.CrossEntropyLoss(), "[?,1]"),
        (NUMBERS, nn.MSELoss(), "[?]"),
        (NUMBERS, nn.BCEWithLogitsLoss(), "[?]"),
        (torch.ones(4, 2), error, "[?,2]"),
    ],
)
def test_labels_of_another_shape(y, loss, shown):
    assert f"an output of shape [?,3] and y of shape {shown}" in refusal(nn.Linear(5, 3), y, loss)


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize("loss", [nn.MSELoss(), nn.L1Loss(), nn.HuberLoss(), error])
def test_a_vector_against_a_column_is_not_broadcast(loss):
    message = refusal(nn.Linear(5, 1), NUMBERS, loss)
    assert "broadcasts y, of shape [?], against an output of shape [?,1]" in message


def test_nor_is_it_in_a_metric():
    def accuracy(output, y):
        return ((output > 0) == y).float().mean()

    message = refusal(
        nn.Linear(5, 1), NUMBERS, lambda output, y: error(output[:, 0], y), [accuracy]
    )
    assert "pairs each example with every other" in message


def test_a_loss_over_pairs_of_examples_is_left_alone():
    def partial_likelihood(output, times):
        at_risk = (times >= times[:, None]).float()
        return ((at_risk * output[:, 0].exp()).sum(1).log() - output[:, 0]).mean()

    model = models.from_torch_module(nn.Linear(5, 1), (X, NUMBERS), partial_likelihood)
    assert len(model.weights_type["trainable"]) == 2
