"""A constant of PyTorch's has no gradient here, however it was made, or else it is refused."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as fn
from torch.utils.checkpoint import checkpoint

import hansa
from hansa.learning import algorithms, models
from tests.python.torch.beside_torch import changes, check, differences, expected_metrics, train
from tests.python.torch.test_refusals import BATCH, Step, assert_said, problems


class Branch(nn.Module):
    """`function` gets a hidden tensor and this module. What it gives scales a second one."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.layer = nn.Linear(6, 6)
        self.register_buffer("memory", torch.rand(6))

    def forward(self, x):
        made = self.function(self.layer(x), self)
        return made * (x + self.layer.bias).sin()


class Branches(nn.ModuleDict):
    def forward(self, x):
        return sum(branch(x) for branch in self.values())


def compare(functions):
    module = Branches({f"by_{name}": Branch(function) for name, function in functions.items()})
    check(module, [(torch.randn(n, 6), torch.randn(n, 6)) for n in (3, 1)], fn.mse_loss, rate=0.001)


def under(context, function=lambda h, own: own.layer(h).relu_()):
    def run(h, own):
        with context():
            made = function(h, own)
        return made + 0

    return run


def cut_in_place(h, own):
    earlier = h.view(-1, 2, 3)
    h.detach_()
    return h * earlier.flatten(1)


def frozen_for_a_while(h, own):
    own.layer.requires_grad_(False)
    result = own.layer(h)
    for parameter in own.parameters():
        parameter.requires_grad = True
    return result


def written_without_gradient(h, own):
    result = torch.zeros_like(h)
    with torch.no_grad():
        result[:, :3] = h[:, 3:]
        result += h
    result[:, 0] += h[:, 1]
    return result


def averaged_through_data(h, own):
    if own.training:
        own.memory.data.mul_(0.9).add_(h.mean(0), alpha=0.1)
        own.memory.data += h.mean(0)
    return own.memory * 1


def averaged_without_gradient(h, own):
    if own.training:
        with torch.no_grad():
            own.memory.lerp_(h.mean(0), 0.1)
    return own.memory.clone()


def begun_anew(h, own):
    h = h.detach_().requires_grad_()
    return h * h


def inner_gradient(create_graph):
    def run(h, own):
        with torch.enable_grad():
            h = h if h.requires_grad else h.requires_grad_()
            return torch.autograd.grad((h * h * h).sum(), h, create_graph=create_graph)[0]

    return run


EXACT = {
    "detach": lambda h, own: h.detach() + torch.detach(h) + torch.ops.aten.detach.default(h),
    "data": lambda h, own: h.data + own.layer.bias.data,
    "tensor": lambda h, own: torch.tensor(h) + torch.tensor(h, requires_grad=True).sin(),
    "new_tensor": lambda h, own: own.memory.new_tensor(h).relu_(),
    "as_tensor": lambda h, own: torch.as_tensor(h) + torch.as_tensor(h, dtype=torch.double).float(),
    "variable": lambda h, own: torch.autograd.Variable(h) + nn.Parameter(h),
    "state_dict": lambda h, own: h * own.state_dict()["layer.bias"],
    "no_grad": under(torch.no_grad),
    "disabled": under(lambda: torch.set_grad_enabled(False)),
    "inference": under(torch.inference_mode),
    "added": under(torch.inference_mode, lambda h, own: own.memory.expand_as(h).clone().add_(h)),
    "enabled_again": under(torch.no_grad, under(torch.enable_grad)),
    "view": under(torch.no_grad, lambda h, own: own.layer.weight.T[0]),
    "unchanged": under(torch.no_grad, lambda h, own: h.float()),
    "sorted": under(torch.no_grad, lambda h, own: h.sort(1).values),
    "cut": cut_in_place,
    "frozen": frozen_for_a_while,
    "written": written_without_gradient,
    "average": averaged_through_data,
    "lerp": averaged_without_gradient,
    "anew": begun_anew,
    "first_order": inner_gradient(False),
    "second_order": inner_gradient(True),
    "checkpoint": lambda h, own: checkpoint(own.layer, h, use_reentrant=False),
    "normal": lambda h, own: torch.normal(h, h * 0),
}


@pytest.mark.filterwarnings("ignore:To copy construct")
def test_gradients_stop_where_they_do_in_torch():
    compare(EXACT)


def test_recurrent_layers_with_and_without_gradients():
    def run(x, fixed, free):
        with torch.no_grad():
            x = fixed(x[None])[0]
        output, (state, _) = free(x)
        return (output * state.detach())[0]

    module = Step(run, nn.GRU(6, 6), nn.LSTM(6, 6))
    check(module, [(torch.randn(3, 6), torch.randn(3, 6))], fn.mse_loss)


