"""Each supported operator has PyTorch's values and gradients, in each layout of its input."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as fn

from tests.python.torch.beside_torch import check

SHAPE = (4, 6, 5)


class Case(nn.Module):
    """The gradient of `gain` shows the function's values, and that of `offset` its slopes."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.offset = nn.Parameter(torch.zeros(SHAPE))
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, x):
        results = self.function(x + self.offset)
        results = results if isinstance(results, (tuple, list)) else [results]
        flat = [result.flatten() for result in results]
        return (torch.cat(flat) if len(flat) > 1 else flat[0]) * self.gain


class Cases(nn.ModuleDict):
    def __init__(self, cases, turned, fixed):
        super().__init__({f"case_{name}": Case(function) for name, function in cases.items()})
        self.turned, self.fixed = turned, fixed

    def forward(self, x):
        x = torch.stack([x[0], x[-1].flip(0)]) if self.fixed else x
        x = x.permute(0, 3, 1, 2) if self.turned else x
        flat = torch.cat([case(x) for case in self.values()])
        return (flat * torch.arange(flat.shape[0]).cos()).sum() / 10


def compare(cases, turned=False, fixed=False):
    """The inputs are in tenths, so that they have ties and lie on kinks.

    They are channels-last in memory if `turned`. If `fixed`, the cases always get two examples,
    which PyTorch exports much faster.
    """
    shape = (*SHAPE[1:], SHAPE[0]) if turned else SHAPE
    batches = [(torch.randint(-20, 20, (n, *shape)) / 10, torch.zeros(n)) for n in (4, 1)]
    check(Cases(cases, turned, fixed), batches, lambda output, y: output, rate=1 / 1024)


def each(*functions):
    return lambda x: [function(x) for function in functions]


