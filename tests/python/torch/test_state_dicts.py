"""A run's model is a `state_dict`, and what was stored under the first names still loads."""

import asyncio
import copy
import json
import subprocess

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn

import hansa
from hansa import _core
from hansa.learning import models
from hansa.program import _nests, _state
from tests.python.torch import first_layouts
from tests.python.torch.first_layouts import SAMPLES
from tests.python.torch.test_deployment import HANSA

SETTINGS = {"rounds": 1, "train": {"batch_size": 4}}


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(3, 64).requires_grad_(False)
        self.wide = nn.Linear(64, 1024, bias=False).requires_grad_(False)
        self.again, self.norm = self.base, nn.BatchNorm1d(3)
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.register_buffer("columns", torch.tensor([5, 1, 7]))
        self.register_buffer("unused", torch.tensor([True, False]))
        self.register_buffer("passing", torch.ones(3), persistent=False)

    def forward(self, x):
        x = self.wide(self.base(x))[:, self.columns] * self.passing
        return self.second(self.first(self.norm(x)).tanh())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    torch.manual_seed(0)
    module, batch = Tied(), (torch.randn(4, 3), torch.arange(4) % 3)
    model = models.from_torch_module(module, batch, nn.CrossEntropyLoss())
    folder = tmp_path_factory.mktemp("tied")

    def train(name, **settings):
        return hansa.train(
            SETTINGS | settings, model=model, data={"a": batch}, test=batch, out=folder / name
        )

    return module, batch, train, train("run")


def test_the_file_loads_strictly_and_gives_the_runs_loss(trained):
    module, (x, y), _, result = trained
    tensors = safetensors.torch.load_file(result.folder / "model.safetensors")
    assert {n: t.dtype for n, t in tensors.items()} == {
        n: t.dtype for n, t in module.state_dict().items()
    }
    loaded, assigned = Tied().eval(), copy.deepcopy(module)
    loaded.load_state_dict(tensors)
    loss = nn.functional.cross_entropy(loaded(x), y).item()
    assert loss == pytest.approx(result.metrics["test_loss"][-1], rel=1e-5)
    result.assign_weights_to(assigned)
    torch.testing.assert_close(assigned.state_dict(), loaded.state_dict())
    assert not torch.equal(loaded.second.weight, module.second.weight)
    assert result.weights.keys() == tensors.keys()


def test_frozen_tensors_are_once_in_the_model_file_and_in_no_checkpoint(trained):
    module, *_, result = trained
    frozen = module.wide.weight.numel() * 4
    assert frozen < (result.folder / "traced.model.hansa").stat().st_size < 1.5 * frozen
    assert max(x.stat().st_size for x in result.folder.glob("checkpoints/*")) < frozen / 10


def test_the_command_line_reads_it_and_exports_the_same_from_a_checkpoint(trained, tmp_path):
    *_, result = trained
    out = tmp_path / "last.safetensors"
    subprocess.run([HANSA, "export", result.folder, "--round", "last", "--out", out], check=True)
    assert out.read_bytes() == (result.folder / "model.safetensors").read_bytes()
    x, y = trained[1]
    np.savez(tmp_path / "new.npz", x=x, y=y)
    for command in ("evaluate", "predict"):
        subprocess.run([HANSA, command, result.folder, "--data", tmp_path / "new.npz"], check=True)


def test_a_state_dict_is_the_first_weights_unless_a_frozen_tensor_differs(trained, tmp_path):
    module, (x, y), train, _ = trained
    other, file = copy.deepcopy(module), tmp_path / "first.safetensors"
    nn.init.normal_(other.first.weight)
    safetensors.torch.save_model(other, file)
    result = train("started", model={"initial_weights": str(file)})
    loss = nn.functional.cross_entropy(other(x), y).item()
    assert result.metrics["train_loss"][0] == pytest.approx(loss, rel=1e-5)

    other.wide.weight[3, 1] += 1
    safetensors.torch.save_model(other, file)
    with pytest.raises(ValueError, match=r"'wide\.weight' is frozen in the model, and differs"):
        train("refused", model={"initial_weights": str(file)})


@pytest.fixture(scope="module")
def converted():
    return first_layouts.convert()


