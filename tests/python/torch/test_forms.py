"""Formulas become the engine's own ops, and whatever only resembles one stays as it is."""

import math
import re

import pytest
import torch
from torch import nn
from torch.nn import functional as fn

import hansa
from hansa import _computation
from hansa.learning import algorithms, models
from tests.python.torch.beside_torch import check, train
from tests.python.torch.test_lengths import assert_trains_alike, ids
from tests.python.torch.test_operators import Then

SLOPE = math.sqrt(2 / math.pi)
attend = fn.scaled_dot_product_attention


def graph_of(model, part):
    """What that part of a training step needs. It spells each node's name, op and inputs."""
    step = _computation.wrap(model._native.step(True))
    wanted = hansa.arrays.local_computation(lambda x: step(x)[part], step.type_signature.parameter)
    needed = hansa.framework.prune_tensorflow_proto(hansa.framework.serialize_computation(wanted))
    return needed.SerializeToString()


def ops_in(model, *names, part="gradients"):
    graph = graph_of(model, part)
    return [graph.count(b"\x12%c%s" % (len(name), name.encode())) for name in names]


class Formulas(nn.Module):
    """Each gets `x` of shape [batch, 4, 6, 8], and a weight of that shape's last three."""

    def __init__(self, functions):
        super().__init__()
        self.functions = functions
        self.offset, self.weight = (nn.Parameter(torch.randn(4, 6, 8)) for _ in range(2))

    def forward(self, x):
        results = [function(x + self.offset, self.weight) for function in self.functions]
        return sum((y * torch.arange(y.size(-1)).cos()).sin().mean() for y in results)


def count(op, *functions):
    """It also compares values and gradients."""
    batches = [(torch.randn(n, 4, 6, 8), torch.zeros(n)) for n in (3, 1)]
    model = check(Formulas(functions), batches, lambda output, y: output)
    return ops_in(model, op, part="loss")[0]


def scale(x, axes=-1, epsilon=1e-3):
    return torch.rsqrt(x.pow(2).mean(axes, keepdim=True) + epsilon)


def test_rms_norms():
    found = count(
        "HansaNormalize",
        lambda x, w: w[0, 0] * (x * scale(x.float())).to(x.dtype),
        lambda x, w: (1 + w[0]) * (scale(x, (2, 3), 0.5) * x),
        lambda x, w: x / (0.1 + (x * x).mean(3, keepdim=True)).sqrt() * w,
        lambda x, w: (y := x.mT) * (y.square().mean(-1, keepdim=True) + 1).pow(-0.5),
        lambda x, w: fn.rms_norm(x, [8], w[1, 0]),
        lambda x, w: fn.layer_norm(x, [6, 8], w[0], w[1]),
    )
    assert found == 6


def test_what_is_nearly_an_rms_norm():
    assert not count(
        "HansaNormalize",
        lambda x, w: x * scale(x, 2),
        lambda x, w: x * scale(x, (1, 3)),
        lambda x, w: x * scale(x.detach()),
        lambda x, w: x * scale(x).detach(),
        lambda x, w: x * scale(x + 1),
        lambda x, w: x * scale(x, epsilon=w[0, 0, 0] ** 2),
        lambda x, w: x * torch.rsqrt(x.pow(2).sum(-1, keepdim=True) + 1),
        lambda x, w: x * torch.rsqrt(x.pow(4).mean(-1, keepdim=True) + 1),
        lambda x, w: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True).add(1, alpha=2)),
        lambda x, w: x / (x.pow(2).mean(-1, keepdim=True).sqrt() + 1),
    )