@pytest.mark.parametrize("norm", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_the_vectors_of_a_spectral_norm_are_constants(norm):
    module, batch = norm(nn.Linear(6, 6)), (torch.randn(3, 6), torch.randn(3, 6))
    start = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    weights = train(models.from_torch_module(module, batch, fn.mse_loss), [batch] * 2, 1)[0]
    expected_metrics(
        module, [batch] * 2, {"loss": fn.mse_loss}, torch.optim.SGD(module.parameters(), 1)
    )
    expected = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    module.load_state_dict(start)
    weights.assign_weights_to(module)
    assert differences(module.state_dict(), expected, 1e-4) == {}


def test_neither_decay_nor_noise_moves_a_weight_that_gets_no_gradient():
    def run(x, backbone, tied, head, unused):
        with torch.no_grad():
            x = tied(backbone(x))
        return head(x[None])[0][0]

    module = Step(run, nn.Linear(6, 6), nn.Linear(6, 6), nn.RNN(6, 6), nn.PReLU())
    module.layers[1].bias = module.layers[2].bias_hh_l0
    model = models.from_torch_module(module, BATCH, fn.mse_loss)
    noise = hansa.aggregators.DifferentiallyPrivateFactory.gaussian_fixed(1.0, 1, 0.1)
    for options in ({"server_optimizer_fn": torch.optim.AdamW}, {"model_aggregator": noise}):
        process = algorithms.build_unweighted_fed_avg(model, torch.optim.AdamW, **options)
        trained, state = copy.deepcopy(module), process.next(process.initialize(), [[BATCH]]).state
        process.get_model_weights(state).assign_weights_to(trained)
        still = [name for name, change in changes(trained, module).items() if not change.any()]
        assert still == ["layers.0.weight", "layers.0.bias", "layers.1.weight", "layers.3.weight"]


class Identity(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x

    @staticmethod
    def backward(context, gradient):
        return -gradient


def read_after_a_change(h, own):
    kept = h.detach()[:, :1]
    return h.add_(1) * kept


def rebound(h, own):
    own.memory.data = h.mean(0)
    return h


def rounded(h, own):
    h.data = h.data.round()
    return h


def backward_inside(h, own):
    h.sum().backward(retain_graph=True)
    return h


def hooked(h, own):
    h.register_hook(torch.neg)
    return h


def test_what_cannot_be_exact_is_refused():
    def coarse():
        return torch.autograd.graph.saved_tensors_hooks(lambda x: x.round(), lambda x: x)

    accumulating = nn.Linear(6, 6)
    accumulating.bias.register_post_accumulate_grad_hook(lambda p: p.grad.zero_())
    functions = {
        "stale": read_after_a_change,
        "through": lambda h, own: h.detach().clamp_(0, 1),
        "inplace": under(torch.no_grad, lambda h, own: fn.relu(h, inplace=True)),
        "rebound": rebound,
        "rounded": rounded,
        "backward": backward_inside,
        "hooked": hooked,
        "saved": under(coarse),
        "identity": lambda h, own: Identity.apply(h),
        "mapped": lambda h, own: torch.vmap(torch.Tensor.detach, 1, 1)(h),
    }
    found = problems({k: Branch(f) for k, f in functions.items()} | {"late": accumulating})
    expected = {
        "module.stale": "whose memory it shares",
        "module.through": "in place",
        "module.inplace": "in place",
        "module.rebound": "use copy_",
        "module.rounded": "in place",
        "module.backward": "backward()",
        "module.hooked": "hooks",
        "module.saved.layer": "saved_tensors_hooks",
        "module.saved": "saved_tensors_hooks",
        "module.identity": "own gradient",
        "module.mapped": "torch.func",
        "module.late.bias": "hooks",
    }
    assert_said(found, expected)


def hooked_node(h, own):
    h.grad_fn.register_prehook(lambda gradients: (-gradients[0],))
    return h


def left_frozen(h, own):
    own.layer.weight.requires_grad_(False)
    return h


def gradient_of(function):
    return lambda h, own: torch.autograd.grad(function(h).sum(), h)[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (hooked_node, "on a grad_fn"),
        (left_frozen, "layer.weight: a step changes its requires_grad"),
        (gradient_of(torch.tanh), r"test_constants.py:\d+\): torch.autograd.grad can be"),
        (lambda h, own: torch.func.grad(lambda x: x.tanh().sum())(h), ""),
        (lambda h, own: torch.tensor([h[0, 0], h[0, 1]]).sum(), r"test_constants.py:\d+"),
        (lambda h, own: copy.deepcopy(own.layer)(h), r"test_constants.py:\d+"),
    ],
)
def test_what_the_export_cannot_follow_is_refused(function, message):
    with pytest.raises(ValueError, match=f"(?s)cannot convert this Branch.*{message}"):
        models.from_torch_module(Branch(function), BATCH, fn.mse_loss)


def test_an_inner_gradient_through_a_recurrent_layer_is_refused():
    def run(x, layer):
        output = layer(x[None].requires_grad_())[0][0]
        return output + torch.autograd.grad(output.sum(), layer.bias_hh_l0, allow_unused=True)[0]

    assert "torch.autograd.grad" in problems({"a": Step(run, nn.RNN(6, 6))})["module.a.layers.0"]


def test_a_global_hook_is_refused():
    before = nn.modules.module._global_is_full_backward_hook
    with nn.modules.module.register_module_full_backward_hook(lambda *_: None):
        found = problems({})
    nn.modules.module._global_is_full_backward_hook = before
    assert "global hooks" in found["module"]
