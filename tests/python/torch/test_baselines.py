"""Three rounds of each baseline give the weights of a PyTorch loop written from its paper."""

import functools

import numpy as np
import pytest
import torch
from torch import nn

import hansa
from hansa.learning import ClientWeighting, algorithms, models, optimizers
from tests.python.learning import rounds_by_hand
from tests.python.learning.cohorts import run_cohorts
from tests.python.torch import papers, personal_papers

RATE = 0.2
TOLERANCE = 2e-6
# Client 3 is new in the second round, 0 comes back after a pause, and 4 never takes part.
COHORTS = [[0, 1, 2], [3, 1], [2, 0, 3]]
UNIFORM = {"client_weighting": ClientWeighting.UNIFORM}
MOON = {"contrastive_weight": 2.0, "temperature": 0.4}
DITTO = {"proximal_strength": 0.7, "personal_epochs": 2}


class Net(nn.Module):
    def __init__(self, has_norm):
        super().__init__()
        first = [nn.Conv2d(2, 2, (3, 2)), *[nn.BatchNorm2d(2)] * has_norm]
        body = nn.Sequential(*first, nn.Tanh(), nn.Flatten(), nn.Linear(12, 12), nn.Tanh())
        # The layer that runs last does not have the last tensors.
        self.head, self.body = nn.Linear(12, 3), body

    def represent(self, x):
        return self.body(x)

    def forward(self, x):
        return self.head(self.represent(x))


def client(seed, count, labels):
    x = torch.randn(count, 2, 4, 4, generator=torch.Generator().manual_seed(seed)) + seed / 4
    y = torch.tensor(labels).repeat(count)[:count]
    return list(zip(x.split(4), y.split(4), strict=True))


# The second cohort has no example of class 2, whose prototype must last until the third.
CLIENTS = [
    client(0, 11, [0, 2, 2]),
    client(1, 5, [1, 0, 1]),
    client(2, 14, [2, 0, 1, 2]),
    client(3, 3, [1, 1, 0]),
    client(4, 4, [0]),
]


def network(has_norm=False, seed=0):
    torch.manual_seed(seed)
    return Net(has_norm)


@functools.cache
def converted(has_norm=False):
    return models.from_torch_module(network(has_norm), CLIENTS[0][0], nn.CrossEntropyLoss())


def sgd(parameters, momentum=0.0):
    return torch.optim.SGD(parameters, RATE, momentum)


def from_paper(loop, optimizer=sgd, has_norm=False, **keys):
    return loop(network(has_norm), CLIENTS, COHORTS, optimizer, **keys)


def built_in(name, keys=None, momentum=None, has_norm=False, **options):
    optimizer = optimizers.build_sgdm(RATE, momentum)
    return algorithms.build_baseline(
        name, converted(has_norm), optimizer, keys=keys, population=len(CLIENTS), **options
    )


def as_module(weights, has_norm):
    net = network(has_norm, seed=1)
    weights.assign_weights_to(net)
    return net


def run(process, has_norm=False, state=None):
    """The last state, the server's network, and the clients' if they have their own."""
    state, kept = run_cohorts(process, CLIENTS, COHORTS, state)
    own = process.get_client_weights(state, kept) if process.get_client_weights else []
    shared = as_module(process.get_model_weights(state), has_norm)
    return state, shared, [as_module(weights, has_norm) for weights in own]


def errors(net, other):
    theirs = other.state_dict()
    return {
        name: (tensor - theirs[name]).abs().max().item()
        for name, tensor in net.state_dict().items()
        if tensor.is_floating_point()
    }


def assert_same(net, wanted, tolerance=TOLERANCE):
    assert not {name: x for name, x in errors(net, wanted).items() if not x <= tolerance}


def assert_far(net, *others):
    for other in others:
        assert max(errors(net, other).values()) > 1000 * TOLERANCE


def fed_avgs(optimizer=sgd, has_norm=False):
    """With either weighting, so that no baseline differs from FedAvg by that alone."""
    weighted = from_paper(papers.fed_avg, optimizer, has_norm)
    return weighted, from_paper(papers.fed_avg, optimizer, has_norm, weigh=lambda batches: 1)


def assert_personal(shared, own, wanted_shared, wanted_own, has_norm=False):
    assert_same(shared, wanted_shared)
    assert sorted(wanted_own) == [0, 1, 2, 3]
    averages = fed_avgs(has_norm=has_norm)
    for index, wanted in wanted_own.items():
        assert_same(own[index], wanted)
        assert_far(wanted, wanted_shared, *averages)
    assert_same(own[4], wanted_shared)


@pytest.mark.parametrize("has_norm", [False, True])
def test_fed_avg(has_norm):
    weighted, uniform = fed_avgs(has_norm=has_norm)
    assert_same(run(built_in("fed_avg", has_norm=has_norm), has_norm)[1], weighted)
    assert_far(weighted, uniform, network(has_norm))


@pytest.mark.parametrize(
    ("name", "keys", "options"),
    [
        ("fed_prox", {"proximal_strength": 0.7}, {}),
        ("scaffold", {}, UNIFORM),
        ("fed_nova", {}, {}),
        ("fed_nova", {}, {"momentum": 0.6}),
        ("fed_dyn", {"alpha": 0.3}, {}),
        ("moon", MOON, {}),
        ("moon", MOON, {"has_norm": True}),
        ("q_fed_avg", {"q": 1.5}, {}),
    ],
)
def test_one_model_for_all(name, keys, options):
    optimizer = functools.partial(sgd, momentum=options.get("momentum", 0.0))
    has_norm = options.get("has_norm", False)
    wanted = from_paper(getattr(papers, name), optimizer, has_norm, **keys)
    assert_same(run(built_in(name, keys, **options), has_norm)[1], wanted)
    assert_far(wanted, *fed_avgs(optimizer, has_norm))


