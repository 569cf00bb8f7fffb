"""A value that PyTorch refuses while it runs is an error here too."""

import pytest
import torch
from torch import nn
from torch.nn import functional as fn

import hansa
from hansa.learning import algorithms, models
from tests.python.torch.beside_torch import train
from tests.python.torch.test_refusals import Step


def asserted(x, v):
    torch._assert_async((v < 5).all(), "too many")
    return x


TABLE = torch.ones(3, 2)
NAN = float("nan")
# A function of three scores and a number for each example; the extreme numbers that it takes; some
# that it does not; and what is then said.
CASES = {
    "chance": (
        lambda x, v: fn.binary_cross_entropy(v, x[:, 0].sigmoid()),
        [0, 1],
        [-0.01, 1.01, NAN],
        "inputs of binary_cross_entropy",
    ),
    "truth": (
        lambda x, v: fn.binary_cross_entropy(x[:, 0].sigmoid(), v),
        [0, 1],
        [-1, 2, NAN],
        "targets of binary_cross_entropy must be at least 0 and at most 1",
    ),
    "label": (lambda x, v: fn.cross_entropy(x, v.long()), [-100, 2], [-1, 3], "label"),
    "weighted": (
        lambda x, v: fn.cross_entropy(x, v.long(), torch.ones(3)),
        [-100, 2],
        [-1, 3],
        "labels",
    ),
    "nll": (lambda x, v: fn.nll_loss(x, v.long()), [-100, 2], [-1, 3], "labels"),
    "margin": (lambda x, v: fn.multi_margin_loss(x, v.long()), [0, 2], [-1, 3], "at most 2"),
    "margins": (
        lambda x, v: fn.multilabel_margin_loss(x, v.long()[:, None].expand(-1, 3)),
        [-1, 2],
        [-2, 3],
        "at most 2",
    ),
    "embedding": (lambda x, v: fn.embedding(v.long(), TABLE), [0, 2], [-1, 3], "embedding"),
    "gather": (lambda x, v: x.gather(1, v.long()[:, None]), [0, 2], [-1, 3], "gather"),
    "select": (lambda x, v: x.index_select(1, v.long()), [0, 2], [-1, 3], "index_select"),
    "index": (lambda x, v: x[:, v.long()], [-3, 2], [-4, 3], "at least -3 and at most 2"),
    "scatter": (lambda x, v: x.scatter(1, v.long()[:, None], 1.0), [0, 2], [-1, 3], "scatter"),
    "add": (lambda x, v: TABLE.index_add(0, v.long(), x[:, 1:]), [0, 2], [-1, 3], "index_add"),
    "copy": (lambda x, v: TABLE.index_copy(0, v.long(), x[:, 1:]), [0, 2], [-1, 3], "index_copy"),
    "one_hot": (lambda x, v: fn.one_hot(v.long(), 3), [0, 2], [-1, 3], "one_hot"),
    "quotient": (lambda x, v: 7 // v.long(), [-1, 1], [0], "by zero"),
    "remainder": (lambda x, v: 7 % v.long(), [-1, 1], [0], "by zero"),
    "bernoulli": (lambda x, v: torch.bernoulli(v), [0, 1], [-0.5, 1.5, NAN], "bernoulli"),
    "normal": (lambda x, v: torch.normal(x[:, 0], v) * 0, [0, 9], [-1], "deviations"),
    "assertion": (asserted, [0, 4], [5], "too many"),
}


def loss(x, numbers):
    """Each case has a column of the numbers."""
    results = (case[0](x, numbers[:, at]) for at, case in enumerate(CASES.values()))
    return sum(result.sum() for result in results)


def test_each_value_is_refused_where_pytorch_refuses_it():
    module, x = nn.Linear(2, 3), torch.randn(2, 2)
    good = torch.tensor([case[1] for case in CASES.values()]).T.float()
    model = models.from_torch_module(module, (x, good), loss)
    weights, metrics = train(model, [(x, good)], 0)
    assert metrics["loss"] == pytest.approx(loss(module(x), good).item(), rel=1e-5)
    evaluate = algorithms.build_evaluation(model)
    for at, (_, _, refused, message) in enumerate(CASES.values()):
        for number in refused:
            bad = good.clone()
            bad[1, at] = number
            with pytest.raises((RuntimeError, IndexError)):
                loss(module(x), bad)
            with pytest.raises(hansa.ExecutionError, match=message):
                evaluate(weights, [[(x, bad)]])
        with pytest.raises(hansa.ExecutionError, match=message):
            train(model, [(x, bad)], 0.1)


def test_the_error_names_the_layer_and_the_values():
    module = nn.Sequential(nn.Embedding(5, 1))
    model = models.from_torch_module(module, (torch.zeros(2).long(), torch.ones(2, 1)), fn.l1_loss)
    with pytest.raises(hansa.ExecutionError, match=r"module\.0: .* at most 4 but go from 1 to 7"):
        train(model, [(torch.tensor([7, 1]), torch.ones(2, 1))], 0.1)


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(3), nn.GroupNorm(3, 3)], ids=["batch", "group"])
def test_a_variance_needs_two_values(layer):
    module, pair = Step(lambda x, norm: norm(x), layer), (torch.randn(2, 3), torch.ones(2, 3))
    single = pair[0][:1], pair[1][:1]
    model = models.from_torch_module(module, pair, fn.mse_loss)
    weights = train(model, [pair], 0)[0]
    with pytest.raises(ValueError, match="more than 1 value"):
        module(single[0])
    with pytest.raises(hansa.ExecutionError, match=r"layers\.0: .* more than one value"):
        train(model, [pair, single], 0.1)
    if isinstance(layer, nn.BatchNorm1d):
        assert algorithms.build_evaluation(model)(weights, [[single]])["num_examples"] == 1
