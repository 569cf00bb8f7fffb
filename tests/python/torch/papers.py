"""The baselines that train one model for all, as plain PyTorch loops written from their papers.

Each takes the first network, which it leaves alone, every client's batches, the cohort of each
round, and a function from parameters to an optimizer. It gives the server's network.
"""

from copy import deepcopy

import torch
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def vector(net):
    return parameters_to_vector(net.parameters())


def with_vector(net, values):
    net = deepcopy(net)
    vector_to_parameters(values.detach().clone(), net.parameters())
    return net


def size(batches):
    return sum(len(y) for _, y in batches)


def own_loss(net, x, y):
    return functional.cross_entropy(net(x), y)


def whole_loss(net, batches):
    return own_loss(net, *map(torch.cat, zip(*batches, strict=True)))


def penalized(penalty):
    """The loss, plus a function of the vector of the parameters."""
    return lambda net, x, y: own_loss(net, x, y) + penalty(vector(net))


def proximal(anchor, strength):
    return penalized(lambda w: strength / 2 * (w - vector(anchor).detach()).square().sum())


def trained(net, batches, optimizer, loss=own_loss, part=lambda net: net):
    net = deepcopy(net).train()
    steps = optimizer(part(net).parameters())
    for x, y in batches:
        net.zero_grad()
        loss(net, x, y).backward()
        steps.step()
    return net


def mean(values, weights=None):
    weights = weights or [1] * len(values)
    return sum(weight * value for weight, value in zip(weights, values, strict=True)) / sum(weights)


def averaged(nets, weights=None):
    """Batch norm's statistics are averaged with the parameters."""
    result = deepcopy(nets[0])
    for name, tensor in result.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(mean([net.state_dict()[name] for net in nets], weights))
    return result


def setting(net, optimizer, name):
    return optimizer(net.parameters()).defaults[name]


def fed_avg(net, clients, cohorts, optimizer, weigh=size):
    """McMahan et al. 2017, algorithm 1."""
    for cohort in cohorts:
        ends = [trained(net, clients[k], optimizer) for k in cohort]
        net = averaged(ends, [weigh(clients[k]) for k in cohort])
    return net


def fed_prox(net, clients, cohorts, optimizer, proximal_strength):
    """Li et al. 2020, algorithm 2, with the weighted mean of its experiments."""
    for cohort in cohorts:
        loss = proximal(net, proximal_strength)
        ends = [trained(net, clients[k], optimizer, loss) for k in cohort]
        net = averaged(ends, [size(clients[k]) for k in cohort])
    return net


def scaffold(net, clients, cohorts, optimizer):
    """Karimireddy et al. 2020, algorithm 1 with option II and a global step of 1."""
    rate = setting(net, optimizer, "lr")
    c = torch.zeros_like(vector(net))
    own = [c] * len(clients)
    for cohort in cohorts:
        x, ys, changes = vector(net).detach(), [], []
        for i in cohort:
            corrected = penalized((c - own[i]).dot)
            ys.append(vector(trained(net, clients[i], optimizer, corrected)).detach())
            new = own[i] - c + (x - ys[-1]) / (len(clients[i]) * rate)
            changes.append(new - own[i])
            own[i] = new
        net = with_vector(net, mean(ys))
        c = c + len(cohort) / len(clients) * mean(changes)
    return net


def fed_nova(net, clients, cohorts, optimizer):
    """Wang et al. 2020, section 5. `norms` are its |a_i|, for SGD with or without momentum."""
    rho = setting(net, optimizer, "momentum")
    for cohort in cohorts:
        x, norms, directions = vector(net), [], []
        for i in cohort:
            tau = len(clients[i])
            norms.append((tau - rho * (1 - rho**tau) / (1 - rho)) / (1 - rho))
            directions.append((x - vector(trained(net, clients[i], optimizer))) / norms[-1])
        p = [size(clients[i]) for i in cohort]
        net = with_vector(net, x - mean(norms, p) * mean(directions, p))
    return net


def fed_dyn(net, clients, cohorts, optimizer, alpha):
    """Acar et al. 2021, algorithm 1."""
    h = torch.zeros_like(vector(net))
    slopes = [h] * len(clients)
    for cohort in cohorts:
        start, ends = vector(net).detach(), []
        for k in cohort:
            risk = penalized(
                lambda w, g=slopes[k], at=start: alpha / 2 * (w - at).square().sum() - g.dot(w)
            )
            ends.append(vector(trained(net, clients[k], optimizer, risk)).detach())
            slopes[k] = slopes[k] - alpha * (ends[-1] - start)
        h = h - alpha / len(clients) * sum(end - start for end in ends)
        net = with_vector(net, mean(ends) - h / alpha)
    return net


def contrastive(shared, previous, mu, tau):
    # The two fixed models are in evaluation mode, as in the authors' code.
    fixed = [deepcopy(net).eval() for net in (shared, previous)]

    def loss(net, x, y):
        z = net.represent(x)
        near, far = (
            (functional.cosine_similarity(z, other.represent(x).detach()) / tau).exp()
            for other in fixed
        )
        return functional.cross_entropy(net.head(z), y) - mu * (near / (near + far)).log().mean()

    return loss


def moon(net, clients, cohorts, optimizer, contrastive_weight, temperature):
    """Li, He and Song 2021, algorithm 1. Before its first round, a client has the first model."""
    previous = [net] * len(clients)
    for cohort in cohorts:
        for i in cohort:
            loss = contrastive(net, previous[i], contrastive_weight, temperature)
            previous[i] = trained(net, clients[i], optimizer, loss)
        net = averaged([previous[i] for i in cohort], [size(clients[i]) for i in cohort])
    return net


def q_fed_avg(net, clients, cohorts, optimizer, q):
    """Li et al. 2020, algorithm 2, with the inverse of the rate for L."""
    lipschitz = 1 / setting(net, optimizer, "lr")
    for cohort in cohorts:
        w, deltas, hs = vector(net), [], []
        for k in cohort:
            loss = whole_loss(net, clients[k])
            step = lipschitz * (w - vector(trained(net, clients[k], optimizer)))
            deltas.append(loss**q * step)
            hs.append(q * loss ** (q - 1) * step.square().sum() + lipschitz * loss**q)
        net = with_vector(net, w - sum(deltas) / sum(hs))
    return net