@pytest.mark.parametrize("name", ["scaffold", "frozen", "local"])
def test_a_program_state_of_version_1_has_todays_values(converted, name):
    expected = first_layouts.after_a_round(first_layouts.processes(converted)[name])
    manager = hansa.program.FileProgramStateManager(SAMPLES, f"{name}_")
    blank = _nests.map_leaves(lambda _, leaf: np.zeros_like(leaf), expected)
    loaded = asyncio.run(manager.load(1, blank))
    for (path, old), (_, new) in zip(*map(_nests.leaves, (loaded, expected)), strict=True):
        assert np.shape(old) == np.shape(new), path
        np.testing.assert_allclose(old, new, atol=1e-5, err_msg=str(path))


def stored_in_version_1(folder, state):
    """Gives the folder, whose one file has these values as they are."""
    asyncio.run(hansa.program.FileProgramStateManager(folder).save(state, 1))
    file = folder / "program_state_1"
    index, *tensors = _core.program.read_archive(file)
    text = json.dumps(json.loads(index.tobytes()) | {"version": 1})
    _core.program.write_archive(file, [np.frombuffer(text.encode(), np.uint8), *tensors])
    return folder


def load(folder, structure, **options):
    return asyncio.run(hansa.program.FileProgramStateManager(folder, **options).load(1, structure))


@pytest.mark.parametrize("name", ["frozen", "local"])
def test_clients_states_that_were_saved_apart_need_the_servers_file(converted, name, tmp_path):
    expected = first_layouts.after_a_round(first_layouts.processes(converted)[name])
    clients, sample = expected["clients"], SAMPLES / f"{name}_1"
    _, saved = _state._read(sample)
    old = _nests.map_leaves(lambda path, x: saved[("clients", *map(str, path))](x), clients)
    folder = stored_in_version_1(tmp_path, old)
    with pytest.raises(ValueError, match="layouts_from="):
        load(folder, clients)
    loaded = load(folder, clients, layouts_from=(sample, expected))
    for (path, own), (_, new) in zip(*map(_nests.leaves, (loaded, clients)), strict=True):
        np.testing.assert_allclose(own, new, atol=1e-5, err_msg=str(path))
    with pytest.raises(ValueError, match="the model's weights where the structure has them"):
        load(folder, clients, layouts_from=(sample, expected["server"]))


def test_a_tuple_that_only_has_a_weights_shape_is_not_permuted_by_guess(tmp_path):
    square = np.arange(4.0).reshape(2, 2)

    def state(name):
        return {"model": models.ModelWeights({name: square}, {}), "own": [square]}

    folder = stored_in_version_1(tmp_path, state("weight@2x2:10"))
    with pytest.raises(ValueError, match=r"layout of the tensors at own\..*layouts_from="):
        load(folder, state("weight"))
    loaded = load(folder, state("weight"), layouts_from=())
    np.testing.assert_equal([loaded["model"][0]["weight"], *loaded["own"]], [square.T, square])
    told = load(folder, state("weight"), layouts_from=(folder / "program_state_1", state("weight")))
    np.testing.assert_equal(told["own"], [square.T])


def test_weights_and_a_model_file_of_version_1(converted, tmp_path):
    data = dict(zip(first_layouts.IDS, (x[0] for x in first_layouts.CLIENTS), strict=True))

    def train(out, **more):
        return hansa.train(SETTINGS | more, model=converted, data=data, out=tmp_path / out).weights

    def as_module(tensors):
        module = first_layouts.network()
        models.ModelWeights(tensors, {}).assign_weights_to(module)
        return module.state_dict()

    stored = safetensors.numpy.load_file(SAMPLES / "model.safetensors")
    torch.testing.assert_close(as_module(stored), as_module(train("one")))

    two = as_module(train("two", rounds=2))
    start = {"initial_weights": str(SAMPLES / "model.safetensors")}
    resumed = hansa.train(
        SETTINGS | {"model": start}, model=converted, data=data, out=tmp_path / "a"
    )
    torch.testing.assert_close(as_module(resumed.weights), two)

    old = {"model": start | {"path": str(SAMPLES / "model.hansa")}}
    kept = hansa.train(SETTINGS | old, data=data, out=tmp_path / "b").weights
    assert kept.keys() == stored.keys()
    torch.testing.assert_close(as_module(kept), two)
