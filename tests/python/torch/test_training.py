"""A converted module works wherever a model does, on data as PyTorch's users hold it."""

import copy
import functools
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils import data

import hansa
from hansa import learning
from hansa.learning import algorithms, layers, models, optimizers
from tests.python.torch.beside_torch import check, train

SGD = optimizers.build_sgdm(0.2)
LOSS = nn.CrossEntropyLoss()


def batches(*sizes):
    return [(torch.randn(size, 3), torch.randint(4, (size,))) for size in sizes]


def network(hidden=5):
    return nn.Sequential(nn.Linear(3, hidden), nn.Tanh(), nn.Linear(hidden, 4))


@functools.cache
def twins():
    """The same network from PyTorch, whose example has 4 rows, and of built-in layers."""
    batch = {"x": (np.float32, [None, 3]), "y": (np.int64, [None])}
    built_in = models.sequential_model([layers.dense(5, "tanh"), layers.dense(4)], batch)
    return models.from_torch_module(network(), batches(4)[0], LOSS), built_in


def flat(weights):
    return np.concatenate([np.ravel(weight) for weight in weights.trainable.values()])


def fed_avg(aggregator):
    return lambda model: algorithms.build_weighted_fed_avg(model, SGD, model_aggregator=aggregator)


BUILDERS = {
    "adam": lambda m: algorithms.build_weighted_fed_avg(m, optimizers.build_adam(0.01), SGD),
    "schedule": lambda m: algorithms.build_weighted_fed_avg_with_optimizer_schedule(
        m, lambda number: 0.5 / (number + 1), optimizers.build_sgdm
    ),
    "fed_prox": lambda m: algorithms.build_weighted_fed_prox(m, 0.5, SGD),
    "fed_sgd": lambda m: algorithms.build_fed_sgd(m, SGD),
    "mime": lambda m: algorithms.build_weighted_mime_lite(m, optimizers.build_sgdm(0.1, 0.9)),
    "scaffold": lambda m: algorithms.build_scaffold(m, 3, SGD),
    "fed_buff": lambda m: algorithms.build_fed_buff(m, SGD),
    "local_head": lambda m: algorithms.build_weighted_fed_avg(
        m, SGD, roles={"2.weight" if m is twins()[0] else "dense_1.kernel": "local"}
    ),
    "robust": fed_avg(learning.robust_aggregator()),
    "secure": fed_avg(learning.secure_aggregator()),
    "private": lambda m: algorithms.build_unweighted_fed_avg(
        m,
        SGD,
        model_aggregator=hansa.aggregators.DifferentiallyPrivateFactory.gaussian_fixed(0.0, 3, 0.1),
    ),
    "median": fed_avg(hansa.aggregators.MedianFactory()),
}


def two_rounds(name, process, state, clients):
    ids = list(clients)
    store = schedule = None
    if name in ("scaffold", "local_head"):
        store = hansa.simulation.ClientStateStore(process.initial_client_state)
    if name == "fed_buff":
        schedule = algorithms.FedBuffSchedule(ids, lambda *_: 1, concurrency=3, buffer_size=2)
    for _ in range(2):
        cohort = list(clients.values())
        if schedule is not None:
            cohort = schedule.next(process.get_model_weights(state)).client_data(clients.get)
        if store is None:
            state = process.next(state, cohort).state
        else:
            state = store.run(process.next, state, cohort, ids=ids).state
    return process.get_model_weights(state)


@pytest.mark.parametrize("name", BUILDERS)
def test_algorithms_and_aggregators_agree_with_built_in_layers(name):
    ours, built_in = map(BUILDERS[name], twins())
    clients = {"a": batches(4, 2), "b": batches(3), "c": batches(1, 5)}
    state = ours.initialize()
    first = ours.get_model_weights(state)
    kernels = [weight.T for weight in first.trainable.values()]
    same = built_in.set_model_weights(built_in.initialize(), (kernels, ()))
    actual = flat(two_rounds(name, ours, state, clients))
    expected = two_rounds(name, built_in, same, clients).trainable.values()
    np.testing.assert_allclose(actual, np.concatenate([x.T.ravel() for x in expected]), atol=1e-5)
    assert np.abs(actual - flat(first)).max() > 1e-3


def test_reconstruction_and_fine_tuning():
    model, own = twins()[0], batches(4, 4)
    process = algorithms.build_fed_recon(model, roles={"2.*": "local"})
    state = process.initialize()
    before, after = (
        process.get_model_weights(s) for s in (state, process.next(state, [own]).state)
    )
    assert len(hansa.structure.flatten(after)) == 2
    assert not np.array_equal(*(hansa.structure.flatten(x)[0] for x in (before, after)))

    examples = data.TensorDataset(*own[0])
    evaluate = algorithms.build_personalization_eval_computation(
        model, {"tuned": algorithms.FineTuning(SGD, batch_size=4, epochs=5)}
    )
    result = evaluate(train(model, [], 1)[0], [{"train_data": examples, "test_data": examples}])
    assert result["tuned"]["loss"] < result["baseline_metrics"]["loss"]


