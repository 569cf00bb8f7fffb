"""The loss and the metrics describe the whole set, whatever the batches and the clients."""

import math
import pathlib
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as fn

import hansa
from hansa.learning import algorithms, metrics, models, optimizers

FIVE = ["auroc", "average_precision", "precision", "recall", "f1"]
SPLITS = [[[60]], [[1, 2, 7], [30], [], [19, 1]]]


class Scale(nn.Module):
    """Its outputs are its inputs, or `last` of those."""

    def __init__(self, last=lambda x: x):
        super().__init__()
        self.weight, self.last = nn.Parameter(torch.ones(())), last

    def forward(self, x):
        return self.last(x * self.weight)


def deal(x, y, split):
    ends = iter(np.cumsum([size for client in split for size in client]))
    return [
        [(x[(end := next(ends)) - size : end], y[end - size : end]) for size in client]
        for client in split
    ]


def measure(module, x, y, loss, measures=(), splits=SPLITS):
    """The metrics, which each split must give. The example batch is one row of zeros."""
    model = models.from_torch_module(module, (x[:1] * 0, y[:1] * 0), loss, measures)
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.0))
    state = process.initialize()
    evaluate = algorithms.build_evaluation(model)
    first, *others = (
        *(evaluate(process.get_model_weights(state), deal(x, y, split)) for split in splits),
        process.next(state, deal(x, y, splits[-1])).metrics["client_work"]["train"],
    )
    for other in others:
        assert dict(other) == pytest.approx(dict(first), rel=1e-5, abs=1e-6)
    return dict(first)


def binary(scores, truth, threshold=0.0):
    """The five metrics by their definitions."""
    scores, truth = np.asarray(scores, float).ravel(), np.asarray(truth).ravel() == 1
    positives, said = scores[truth][:, None], scores > threshold
    above = scores >= positives
    return {
        "auroc": np.mean(np.sign(positives - scores[~truth]) + 1) / 2,
        "average_precision": np.mean((above & truth).sum(1) / above.sum(1)),
        "precision": (said & truth).sum() / max(said.sum(), 1),
        "recall": (said & truth).sum() / truth.sum(),
        "f1": 2 * (said & truth).sum() / (said.sum() + truth.sum()),
    }


def macro(columns):
    return {name: np.mean([column[name] for column in columns]) for name in FIVE}


def of_classes(logits, labels):
    chances, best = logits.double().softmax(1), logits.argmax(1)
    return macro(
        [
            binary(best == one, labels == one, 0.5)
            | {name: binary(chances[:, one], labels == one)[name] for name in FIVE[:2]}
            for one in range(logits.shape[1])
        ]
    )


def five(found):
    return pytest.approx({name: found[name] for name in FIVE}, abs=1e-6)


def tokens(ignored=-100):
    """The first three rows have no label, and the others have different numbers of them."""
    logits, labels = torch.randn(60, 5, 4), torch.randint(4, (60, 5))
    labels[torch.rand(60, 5) > torch.linspace(0, 1, 60)[:, None]] = ignored
    labels[:3] = ignored
    return logits, labels


def token_loss(output, y, **options):
    return fn.cross_entropy(output.transpose(1, 2), y, **options)


@pytest.mark.parametrize(
    ("last", "loss", "threshold"),
    [
        (lambda x: x, nn.BCEWithLogitsLoss(), 0),
        (torch.sigmoid, lambda output, y: (output - y).square().mean(), 0.5),
        (lambda x: x / 20 + 0.5, nn.BCELoss(), 0.5),
    ],
)
def test_rare_positives(last, loss, threshold):
    x = torch.randn(2000, 1)
    y = (torch.rand(2000, 1) < torch.sigmoid(2 * x - 6)).float()
    found = measure(Scale(last), x - 2, y, loss, FIVE, [[[2000]], [[32] * 30, [40] * 26]])
    assert binary(last(x - 2), y, threshold) == five(found)