def turned(x):
    return torch.cat((-x[..., x.size(-1) // 2 :], x[..., : x.size(-1) // 2]), -1)


def chunked(x):
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], 3)


def test_rotary_embeddings():
    found = count(
        "HansaRotate",
        lambda x, w: x * w[0].cos() + turned(x) * w[1].sin(),
        lambda x, w: w[:, 1:2] * chunked(x) + w[:, :1] * x,
        lambda x, w: x * x[:, :1] + turned(x) * x[:, 1:2],
    )
    assert found == 3


def test_what_is_nearly_a_rotary_embedding():
    assert not count(
        "HansaRotate",
        lambda x, w: x * w[0] - turned(x) * w[1],
        lambda x, w: x * w[0] + turned(x * 2) * w[1],
        lambda x, w: x * w[0] + turned(x.detach()) * w[1],
        lambda x, w: x * w + turned(x) * w.sin(),
        lambda x, w: x * w[0, :, :1] + turned(x) * w[1, :, :1],
        lambda x, w: x * w[0] + torch.cat((-x[..., :4], x[..., 4:]), -1) * w[1],
        lambda x, w: x * w[0] + torch.cat((x[..., 4:], -x[..., :4]), -1) * w[1],
        lambda x, w: x * w[0] + torch.cat((-x[..., 3:7], x[..., :4]), -1) * w[1],
        lambda x, w: x * w[0] + torch.cat((-x[..., 1::2], x[..., ::2]), -1) * w[1],
        lambda x, w: x * w[0] + torch.cat((-x[:, :, 3:], x[:, :, :3]), 2) * w[1],
    )


def gelu(x, half=0.5, slope=SLOPE, cubic=0.044715, inner=None):
    inner = x if inner is None else inner
    return half * x * (1.0 + torch.tanh(slope * (inner + cubic * torch.pow(inner, 3.0))))


def test_gelus():
    found = count(
        "HansaGeluTanh",
        lambda x, w: gelu(x),
        lambda x, w: gelu(x * w),
        lambda x, w: (
            (y := x + 1) * 0.5 * (1 + torch.tanh(y * 0.7978845608 * (1 + 0.044715 * y * y)))
        ),
        lambda x, w: fn.gelu(x - 1, approximate="tanh") + fn.gelu(x) + fn.silu(x),
    )
    assert found == 4


def test_what_is_nearly_a_gelu():
    assert not count(
        "HansaGeluTanh",
        lambda x, w: gelu(x, half=0.4),
        lambda x, w: gelu(x, slope=0.7979),
        lambda x, w: gelu(x, cubic=0.0447),
        lambda x, w: gelu(x, inner=x.detach()),
        lambda x, w: gelu(x, inner=x + w),
    )


def repeated(x, times):
    batch, heads, *rest = x.shape
    return x[:, :, None].expand(batch, heads, times, *rest).reshape(batch, heads * times, *rest)


def test_attention_of_every_rank_with_groups_and_masks():
    functions = (
        lambda x, w: attend(w[0], w[1, :5], w[2, :5, :3], is_causal=True),
        lambda x, w: attend(x[:, 0], x[:, 1], w[0], w[1, :, :6]),
        lambda x, w: attend(w, w[:2], w[2:], scale=0.1, enable_gqa=True),
        lambda x, w: attend(x[:, :1], x, w, x[:, :, :1, :6] > 0.5),
        lambda x, w: attend(x, x[:, :2], x[:, 3:], enable_gqa=True),
        lambda x, w: attend(*[x.unflatten(1, (2, 2))] * 3, w[:2, None, :, :6]),
        lambda x, w: attend(x, x, x, torch.where(w[0, :, :1] > 0, w[0, :, :6], -math.inf)),
        lambda x, w: attend(x, x, x.sin(), dropout_p=1.0),
        lambda x, w: attend(x, repeated(x[:, :2], 2), x[:, 2:].repeat_interleave(2, 1)),
        # These are not in the order of groups, or not both.
        lambda x, w: attend(x, x[:, :2].repeat(1, 2, 1, 1), x[:, 2:].repeat(1, 2, 1, 1)),
        lambda x, w: attend(x, *[x[:, None, :2].expand(-1, 2, -1, -1, -1).flatten(1, 2)] * 2),
        lambda x, w: attend(x, repeated(x[:, :2], 2), x),
    )
    assert count("HansaAttention", *functions) == len(functions)


def test_repeated_heads_and_an_empty_cache_are_not_copied():
    def cached(x, _):
        keys = repeated(torch.cat([torch.tensor([]), x[:, :2]], -2), 2)
        return attend(x, keys, keys)

    model = models.from_torch_module(
        Formulas([cached]), (torch.ones(2, 4, 6, 8), torch.ones(2)), lambda output, y: output
    )
    assert ops_in(model, "HansaAttention", "BroadcastTo", "ConcatV2", part="loss") == [1, 0, 0]


def test_attention_drops_afresh_in_training_and_not_in_evaluation():
    class Dropping(nn.Linear):
        def forward(self, x):
            x = super().forward(x)
            return attend(x, x, x, dropout_p=0.5 if self.training else 0.0)

    module, batch = Dropping(4, 4), (torch.randn(2, 5, 4), torch.randn(2, 5, 4))
    model = models.from_torch_module(module, batch, fn.mse_loss)
    rounds = [train(model, [batch], 0) for _ in range(3)]
    assert len({float(metrics["loss"]) for _, metrics in rounds}) == 3
    evaluated = algorithms.build_evaluation(model)(rounds[0][0], [[batch]])["loss"]
    assert evaluated == pytest.approx(fn.mse_loss(module.eval()(batch[0]), batch[1]).item())


@pytest.mark.parametrize(
    "loss",
    [
        lambda o, y: fn.cross_entropy(o[:, :-1].reshape(-1, 9), y[:, 1:].flatten()),
        lambda o, y: fn.cross_entropy(o.float()[..., :-1, :].contiguous().mT, y[:, 1:]),
    ],
)
def test_logits_are_sliced_before_their_layer(loss):
    module = Then(lambda x, table, head: head(table(x)), nn.Embedding(9, 4), nn.Linear(4, 9))
    batches = [(ids(n, length),) * 2 for n, length in ((4, 6), (1, 3), (2, 8))]
    model = models.from_torch_module(module, batches[0], loss)
    assert_trains_alike(model, module, batches, lambda m, b: loss(m(b[0]), b[1]))
    assert re.search(rb"WithLogits\x1a.[\w/]*BiasAdd", graph_of(model, "loss"), re.DOTALL)


def test_a_slice_of_the_classes_stays_after_their_layer():
    batches = [(torch.randn(n, 4), ids(n, below=5)) for n in (4, 1)]
    check(nn.Linear(4, 9), batches, lambda o, y: fn.cross_entropy(o[:, 2:7], y))
