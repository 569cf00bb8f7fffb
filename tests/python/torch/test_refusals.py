"""What has no exact translation is reported at conversion, all at once, each with its module."""

import collections
import pathlib
import random
import re

import pytest
import torch
from packaging.specifiers import SpecifierSet
from torch import nn
from torch.nn import functional as fn

from hansa._torch.versions import TESTED
from hansa.learning import algorithms, models, optimizers

BATCH = torch.ones(4, 6), torch.ones(4, 6)


class Step(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 1

    @staticmethod
    def backward(context, gradient):
        return -gradient


class Remembering(nn.Module):
    def __init__(self, first, update):
        super().__init__()
        self.memory, self.update = first, update

    def forward(self, x):
        self.memory = self.update(x, self.memory)
        return x * self.memory


def problems(steps, loss=fn.mse_loss, metrics=()):
    """What is said about each path."""
    module = nn.Sequential(nn.Linear(6, 6))
    for name, step in steps.items():
        module.add_module(name, step if isinstance(step, nn.Module) else Step(step))
    with pytest.raises(ValueError, match="cannot convert this Sequential") as caught:
        models.from_torch_module(module, BATCH, loss, metrics)
    found = collections.defaultdict(str)
    for line in str(caught.value).splitlines()[1:-1]:
        found[line.split()[0].removesuffix(":")] += line
    return found


def assert_said(found, expected):
    assert set(found) == set(expected), "\n".join(found.values())
    assert {path: found[path] for path in expected if expected[path] not in found[path]} == {}


def halve_until_small(x):
    while x.norm() > 1:
        x = x / 2
    return x


def clip_weights(x, layer):
    layer.weight.data.clamp_(-1, 1)
    return layer(x)


def test_operators_and_control_flow_are_reported_together():
    found = problems(
        {
            "gamma": torch.digamma,
            "branch": lambda x: x if x.sum() > 0 else -x,
            "nested": nn.Sequential(nn.ReLU(), Step(lambda x: x.cummax(1).values)),
            "loop": halve_until_small,
            "item": lambda x: x / x.max().item(),
            "masked": lambda x: x + x.nonzero().sum(),
            "projected": Step(lambda x, r: r(x[None])[0][0], nn.LSTM(6, 7, proj_size=6)),
            "narrow": lambda x: x.half().float(),
        },
        loss=lambda output, y: (output - y).erfinv().mean(),
        metrics={"middle": lambda output, y: output.median()},
    )
    expected = {
        "module.gamma": "aten.digamma",
        "module.branch": "data-dependent control flow",
        "module.nested.1": "aten.cummax",
        "module.loop": "data-dependent control flow",
        "module.item": "item()",
        "module.masked": "depends on the data",
        "module.projected.layers.0": "proj_size",
        "module.narrow": "float16",
        "loss": "aten.erfinv",
        "metrics.middle": "aten.median",
    }
    assert_said(found, expected)


def test_what_the_export_would_drop_in_silence_is_reported():
    hooked = nn.ReLU()
    hooked.register_full_backward_hook(lambda *_: None)
    found = problems(
        {
            "custom": Reversal.apply,
            "hooked": hooked,
            "clipped": Step(clip_weights, nn.Linear(6, 6)),
            "counter": Remembering(0, lambda x, old: old + 1),
            "carried": Remembering(torch.ones(()), lambda x, old: old + x.mean()),
            "begun": Remembering(None, lambda x, old: x.mean() if old is None else old),
            "overwritten": Remembering(torch.ones(()), lambda x, old: x.mean()),
            "drawn": lambda x: x * random.random(),
            "sized": lambda x: x if x.size(0) > 1 else 2 * x,
        }
    )
    expected = {
        "module.custom": "own gradient",
        "module.hooked": "hooks",
        "module.clipped": "in place",
        "module.counter": "'memory' changes",
        "module.carried": "'memory' changes",
        "module.begun": "'memory' changes",
        "module.drawn": "drawn only once",
        "module.sized": "size of the batch",
    }
    assert_said(found, expected)


def test_a_problem_names_the_users_line():
    module = nn.Sequential(nn.Linear(6, 6), Step(halve_until_small))
    line = halve_until_small.__code__.co_firstlineno + 1
    with pytest.raises(ValueError, match=rf"module\.1 \(.*test_refusals\.py:{line}\)"):
        models.from_torch_module(module, BATCH, fn.mse_loss)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"module": nn.Linear}, TypeError, "must be a torch.nn.Module"),
        ({"module": nn.Linear(6, 6, device="meta")}, ValueError, "'weight' is on meta"),
        ({"input_spec": BATCH[0]}, TypeError, r"an example batch \(x, y\)"),
        ({"input_spec": (BATCH[0], 3)}, TypeError, "first axis is the batch"),
        ({"input_spec": (BATCH[0], BATCH[1][:2])}, ValueError, r"but have \[4, 2\]"),
        ({"input_spec": (BATCH[0].half(), BATCH[1])}, TypeError, "float16"),
        ({"loss": nn.MSELoss}, TypeError, "loss must be a function"),
        ({"loss": nn.MSELoss(reduction="none")}, TypeError, "must give a floating-point scalar"),
        ({"metrics": [3]}, TypeError, "must be a function"),
        ({"metrics": [lambda output, y: y]}, ValueError, "needs a name"),
        ({"metrics": {"loss": fn.l1_loss}}, ValueError, "different names"),
    ],
)
def test_bad_arguments(changes, error, message):
    arguments = {"module": nn.Linear(6, 6), "input_spec": BATCH, "loss": fn.mse_loss}
    with pytest.raises(error, match=message):
        models.from_torch_module(**arguments | changes)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda x, y: fn.one_hot(y.long()).sum() + x.sum(), "depends on the data"),
        (lambda x, y: (x @ y[:, :2].T).sum(), "PyTorch fails to export it, with RuntimeError"),
    ],
)
def test_a_failure_inside_pytorch_is_reported_like_any_problem(loss, message):
    assert message in problems({}, loss)["loss"]


def test_the_users_own_exception_passes():
    with pytest.raises(KeyError, match="logits"):
        models.from_torch_module(nn.Linear(6, 6), BATCH, lambda output, y: {}["logits"])


@pytest.mark.parametrize("version", ["2.8.0+cpu", "2.1.2", "2.90.0", "3.0.0a0"])
def test_a_version_that_has_not_passed_is_refused(version, monkeypatch):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(ValueError, match=rf"PyTorch {re.escape(version)}, .* pip install"):
        models.from_torch_module(nn.Linear(6, 6), BATCH, fn.mse_loss)


def test_the_package_and_the_makefile_ask_for_the_versions_that_have_passed():
    root = pathlib.Path(__file__).parents[3]
    for file, pattern in (
        ("pyproject.toml", r'"torch(>.*)"'),
        ("make/environments.mk", r'"pytorch-cpu(>.*?)"'),
    ):
        allowed = SpecifierSet(re.findall(pattern, (root / file).read_text(encoding="utf-8"))[0])
        minors = [f"{major}.{minor}" for major in (1, 2, 3) for minor in range(40)]
        assert tuple(minor for minor in minors if f"{minor}.1" in allowed) == TESTED


def test_a_builder_asks_for_the_conversion():
    with pytest.raises(TypeError, match="from_torch_module"):
        algorithms.build_weighted_fed_avg(nn.Linear(6, 6), optimizers.build_sgdm(0.1))
