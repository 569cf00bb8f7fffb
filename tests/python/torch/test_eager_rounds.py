"""An algorithm with `eager=True` on a module from PyTorch."""

import numpy as np
import torch
from torch import nn

import hansa
from hansa.learning import models
from tests.python.learning.rounds_by_hand import assert_close, assert_eager_is_traced, fed_avg, run

DRAWS = torch.Generator().manual_seed(0)
CLIENTS = [
    [(torch.randn(n, 2, 4, 4, generator=DRAWS), torch.arange(n) % 3) for n in sizes]
    for sizes in ([4, 3], [5])
]


def converted():
    torch.manual_seed(0)
    stack = nn.Conv2d(2, 3, (3, 2)), nn.BatchNorm2d(3), nn.Tanh(), nn.Flatten(), nn.Linear(18, 3)
    net = nn.Sequential(*stack)
    return net, models.from_torch_module(net, CLIENTS[0][0], nn.CrossEntropyLoss())


def test_both_forms_agree():
    assert_eager_is_traced(converted()[1], CLIENTS)


def test_tensors_and_taps_have_the_modules_layouts():
    net, model = converted()
    seen = {}

    @hansa.algorithm(eager=True)
    def watched(model, server, cohort):
        x = CLIENTS[0][0][0].numpy()
        seen.update(server.weights.items(), tap=model.apply(server.weights, x, tap="0"))
        cohort.map(lambda client: client.train(server.weights, lambda p: torch.optim.Adam(p)))

    run(watched(model), CLIENTS)
    for name, tensor in {**dict(net.named_parameters()), "tap": net[0](CLIENTS[0][0][0])}.items():
        np.testing.assert_allclose(seen[name], tensor.detach(), atol=1e-6)


def test_a_round_with_no_batch():
    first, last, _ = run(fed_avg(eager=True)(converted()[1]), [[]])
    assert_close(last, first, 0)