def test_options_and_names():
    x, y = torch.randn(60, 2), torch.randint(2, (60,))
    strict = metrics.recall(threshold=0.8)
    found = measure(Scale(), x, y, fn.cross_entropy, {"a": "auroc", "s": strict, "f": metrics.f1})
    assert list(found) == ["loss", "a", "s", "f", "num_examples"]
    plain, margin = binary(x[:, 1] - x[:, 0], y), binary(x[:, 1] - x[:, 0], y, math.log(4))
    expected = [plain["auroc"], margin["recall"], plain["f1"]]
    assert [found["a"], found["s"], found["f"]] == pytest.approx(expected)


def test_tokens_are_read_as_the_loss_reads_them():
    x, y = tokens(ignored=255)

    def shifted(output, y):
        logits = output["logits"][:, :-1].reshape(-1, 4)
        return fn.cross_entropy(logits, y[:, 1:].reshape(-1), ignore_index=255)

    found = measure(Scale(lambda x: {"logits": x}), x, y, shifted, FIVE)
    counts = y[:, 1:] != 255
    assert of_classes(x[:, :-1][counts], y[:, 1:][counts]) == five(found)


def test_several_labels_and_one_hot_classes():
    x, y = torch.randn(60, 3), torch.randint(2, (60, 3)).float()

    def flat(output, y):
        return fn.binary_cross_entropy_with_logits(output.flatten(), y.flatten())

    second = metrics.auroc(inputs=lambda output, y: (output[:, 1], y[:, 1]))
    more = {"micro": metrics.f1(average="micro"), "second": second}
    found = measure(Scale(), x, y, flat, {name: name for name in FIVE} | more)
    assert macro([binary(x[:, one], y[:, one]) for one in range(3)]) == five(found)
    assert found["micro"] == pytest.approx(binary(x, y)["f1"])
    assert found["second"] == pytest.approx(binary(x[:, 1], y[:, 1])["auroc"])

    labels = torch.randint(3, (60,))
    found = measure(Scale(), x, fn.one_hot(labels).float(), fn.cross_entropy, FIVE)
    assert of_classes(x, labels) == five(found)


def masked_mean(values, y):
    return (values * (y != -100)).sum() / (y != -100).sum().clamp(min=1)


CLASS_WEIGHTS = torch.tensor([0.1, 1, 3, 10])
LOSSES = {
    "ignored": token_loss,
    "weights": lambda z, y: token_loss(z, y, weight=CLASS_WEIGHTS, label_smoothing=0.1),
    "sum": lambda z, y: token_loss(z, y, reduction="sum"),
    "by hand": lambda z, y: masked_mean(token_loss(z, y, reduction="none"), y),
    "two terms": lambda z, y: token_loss(z, y) + 0.1 * z.square().mean().sqrt(),
}


@pytest.mark.parametrize("name", LOSSES)
def test_the_loss_is_that_of_the_whole_set(name):
    x, y = tokens()
    found = measure(Scale(), x, y, LOSSES[name])
    assert found == pytest.approx({"loss": LOSSES[name](x, y).item(), "num_examples": 60}, rel=1e-5)


def test_a_loss_of_pairs_is_a_mean_over_batches_beside_one_that_is_pooled():
    def pairs(z):
        return (z[:, 0] @ z[:, 0].T).logsumexp(1).sum() / z.size(0)

    x, y = tokens()
    found = measure(Scale(), x, y, lambda z, y: token_loss(z, y) + pairs(z), (), [[[3, 57]]])
    expected = token_loss(x, y) + (3 * pairs(x[:3]) + 57 * pairs(x[3:])) / 60
    assert found["loss"] == pytest.approx(expected.item(), rel=1e-5)


def test_a_module_that_computes_its_own_loss():
    class Tagger(Scale):
        def forward(self, x, labels):
            return masked_mean(token_loss(x * self.weight, labels, reduction="none"), labels)

    x, y = tokens()
    model = models.from_torch_module(Tagger(), ((x, y), y), lambda output, y: output)
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.0))
    clients = [[(batch, batch[1]) for batch in client] for client in deal(x, y, SPLITS[1])]
    found = process.next(process.initialize(), clients).metrics["client_work"]["train"]
    assert found["loss"] == pytest.approx(token_loss(x, y).item(), rel=1e-5)