class Then(nn.Module):
    """Layers with a function of them."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def on_rows(layer):
    return nn.Sequential(nn.Flatten(1, 2), layer)


def perturbed(module):
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor += torch.rand_like(tensor)
    return module


def test_elementwise():
    compare(
        {
            "smooth": each(torch.exp, torch.expm1, torch.sin, torch.cos, torch.sinh, torch.cosh),
            "bounded": each(
                torch.tanh, torch.sigmoid, torch.atan, torch.asinh, torch.erf, torch.erfc
            ),
            "small": lambda x: each(torch.tan, torch.asin, torch.acos, torch.atanh)(x / 3),
            "logs": lambda x: each(torch.log, torch.log1p, torch.log2, torch.log10)(x + 3),
            "roots": lambda x: each(torch.sqrt, torch.rsqrt, torch.reciprocal, torch.acosh)(x + 4),
            "kinks": each(torch.abs, torch.sign, torch.floor, torch.ceil, torch.round, torch.trunc),
            "arithmetic": lambda x: (2 - x.add(x[0], alpha=3) * -x / (x[:, :1] + 3)) / x.size(0),
            "powers": lambda x: [x**2, x**3, x**0, (x + 3) ** 0.5, (x + 3) ** -1.5, 2**x],
            "division": lambda x: [x % 0.73, x.fmod(0.73), x.div(0.73, rounding_mode="trunc")],
            "integers": lambda x: (
                x.mean() + (x * 7.3).long() // 2 % 3 + x.int() / 2 + (x.int() & 1)
            ),
            "binary": lambda x: [x.atan2(x[0] + 3), x.xlogy(x[0] + 3)],
            "extremes": lambda x: [x.maximum(x[:, :1]), x.minimum(x[:, :1]), x.clamp(-0.55, 0.95)],
            "masks": lambda x: [
                torch.where((x > 0) & (x <= 1) | ~(x >= -1) ^ (x.long() < 0.5), x, 2 * x),
                x.masked_fill((x == 0).logical_or(x != 1).logical_and(x.logical_not()), 3),
                x.log().isnan().logical_xor((1 / x).isinf()),
            ],
        },
        fixed=True,
    )


def test_activations():
    names = "ReLU ReLU6 LeakyReLU ELU SELU GELU SiLU Mish Hardswish Hardsigmoid Hardtanh PReLU"
    names += " LogSigmoid Softsign Tanhshrink Softshrink"
    cases = {name: getattr(nn, name)() for name in names.split()}
    cases |= {
        "gelu": nn.GELU("tanh"),
        "celu": nn.CELU(0.7),
        "softplus": lambda x: fn.softplus(x * 60, beta=2) / 60,
        "glu": nn.GLU(1),
        "softmax": each(nn.Softmax(1), nn.Softmax(-1), nn.LogSoftmax(2)),
    }
    compare(cases, turned=True, fixed=True)


def write_parts(x):
    y = x.clone()
    y[:, 1] = 2 * x[:, 0]
    y[:, :, 1:3] *= 3
    y[..., ::2] = x[..., 2:]
    y[y > 1] = 0.5
    y[:, [0, 2], [1, -1]] = x[:, :2, 0]
    y.view(y.size(0), 4, 2, 3, 5)[:, 0, 1].add_(1)
    return y


@pytest.mark.parametrize("turned", [False, True])
def test_shapes_and_indexing(turned):
    def ids(x):
        return (x.abs() * 1.9).long()

    compare(
        {
            "views": lambda x: x.transpose(1, 3).reshape(-1, 3, 8).unsqueeze(1).squeeze(1).mT,
            "regrouped": lambda x: x.flatten(1).unflatten(1, (3, 40)) * x[0].reshape(3, 40),
            "slices": lambda x: [x[:, 1:, ::2, -3:], x[:, -1], x[-1], x[..., None, 4:99], x[1:]],
            "splits": lambda x: [*x.chunk(2, 1), x.split([1, 5], 2)[1], *x.unbind(3)],
            "joins": lambda x: [torch.cat([x, x[:, :1]], 1), torch.stack([x, 2 * x], -2)],
            "repeats": lambda x: [x[:, :1].expand(2, -1, 3, -1, -1), x.repeat(1, 2, 1, 3)],
            "turns": lambda x: [x.flip(1, 3), x.roll(2, 2), x.tril(1), x.repeat_interleave(2, 1)],
            "pads": lambda x: [fn.pad(x, (1, -2, 0, 3), value=2), fn.pad(x, [1] * 4, "reflect")],
            "takes": lambda x: [x[:, [3, -1]], x[:, [0, 1], :, [2, 3]], x[:, :, ids(x)[0, 0], 1]],
            "gathers": lambda x: [x.gather(2, ids(x)[:, :2]), x.index_select(1, ids(x)[0, 0, 0])],
            "scatters": lambda x: [
                x.scatter(1, ids(x)[:, :1], x[:, 1:2] * 2),
                x.scatter(3, ids(x), 2.0),
                x.scatter_add(2, ids(x), x),
                fn.one_hot(ids(x), 4),
            ],
            "by_index": lambda x: [
                x.index_add(-1, ids(x)[0, 0, 0, :2], x[..., 1:3], alpha=2),
                x.index_copy(1, torch.tensor([3, 0]), x[:, 1:3] * 2),
            ],
            "writes": write_parts,
            "made": lambda x: [
                x.new_ones(x.size(0), 2),
                torch.zeros_like(x),
                torch.arange(1, 2, 0.3),
            ],
            "resized": lambda x: [
                fn.interpolate(x, scale_factor=2),
                fn.interpolate(x, (7, 9), mode="bilinear"),
                fn.interpolate(x, scale_factor=(0.7, 1.3), mode="bicubic", align_corners=True),
                fn.interpolate(x[:, 0], scale_factor=1.7, mode="linear"),
                fn.interpolate(x, (4, 8), mode="nearest-exact"),
                fn.pixel_shuffle(x, 2),
            ],
        },
        turned,
        fixed=turned,
    )


def test_reductions():
    def distinct(x):
        return x + torch.arange(math.prod(SHAPE)).view(SHAPE) / 2000

    compare(
        {
            "sums": lambda x: [
                x.sum(),
                x.sum((1, 3)),
                x.mean(2, keepdim=True),
                x.mean(),
                x.prod(1),
            ],
            "flat": lambda x: [
                x.flatten(1).sum(1),
                x.flatten(1).argmax(1),
                x.flatten(1).softmax(1),
            ],
            "extremes": lambda x: [
                x.amax(1),
                x.amin((2, 3)),
                x.max(),
                x.min(),
                *x.max(1),
                *x.min(2),
            ],
            "positions": lambda x: [x.argmax(1), x.argmin(), (x > 1).any(1), (x > -2).all()],
            "spread": lambda x: [x.var(1), x.std((2, 3), unbiased=False), x.var(), x.logsumexp(1)],
            "norms": lambda x: [x.norm(dim=1), x.norm(1, 2), x.norm(3), x.relu().norm(dim=1)],
            "angles": lambda x: [fn.normalize(x + 3), fn.cosine_similarity(x + 3, x.flip(1))],
            "scans": lambda x: [x.cumsum(1), (x + 2.5).cumprod(1) / 10],
            "sorts": lambda x: [*distinct(x).topk(2, 1), *distinct(x).sort(2)],
        },
        turned=True,
    )


def test_products_and_attention():
    attend = fn.scaled_dot_product_attention
    mask = nn.Transformer.generate_square_subsequent_mask(6)
    encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(20, 2, 8, 0, batch_first=True), 1, enable_nested_tensor=False
    )

    def steps(x):
        return x.transpose(1, 2).flatten(2)

    def cross(x, attention):
        return attention(steps(x), steps(x)[:, :3], steps(x)[:, 3:], x[:, 0, 0, :3] > 5)

    compare(
        {
            "linear": nn.Linear(5, 3),
            "one_output": nn.Sequential(nn.Flatten(), nn.Linear(120, 1)),
            "matmul": lambda x: [
                x @ x.mT,
                x @ x[0, 0, 0],
                x[0, 0, 0] @ x[0].mT,
                x[0, 0].T @ x[0, 1],
            ],
            "addmm": lambda x: [
                x[0, 0].addmm(x[0, 1], x[0, 2, 1:], beta=2, alpha=3),
                x[0].bmm(x[0].mT),
            ],
            "einsum": lambda x: torch.einsum("bchw,bdhv->bcdv", x, x) / 10,
            "causal": lambda x: attend(x, x * 2, x.sin(), is_causal=True, scale=0.3),
            "masked": lambda x: attend(x, x, x, x[..., :1] + x[..., :1].mT > 1),
            "grouped": lambda x: attend(x, x[:, :2], x[:, 2:], enable_gqa=True),
            "cross": Then(cross, nn.MultiheadAttention(20, 4, batch_first=True)),
            "encoder": Then(lambda x, layer: layer(steps(x), mask), encoder),
        }
    )


def test_convolution_and_pooling():
    compare(
        {
            "strided": nn.Conv2d(4, 3, (3, 2), stride=(2, 1), padding=(1, 0)),
            "dilated": nn.Conv2d(4, 3, 2, padding="same", dilation=(3, 1), bias=False),
            "circular": nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"),
            "grouped": nn.Conv2d(4, 6, 3, groups=2),
            "depthwise": nn.Conv2d(4, 8, 3, stride=2, padding=1, groups=4),
            "transposed": nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2),
            "line": on_rows(nn.Conv1d(24, 6, 3, stride=2, padding=1, groups=3)),
            "line_depthwise": on_rows(nn.Conv1d(24, 24, 2, dilation=2, groups=24)),
            "max": each(nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2, ceil_mode=True)),
            "average": each(
                nn.AvgPool2d(2),
                nn.AvgPool2d(3, 2, 1, ceil_mode=True),
                nn.AvgPool2d(3, 1, 1, count_include_pad=False),
                nn.AvgPool2d(2, divisor_override=3),
            ),
            "adaptive": each(*map(nn.AdaptiveAvgPool2d, [1, (3, 5), (4, 3)])),
            "adaptive_max": each(*map(nn.AdaptiveMaxPool2d, [1, (4, 3)])),
            "lines": lambda x: each(nn.MaxPool1d(2), nn.AvgPool1d(3, 2), nn.AdaptiveAvgPool1d(2))(
                x[:, 0]
            ),
        }
    )


def test_normalization():
    fixed = nn.BatchNorm2d(4).eval()
    cases = {
        "batch": nn.BatchNorm2d(4, momentum=0.3),
        "bare": nn.BatchNorm2d(4, affine=False, track_running_stats=False),
        "line": on_rows(nn.BatchNorm1d(24)),
        "fixed": fixed,
        "layer": nn.LayerNorm(5),
        "whole": nn.LayerNorm(SHAPE, bias=False),
        "group": nn.GroupNorm(2, 4),
        "instance": nn.InstanceNorm2d(4, affine=True),
        "rms": nn.RMSNorm(5),
        "weight": nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3)),
    }
    compare({name: perturbed(module) for name, module in cases.items()}, turned=True)


def test_embedding_and_recurrent_layers():
    def run(x, layer):
        output, state = layer(x[:, 0, :3] if layer.batch_first else x[:, 0, :3].transpose(0, 1))
        return [output, *state] if isinstance(state, tuple) else [output, state]

    def from_state(x, layer):
        return layer(x[:, 0], (x[None, :, 1, 0].contiguous(), x[None, :, 2, 0].contiguous()))[0]

    compare(
        {
            "embedding": Then(lambda x, e: e(x.abs().long()) * x[..., None], nn.Embedding(3, 2, 1)),
            "lstm": Then(run, nn.LSTM(5, 3, 2, bidirectional=True)),
            "state": Then(from_state, nn.LSTM(5, 5, bias=False, batch_first=True)),
            "gru": Then(run, nn.GRU(5, 3, 2, bidirectional=True, batch_first=True)),
            "rnn": Then(run, nn.RNN(5, 3, nonlinearity="relu", bias=False)),
            "lstm_cell": Then(lambda x, cell: cell(x[:, 0, 0]), nn.LSTMCell(5, 3)),
            "gru_cell": Then(lambda x, cell: cell(x[:, 0, 0]), nn.GRUCell(5, 3)),
        }
    )


def test_losses():
    weight = torch.tensor([1, 2, 0.5, 3])

    def labels(x):
        return (x[:, 0].abs() * 1.9).long()

    def truth(x):
        return x.detach().flip(1).sigmoid()

    compare(
        {
            "cross_entropy": lambda x: [
                fn.cross_entropy(x, labels(x), weight, ignore_index=1, label_smoothing=0.1),
                fn.cross_entropy(x, labels(x), reduction="none", ignore_index=2),
                fn.cross_entropy(x, labels(x), reduction="sum"),
                fn.cross_entropy(x, x.flip(1).softmax(1), weight, label_smoothing=0.2),
            ],
            "nll": lambda x: [
                fn.nll_loss(x.contiguous(), labels(x), weight),
                fn.nll_loss(x[0, 0, :, :4], labels(x)[0, :, 0]),
            ],
            "binary": lambda x: fn.binary_cross_entropy((x * 20).sigmoid(), truth(x)),
            "logits": lambda x: fn.binary_cross_entropy_with_logits(
                x * 60, truth(x), pos_weight=x[0, 0, 0].abs().detach()
            ),
            "distances": lambda x: [
                f(x, truth(x)) for f in (fn.mse_loss, fn.l1_loss, fn.smooth_l1_loss, fn.huber_loss)
            ],
            "divergence": lambda x: fn.kl_div(x.log_softmax(1), truth(x), reduction="batchmean"),
        },
        turned=True,
        fixed=True,
    )


def test_gradients_stop_where_they_do_in_torch():
    def without_gradient(x, layer):
        with torch.no_grad():
            fixed = layer(x)
        return fixed * layer(x)

    compare(
        {
            "detach": lambda x: x * x.detach() + x.data.sin(),
            "no_grad": Then(without_gradient, nn.Linear(5, 2)),
        }
    )
