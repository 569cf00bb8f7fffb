"""The baselines that give each client a model, as plain PyTorch loops written from their papers.

They are called as those of `papers` are. Each gives the server's network, and by client the
networks of those who took part.
"""

from copy import deepcopy

import torch
from torch.nn import functional

from tests.python.torch.papers import (
    averaged,
    mean,
    own_loss,
    proximal,
    setting,
    size,
    trained,
    vector,
    whole_loss,
    with_vector,
)


def slope(loss, net, **options):
    parts = torch.autograd.grad(loss, list(net.parameters()), **options)
    return torch.cat([part.flatten() for part in parts])


def ditto(net, clients, cohorts, optimizer, proximal_strength, personal_epochs):
    """Li et al. 2021, algorithm 2. Personal models start as the first model."""
    first, own = net, {}
    for cohort in cohorts:
        for k in cohort:
            loss = proximal(net, proximal_strength)
            own[k] = trained(own.get(k, first), clients[k] * personal_epochs, optimizer, loss)
        ends = [trained(net, clients[k], optimizer) for k in cohort]
        net = averaged(ends, [size(clients[k]) for k in cohort])
    return net, own


def with_head(net, head):
    net = deepcopy(net)
    net.head = deepcopy(head)
    return net


def fed_rep(net, clients, cohorts, optimizer, head_epochs):
    """Collins et al. 2021, algorithm 1. The server's head stays the first."""
    heads = {}
    for cohort in cohorts:
        ends = []
        for i in cohort:
            local = with_head(net, heads.get(i, net.head))
            local = trained(local, clients[i] * head_epochs, optimizer, part=lambda x: x.head)
            heads[i] = local.head
            ends.append(trained(local, clients[i], optimizer, part=lambda x: x.body))
        net = with_head(averaged(ends), net.head)
    return net, {i: with_head(net, head) for i, head in heads.items()}


def per_fed_avg(net, clients, cohorts, optimizer, personal_learning_rate, first_order):
    """Fallah et al. 2020, algorithm 1. The halves of a batch stand for its independent batches."""
    alpha, beta, own = personal_learning_rate, setting(net, optimizer, "lr"), {}
    for cohort in cohorts:
        ends = []
        for i in cohort:
            local = net
            for x, y in clients[i]:
                half = (len(y) + 1) // 2
                inner = slope(own_loss(local, x[:half], y[:half]), local, create_graph=True)
                ahead = with_vector(net, vector(local) - alpha * inner)
                outer = slope(own_loss(ahead, x[-half:], y[-half:]), ahead)
                if not first_order:
                    outer = outer - alpha * slope(inner.dot(outer), local)
                local = with_vector(net, vector(local) - beta * outer)
            ends.append(local)
            own[i] = with_vector(net, vector(net) - alpha * slope(whole_loss(net, clients[i]), net))
        net = averaged(ends)
    return net, own


def pfed_me(
    net, clients, cohorts, optimizer, proximal_strength, personal_learning_rate, personal_steps
):
    """Dinh et al. 2020, algorithm 1 with a beta of 1.

    As in the authors' code, theta starts a round as the server's model, and goes on from batch
    to batch.
    """
    eta, own = setting(net, optimizer, "lr"), {}

    def inner(parameters):
        return torch.optim.SGD(parameters, personal_learning_rate)

    for cohort in cohorts:
        ends = []
        for i in cohort:
            local = theta = net
            for batch in clients[i]:
                loss = proximal(local, proximal_strength)
                theta = trained(theta, [batch] * personal_steps, inner, loss)
                w = vector(local)
                local = with_vector(net, w - eta * proximal_strength * (w - vector(theta)))
            ends.append(local)
            own[i] = theta
        net = averaged(ends)
    return net, own


def fed_proto(net, clients, cohorts, optimizer, prototype_weight):
    """Tan et al. 2022, algorithm 1. Only prototypes travel, so the server's model stays.

    The distance is the authors' code's: the mean square, over examples and features.
    """
    own, prototypes = {}, {}

    def loss(local, x, y):
        z = local.represent(x)
        aims = [prototypes.get(label, row) for label, row in zip(y.tolist(), z, strict=True)]
        distance = functional.mse_loss(z, torch.stack(aims).detach())
        return functional.cross_entropy(local.head(z), y) + prototype_weight * distance

    for cohort in cohorts:
        rows = {}
        for i in cohort:
            own[i] = trained(own.get(i, net), clients[i], optimizer, loss)
            for x, y in clients[i]:
                for label, row in zip(y.tolist(), own[i].represent(x).detach(), strict=True):
                    rows.setdefault(label, []).append(row)
        prototypes.update({label: mean(found) for label, found in rows.items()})
    return net, own


def ifca(nets, clients, cohorts, optimizer):
    """Ghosh et al. 2020, algorithm 1 with option II. Gives all models, and each client's index."""
    nets, chosen = list(nets), {}
    for cohort in cohorts:
        ends = {}
        for i in cohort:
            chosen[i] = int(torch.stack([whole_loss(net, clients[i]) for net in nets]).argmin())
            ends.setdefault(chosen[i], []).append(trained(nets[chosen[i]], clients[i], optimizer))
        for j, members in ends.items():
            nets[j] = averaged(members)
    return nets, chosen
