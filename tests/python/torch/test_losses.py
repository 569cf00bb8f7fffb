"""Losses for each example, and batches whose labels are all ignored."""

import copy
import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional as fn

from hansa.learning import models
from tests.python.torch.beside_torch import changes, check, differences, train

WEIGHT = torch.tensor([1, 2, 0.5, 3])


def uneven(losses):
    """A sum in which each element has a weight of its own, so that their order shows."""
    flat = torch.cat([one.flatten() for one in losses])
    return (flat * torch.arange(flat.shape[0]).cos()).sum() / 10


def scorer(extra):
    return nn.Sequential(
        nn.Linear(5, torch.Size([4, *extra]).numel()), nn.Unflatten(1, (4, *extra))
    )


@pytest.mark.parametrize("extra", [(), (3,), (2, 3)], ids=str)
def test_losses_over_classes(extra):
    def loss(x, y):
        chances = fn.one_hot(y, 4).movedim(-1, 1) * 0.8 + 0.05
        each = []
        for weight, smoothing in itertools.product((None, WEIGHT), (0, 0.1)):
            options = {"reduction": "none", "label_smoothing": smoothing}
            each += [
                fn.cross_entropy(x, y, weight, ignore_index=1, **options),
                fn.cross_entropy(x, chances, weight, **options),
            ]
        each += [fn.nll_loss(x, y, w, ignore_index=2, reduction="none") for w in (None, WEIGHT)]
        focal = each[0] * (1 - (-each[0]).exp()) ** 2 * (y + 1)
        return uneven([*each, focal]) + each[0].mean()

    check(scorer(extra), [(torch.randn(n, 5), torch.randint(4, (n, *extra))) for n in (6, 1)], loss)


def test_every_other_loss():
    def loss(x, y):
        none = {"reduction": "none"}
        signs, labels = (y > 0.5) * 2.0 - 1, y.argmax(1)
        distances = fn.mse_loss, fn.l1_loss, fn.smooth_l1_loss, fn.huber_loss, fn.poisson_nll_loss
        return uneven(
            [
                *(distance(x, y, **none) for distance in distances),
                fn.binary_cross_entropy(x.sigmoid(), y, WEIGHT, **none),
                fn.binary_cross_entropy_with_logits(x, y, WEIGHT, pos_weight=WEIGHT, **none),
                fn.kl_div(x.log_softmax(1), y, **none),
                fn.soft_margin_loss(x, signs, **none),
                fn.hinge_embedding_loss(x, signs, **none),
                fn.margin_ranking_loss(x, y, signs, **none),
                fn.multilabel_soft_margin_loss(x, y, WEIGHT, **none),
                fn.multi_margin_loss(x, labels, weight=WEIGHT, **none),
                fn.multilabel_margin_loss(x, (y * 5).long() - 1, **none),
                fn.cosine_embedding_loss(x, y, signs[:, 0], **none),
                fn.triplet_margin_loss(x, y, y.flip(1), **none),
                fn.cross_entropy(x[0], labels[0], **none),
            ]
        )

    check(scorer(()), [(torch.randn(n, 5), torch.rand(n, 4)) for n in (6, 1)], loss)


@pytest.mark.parametrize(
    "loss",
    [nn.CrossEntropyLoss(), nn.CrossEntropyLoss(WEIGHT, label_smoothing=0.1), nn.NLLLoss(WEIGHT)],
    ids=["plain", "smoothed", "nll"],
)
def test_a_batch_of_ignored_labels_leaves_the_client_in(loss):
    module = scorer(())
    labels = torch.tensor([[0, 3], [-100, -100], [2, -100]])
    batches = [(torch.randn(2, 5), y) for y in labels]
    ours, theirs = copy.deepcopy(module), copy.deepcopy(module)
    train(models.from_torch_module(module, batches[0], loss), batches, 0.5)[0].assign_weights_to(
        ours
    )
    optimizer = torch.optim.SGD(theirs.parameters(), 0.5)
    for x, y in batches:
        optimizer.zero_grad()
        loss(theirs(x), y).backward()
        optimizer.step()
    assert differences(changes(ours, module), changes(theirs, module), 1e-4) == {}
