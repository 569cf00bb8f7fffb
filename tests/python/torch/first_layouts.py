"""What the samples in `samples/first_layouts` were made of, by a Hansa with version 1's names."""

import numpy as np
import torch
from torch import nn

import hansa
from hansa.learning import algorithms, models, optimizers
from tests.python.saved_states import FOLDER

SAMPLES = FOLDER.parent / "first_layouts"
X = np.sin(np.arange(72, dtype=np.float32)).reshape(4, 2, 3, 3)
CLIENTS = [[(X * scale, np.array([0, 1, 1, 0]))] * 2 for scale in (1, 2, -1)]
IDS = ["a", "b", "c"]


def network():
    module = nn.Sequential(
        *(nn.Conv2d(2, 2, 2), nn.Flatten(), nn.Linear(8, 3), nn.Tanh()),
        *(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3), nn.Linear(3, 2)),
    )
    with torch.no_grad():
        for at, weight in enumerate(module.parameters()):
            weight.copy_(torch.cos(torch.arange(weight.numel()) * 1.7 + at).view_as(weight) / 2)
    return module


def convert():
    return models.from_torch_module(network(), CLIENTS[0][0], nn.CrossEntropyLoss())


def processes(model):
    client, server = optimizers.build_sgdm(0.1), optimizers.build_sgdm(1.0, 0.9)
    return {
        "scaffold": algorithms.build_scaffold(model, 3, client, server),
        "frozen": algorithms.build_scaffold(model, 3, client, server, roles={"4.*": "frozen"}),
        "local": algorithms.build_weighted_fed_avg(model, client, server, roles={"6.*": "local"}),
    }


def after_a_round(process):
    store = hansa.simulation.ClientStateStore(process.initial_client_state)
    state = store.run(process.next, process.initialize(), CLIENTS, ids=IDS).state
    return {"server": state, "clients": {name: store.get(name) for name in IDS}}