class Listed(data.Dataset):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


class Streamed(data.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


def test_each_form_of_client_data_gives_the_same_weights():
    model, listed = twins()[0], batches(4, 4, 2)
    tensors = data.TensorDataset(*map(torch.cat, zip(*listed, strict=True)))
    examples = [(x, int(y)) for x, y in tensors]
    expected = flat(train(model, listed, 0.2)[0])
    for form in (
        [(x.numpy(), y.numpy().astype(np.int32)) for x, y in listed],
        [{"y": y, "x": x} for x, y in listed],
        tensors,
        data.Subset(tensors, range(10)),
        data.DataLoader(tensors, 4),
        Listed(examples),
        Listed(listed),
        Streamed(examples),
    ):
        weights, metrics = train(model, form, 0.2)
        assert flat(weights).tolist() == expected.tolist()
        assert metrics["num_examples"] == 10
    assert train(model, Listed([]), 0.2)[1]["num_examples"] == 0
    with pytest.raises(TypeError, match=r"expected float32\[\?,3\], got float64\[4,3\]"):
        train(model, [(x.double(), y) for x, y in listed], 0.2)


def test_several_inputs_and_outputs():
    class Towers(nn.Module):
        def __init__(self):
            super().__init__()
            self.users, self.items = nn.Embedding(5, 3), nn.Linear(2, 3)

        def forward(self, user, item):
            return {"score": (self.users(user) * self.items(item)).sum(1)}

    rows = [(torch.randint(5, (n,)), torch.randn(n, 2), torch.rand(n)) for n in (3, 2)]
    named = [({"user": user, "item": item}, y) for user, item, y in rows]
    check(Towers(), named, lambda output, y: nn.functional.mse_loss(output["score"], y))


def test_tied_and_frozen_parameters():
    module = nn.Sequential(nn.Embedding(4, 3), nn.Linear(3, 3), nn.Linear(3, 4))
    module[2].weight = module[0].weight
    module[1].weight.requires_grad_(False)
    before = copy.deepcopy(module.state_dict())
    model = check(module, [tuple(torch.randint(4, (2, n))) for n in (5, 3)], LOSS)
    assert list(train(model, [], 1)[0].trainable) == ["0.weight", "1.bias", "2.bias"]
    assert all(torch.equal(tensor, before[name]) for name, tensor in module.state_dict().items())


@pytest.mark.parametrize(
    "layer", [nn.Dropout(0.25), nn.Dropout2d(0.25)], ids=["elements", "planes"]
)
def test_dropout_draws_anew_in_training_and_is_off_in_evaluation(layer):
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale, self.dropout = nn.Parameter(torch.ones(2000, 1, 2)), layer

        def forward(self, x):
            return self.dropout(x * self.scale)

    module, batch = Scaled().eval(), (torch.ones(1, 2000, 1, 2), torch.zeros(1))
    model = models.from_torch_module(module, batch, lambda output, y: output.sum())
    assert not module.training
    first, second = ((1 - flat(train(model, [batch], 0.75)[0])).round(5) for _ in range(2))
    assert set(first) == {0, 1}
    assert first.mean() == pytest.approx(0.75, abs=0.05)
    assert (first == second).mean() == pytest.approx(0.625, abs=0.06)
    assert np.array_equal(first[::2], first[1::2]) == isinstance(layer, nn.Dropout2d)
    assert algorithms.build_evaluation(model)(train(model, [], 1)[0], [[batch]])["loss"] == 4000


def test_weights_go_only_into_a_module_that_they_fit():
    weights = train(twins()[0], batches(4), 0.2)[0]
    for module, message in (
        (network(hidden=6), r"'0.weight' has the shape \(6, 3\)"),
        (nn.Sequential(nn.Linear(3, 5)), "no parameter or buffer '2.weight'"),
        (network().append(nn.PReLU()), r"lack the module's trainable \['3.weight'\]"),
    ):
        before = copy.deepcopy(module.state_dict())
        with pytest.raises(ValueError, match=message):
            weights.assign_weights_to(module)
        assert all(torch.equal(x, before[name]) for name, x in module.state_dict().items())


def test_the_names_of_stored_weights_keep_their_meaning():
    module, stored = nn.Linear(6, 2, bias=False), np.arange(12, dtype="f").reshape(6, 2)
    models.ModelWeights({"weight@2x2x3:210": stored}, {}).assign_weights_to(module)
    assert module.weight.tolist() == [[0, 4, 8, 2, 6, 10], [1, 5, 9, 3, 7, 11]]
    with pytest.raises(ValueError, match=r"'weight@2x2x3:210' has the shape .* does not fit"):
        models.ModelWeights({"weight@2x2x3:210": stored}, {}).assign_weights_to(nn.Linear(5, 2))


def test_only_from_torch_module_imports_torch():
    script = "import sys, hansa.learning.models; print('torch' in sys.modules)"
    folder = hansa.__path__[0] + "/.."
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder) == b"False\n"