def test_a_loss_that_differs_in_training():
    class Penalized(Scale):
        def forward(self, x):
            return x * self.weight, 2 * x.abs().mean() if self.training else None

    def loss(output, y):
        return token_loss(output[0], y) + (0 if output[1] is None else output[1])

    x, y = tokens()
    model = models.from_torch_module(Penalized(), (x, y), loss)
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.0))
    state, report = process.next(process.initialize(), deal(x, y, SPLITS[1]))
    tested = algorithms.build_evaluation(model)(process.get_model_weights(state), [[(x, y)]])
    assert tested["loss"] == pytest.approx(token_loss(x, y).item(), rel=1e-5)
    trained = report["client_work"]["train"]["loss"]
    assert trained == pytest.approx((token_loss(x, y) + 2 * x.abs().mean()).item(), rel=1e-5)


def hits(z, y):
    return z.argmax(-1) == y


def test_means_are_taken_in_any_spelling():
    def diagonal(z, y):
        truth, said = (x.reshape(-1, 1) == torch.arange(4) for x in (y, z.argmax(-1)))
        confusion = truth.float().T @ said.float()
        return (confusion * torch.eye(4)).sum() / confusion.sum()

    x, y = tokens()
    means = {
        "diagonal": diagonal,
        "values": hits,
        "percent": lambda z, y: 100 * hits(z, y).float().mean(),
        "by_size": lambda z, y: 1 - hits(z, y).sum() / y.numel(),
        "guarded": lambda z, y: hits(z, y).sum() / (z.size(0) + 1e-9),
        "top_2": lambda z, y: (z.topk(2).indices == y[..., None]).any(-1),
        "whole_rows": lambda z, y: (hits(z, y) | (y < 0)).all(1),
        "row_norm": lambda z, y: z.flatten(1).norm(dim=1),
        "labelled": lambda z, y: masked_mean(hits(z, y), y),
        "unguarded": lambda z, y: hits(z, y).sum() / (y >= 0).sum(),
        "two_means": lambda z, y: hits(z, y).float().mean() / (y >= 0).float().mean(),
        "entropy": token_loss,
        "constant": lambda z, y: torch.tensor(3.0),
    }
    found = measure(Scale(), x, y, token_loss, means)
    expected = {name: mean(x, y).float().mean().item() for name, mean in means.items()}
    assert {name: found[name] for name in means} == pytest.approx(expected, rel=1e-5)


def test_what_is_no_mean_is_refused_with_the_remedy():
    def ordered_pairs(z, y):
        pairs = y[:, :1] * (1 - y[:, :1]).T
        return ((z[:, :1] > z[:, :1].T) * pairs).sum() / pairs.sum().clamp(min=1)

    others = {
        "pairs": ordered_pairs,
        "f1": lambda z, y: 2 * ((z > 0) * y).sum() / ((z > 0).sum() + y.sum() + 1e-9),
        "precision": lambda z, y: ((z > 0) * y).sum() / (z > 0).sum(),
        "rmse": lambda z, y: fn.mse_loss(z, y).sqrt(),
        "largest": lambda z, y: (z - y).abs().max(),
        "correct": lambda z, y: ((z > 0) == y).sum(),
        "outliers": lambda z, y: (z > 1000).any(),
        "rows": lambda z, y: torch.ones_like(z).sum(),
        "spread": lambda z, y: z.std(),
        "centred": lambda z, y: (z - z.mean(0)).square(),
        "shares": lambda z, y: (z * (y != 7) / (y != 7).sum()).sum(),
    }
    fine = {"mae": fn.l1_loss, "relative": lambda z, y: ((z - y) / y).abs()}
    batch = torch.zeros(1, 300), torch.zeros(1, 300)
    with pytest.raises(ValueError, match=r"metrics\.Pooled\(totals, final\)") as caught:
        models.from_torch_module(Scale(), batch, fn.mse_loss, others | fine)
    refused = [line for line in str(caught.value).splitlines() if "not a mean" in line]
    assert [line.split()[0] for line in refused] == [f"metrics.{name}:" for name in others]


