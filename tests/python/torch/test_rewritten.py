"""What PyTorch's export cannot follow as it is: selections, distributions, bags and the like."""

import pytest
import torch
from torch import nn
from torch.nn import functional as fn

import hansa
from hansa.learning import algorithms, models
from tests.python.torch.beside_torch import check, train
from tests.python.torch.test_operators import Then, compare, each


def rows(*counts):
    return [(torch.randn(n, 5), torch.randn(n, 3)) for n in counts]


def test_operators():
    cases = {
        "dilated": each(nn.MaxPool2d(2, 1, 1, (3, 2)), nn.MaxPool2d(2, 2, 0, 2, ceil_mode=True)),
        "line": lambda x: fn.max_pool1d(x[:, 0], 2, 1, dilation=3),
        "scan": each(lambda x: x.logcumsumexp(0), lambda x: (x * 200).logcumsumexp(2) / 200),
        "distances": each(
            lambda x: torch.cdist(x[:, 0], x[:, 1] + 0.01), lambda x: torch.cdist(x, x[:1, :1], 1)
        ),
        "selected": each(
            lambda x: x[x > 0.55].sum(), lambda x: x[:, x[0, :, 0, 0] > -9].exp().sum()
        ),
        "counted": lambda x: x / len(x),
        "normal": lambda x: torch.distributions.Normal(x, x.exp()).log_prob(x.flip(1)) / 100,
    }
    compare(cases)
    assert "len" not in globals()


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_gaussian_loss_with_variances_below_its_floor(reduction):
    def loss(output, y):
        value = fn.gaussian_nll_loss(output, y, output.exp(), True, 0.9, reduction)
        return value / len(y) if reduction == "sum" else value

    check(nn.Linear(5, 3), rows(4, 1, 6), loss)


def test_a_loss_of_what_a_mask_selects_is_that_of_the_whole_set():
    def loss(output, y):
        return fn.mse_loss(output[y > 0], y[y > 0])

    def error(output, y):
        return (output - y)[y > 0].abs().mean()

    module, batches = nn.Linear(5, 3), [*rows(4, 9), (torch.randn(2, 5), -torch.ones(2, 3))]
    model = models.from_torch_module(module, batches[0], loss, [error])
    measured = algorithms.build_evaluation(model)(train(model, batches, 0.0)[0], [batches])
    x, y = map(torch.cat, zip(*batches, strict=True))
    assert measured["loss"] == pytest.approx(loss(module(x), y).item(), rel=1e-5)
    assert measured["error"] == pytest.approx(error(module(x), y).item(), rel=1e-5)

    weights, optimizer = train(model, batches, 0.1)[0], torch.optim.SGD(module.parameters(), 0.1)
    for x, y in batches:
        optimizer.zero_grad()
        loss(module(x), y).backward()
        optimizer.step()
    torch.testing.assert_close(torch.tensor(weights.trainable["weight"]), module.weight.detach())


def test_a_metric_of_a_selection_that_is_no_mean_is_refused():
    def spread(output, y):
        chosen = output[y > 0]
        return (chosen - chosen.mean()).square().mean()

    with pytest.raises(ValueError, match=r"metrics\.spread: it is not a mean"):
        models.from_torch_module(nn.Linear(5, 3), rows(4)[0], fn.mse_loss, [spread])


def test_bags_of_embeddings():
    def bags(ids, total, mean, greatest):
        return total(ids, per_sample_weights=ids / 4) + mean(ids) + greatest(ids)

    tables = (nn.EmbeddingBag(5, 3, mode=mode, padding_idx=-1) for mode in ("sum", "mean", "max"))
    batches = [(torch.randint(5, (n, length)), torch.randn(n, 3)) for n, length in ((6, 3), (2, 7))]
    batches[0][0][0] = 4
    check(Then(bags, *tables), batches, fn.mse_loss)


def test_randperm_draws_each_order_of_the_batch():
    def moved(output, y):
        order = torch.randperm(len(y))
        is_whole = (order.sort().values == torch.arange(len(y))).all()
        return output.sum() * 0 + (order[0] == 0).float() + 10 * (~is_whole)

    model = models.from_torch_module(nn.Linear(5, 3), rows(4)[0], moved)
    assert train(model, rows(*[4] * 400), 0.1)[1]["loss"] == pytest.approx(1 / 4, abs=0.07)


def test_a_reparameterized_sample_has_its_spread_and_passes_a_gradient():
    def squares(output, y):
        return torch.distributions.Normal(output, 2.0).rsample().square().mean()

    module, batches = nn.Linear(5, 3), [(torch.zeros(4000, 5), torch.zeros(4000))]
    nn.init.ones_(module.bias)
    weights, measured = train(models.from_torch_module(module, batches[0], squares), batches, 1.0)
    assert measured["loss"] == pytest.approx(1 + 2**2, abs=0.3)
    assert weights.trainable["bias"] == pytest.approx([1 - 2 / 3] * 3, abs=0.1)


@pytest.mark.parametrize(
    ("loss", "text"),
    [
        (lambda x, y: fn.gaussian_nll_loss(x, y, y), "negative variance"),
        (lambda x, y: torch.distributions.Normal(x, y).log_prob(y).mean(), "outside its range"),
        (lambda x, y: fn.mse_loss(x[y > -9], y[y > 0]), "cannot be broadcast|a mask selects"),
        (lambda x, y: fn.mse_loss(x[y > -9], y[y == y.max()]), "a mask selects"),
        (lambda x, y: (x + 1e5 * y).logcumsumexp(0).mean(), "over 1,200 below"),
    ],
)
def test_values_that_are_refused(loss, text):
    batches = rows(8)
    with pytest.raises(hansa.ExecutionError, match=text):
        train(models.from_torch_module(nn.Linear(5, 3), batches[0], loss), batches, 0.1)