@pytest.mark.parametrize(
    ("name", "keys", "options"),
    [
        ("ditto", DITTO, {}),
        ("ditto", DITTO, {"has_norm": True}),
        ("fed_rep", {"head_epochs": 2}, UNIFORM),
        ("per_fed_avg", {"personal_learning_rate": 0.3, "first_order": False}, UNIFORM),
        ("per_fed_avg", {"personal_learning_rate": 0.3, "first_order": True}, UNIFORM),
        (
            "pfed_me",
            {"proximal_strength": 2.0, "personal_learning_rate": 0.1, "personal_steps": 3},
            UNIFORM,
        ),
        ("fed_proto", {"prototype_weight": 1.5}, {}),
    ],
)
def test_a_model_for_each_client(name, keys, options):
    has_norm = options.get("has_norm", False)
    wanted = from_paper(getattr(personal_papers, name), has_norm=has_norm, **keys)
    assert_personal(*run(built_in(name, keys, **options), has_norm)[1:], *wanted, has_norm)


@pytest.mark.parametrize(
    ("loop", "keys", "without"),
    [
        (personal_papers.ditto, DITTO, {"proximal_strength": 0}),
        (personal_papers.fed_proto, {"prototype_weight": 1.5}, {"prototype_weight": 0}),
        (
            personal_papers.per_fed_avg,
            {"personal_learning_rate": 0.3, "first_order": False},
            {"first_order": True},
        ),
    ],
)
def test_the_tolerance_would_show_a_missing_term(loop, keys, without):
    assert_far(from_paper(loop, **keys)[1][0], from_paper(loop, **keys | without)[1][0])


def test_ifca():
    firsts = [network(seed=seed) for seed in range(3)]
    process = built_in("ifca", {"clusters": 3})
    state = process.initialize()
    # Until this is set, a round starts every model as the first.
    state.client_work["trained"] = True
    for j in (1, 2):
        state.client_work[f"cluster_{j}"] = {
            name: tensor.numpy() for name, tensor in firsts[j].state_dict().items()
        }
    state, shared, own = run(process, state=state)

    wanted, chosen = personal_papers.ifca(firsts, CLIENTS, COHORTS, sgd)
    assert 1 < len(set(chosen.values())) < len(chosen)
    assert_same(shared, wanted[0])
    for j in (1, 2):
        found, tensors = network(), state.client_work[f"cluster_{j}"]
        found.load_state_dict({name: torch.tensor(x) for name, x in tensors.items()})
        assert_same(found, wanted[j])
    for index, j in chosen.items():
        assert_same(own[index], wanted[j])
        assert_far(wanted[j], *fed_avgs())


def cosine(a, b):
    return (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1))


@hansa.algorithm(client={"previous": "weights"})
def moon(model, server, cohort, contrastive_weight=1.0, temperature=0.5):
    def work(client):
        def loss(w, batch):
            own, z = model.loss(w, batch, tap="body")
            near = cosine(z, model.apply(server.weights, batch, tap="body")) / temperature
            far = cosine(z, model.apply(client.previous, batch, tap="body")) / temperature
            return own + contrastive_weight * np.mean(np.logaddexp(near, far) - near)

        client.previous = client.train(server.weights, grad=hansa.grad(loss))
        return client.previous

    server.weights = cohort.map(work).mean(weight=cohort.examples)


@pytest.mark.parametrize("has_norm", [False, True])
def test_moon_written_in_python(has_norm):
    process = moon(**MOON).build(converted(has_norm), sgd)
    assert_same(run(process, has_norm)[1], from_paper(papers.moon, has_norm=has_norm, **MOON))


@pytest.mark.parametrize("name", ["fed_avg", "scaffold"])
def test_others_written_in_python(name):
    process = getattr(rounds_by_hand, name)(lr=RATE).build(converted(), population=len(CLIENTS))
    assert_same(run(process)[1], from_paper(getattr(papers, name)))


def test_fed_avg_written_in_python_with_adamw():
    def adamw(weight_decay):
        return lambda parameters: torch.optim.AdamW(parameters, 0.02, weight_decay=weight_decay)

    @hansa.algorithm
    def fed_avg(model, server, cohort):
        ends = cohort.map(lambda client: client.train(server.weights, adamw(0.5)))
        server.weights = ends.mean(weight=cohort.examples)

    wanted = from_paper(papers.fed_avg, adamw(0.5))
    assert_same(run(fed_avg(converted()))[1], wanted)
    assert_far(wanted, from_paper(papers.fed_avg, adamw(0)))


def test_the_servers_weights_keep_the_servers_statistics_after_a_client_has_trained():
    @hansa.algorithm(server={"losses": np.zeros(2, np.float32)})
    def measured(model, server, cohort):
        def work(client):
            w = client.train(server.weights)
            return w, np.stack([client.loss(server.weights), client.loss(w)])

        ends, losses = cohort.map(work)
        server.weights, server.losses = ends.mean(), losses.mean()

    process, first = measured.build(converted(True), sgd), network(True)
    state = process.next(process.initialize(), CLIENTS[:1]).state
    nets = first, papers.trained(first, CLIENTS[0], sgd)
    wanted = [papers.whole_loss(net.eval(), CLIENTS[0]).item() for net in nets]
    assert state.client_work["losses"] == pytest.approx(wanted, abs=TOLERANCE)