def test_totals_and_a_final_step():
    def moments(z, y):
        return {
            "n": y.size(0),
            "y": y.sum(0),
            "yy": y.square().sum(0),
            "e": (z - y).square().sum(0),
        }

    def r_squared(t):
        return (1 - t["e"] / (t["yy"] - t["y"] ** 2 / t["n"])).mean()

    own = {
        "r2": metrics.Pooled(moments, r_squared),
        "rmse": metrics.Pooled(
            lambda z, y: ((z - y).square().sum(), y.numel()), lambda t: (t[0] / t[1]).sqrt()
        ),
        "above": metrics.Pooled(lambda z, y: (z > y).sum(), lambda count: count),
    }
    y = torch.randn(60, 2)
    x = y + torch.randn(60, 2) / 2
    found = measure(Scale(), x, y, fn.mse_loss, own)
    r2 = (1 - (x - y).square().mean(0) / y.var(0, correction=0)).mean()
    expected = [r2.item(), fn.mse_loss(x, y).sqrt().item(), (x > y).sum().item()]
    assert [found[name] for name in own] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        (["aucroc"], "did you mean 'auroc'"),
        ([metrics.Pooled(fn.l1_loss, abs)], "needs a name"),
        ({"m": metrics.Pooled(lambda z, y: (z.sum(), z.max()), sum)}, "number 2 is not a sum"),
        ({"m": metrics.Pooled(lambda z, y: z, sum)}, "number 1 is not a sum"),
        ({"m": metrics.Pooled(lambda z, y: z.sum(), torch.digamma)}, "metrics.m.*digamma"),
        ([metrics.f1(inputs=lambda z, y: (z, y[:, :2]))], "a classifier has a score"),
    ],
)
def test_bad_metrics(measures, message):
    with pytest.raises(ValueError, match=message):
        models.from_torch_module(Scale(), (torch.ones(2, 3),) * 2, fn.mse_loss, measures)


def test_a_regression_is_refused_a_metric_of_classes():
    with pytest.raises(ValueError, match="as in a regression"):
        models.from_torch_module(Scale(), (torch.randn(4), torch.randn(4)), fn.mse_loss, ["f1"])


def test_a_model_file_in_an_experiment(tmp_path):
    x = torch.rand(300, 1)
    y = (torch.rand(300, 1) < x).float()
    model = models.from_torch_module(Scale(), (x, y), nn.BCELoss(), {"own": metrics.f1})
    models.save_model_file(model, tmp_path / "m.hansa")
    np.savez(tmp_path / "d.npz", x_train=x, y_train=y[:, 0], x_test=x[:100], y_test=y[:100, 0])
    data = {"format": "npz", "path": str(tmp_path / "d.npz")}
    experiment = {
        "rounds": 1,
        "data": data | {"partition": {"kind": "iid", "clients": 3}},
        "model": {"path": str(tmp_path / "m.hansa")},
        "train": {"algorithm": "fed_eval", "batch_size": 7},
        "evaluate": {"metrics": FIVE},
    }
    columns = hansa.train(experiment, out=tmp_path / "out", threads=1, verbose=False).metrics
    for split, rows in (("train", 300), ("test", 100)):
        found = {name: columns[f"{split}_{name}"][0] for name in [*FIVE, "own"]}
        assert binary(x[:rows], y[:rows], 0.5) == five(found)
        assert found["own"] == found["f1"]


def test_the_manual(capsys):
    page = (pathlib.Path(__file__).parents[3] / "docs" / "metrics.md").read_text(encoding="utf-8")
    (program,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(program, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", program)
