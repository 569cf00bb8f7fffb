"""A frozen base is held once, and is in no program, checkpoint or second file."""

import os
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import hansa
from hansa.learning import algorithms, models, optimizers
from tests.python.run.commands import ROOT, command, model_bytes, needs_sites, sites
from tests.python.run.own_process import smoothed
from tests.python.test_ranks import LOCAL, MPIRUN

RUN = {"rounds": 2, "train": {"batch_size": 4}}
ASSETS = "traced.assets.safetensors"
# With these, the base is too large to stay in a model's file.
WORDS, WIDTH = 70_000, 64


class Net(nn.Module):
    def __init__(self, words=WORDS):
        super().__init__()
        self.words = nn.Embedding(words, WIDTH).requires_grad_(False)
        self.mix = nn.Linear(WIDTH, WIDTH).requires_grad_(False)
        self.register_buffer("places", torch.randn(words, WIDTH), persistent=False)
        self.head = nn.Linear(WIDTH, 2)

    def forward(self, tokens):
        return self.head(self.mix(self.words(tokens) + self.places[tokens]).mean(1))


def examples(seed):
    tokens = np.random.default_rng(seed).integers(100, size=(8, 3))
    return tokens, tokens[:, 0] % 2


CLIENTS = {name: examples(seed) for seed, name in enumerate("abc")}


def convert(seed=0):
    torch.manual_seed(seed)
    return models.from_torch_module(Net(), examples(0), nn.CrossEntropyLoss())


def train(model, out, settings=RUN, **more):
    return hansa.train(settings, model=model, data=CLIENTS, out=out, verbose=False, **more)


@pytest.fixture(scope="module")
def model():
    return convert()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_runs_folder_has_the_base_once_and_may_move(model):
    train(model, "first", algorithm=smoothed, save_data="data")
    large = {x.name for x in pathlib.Path("first").rglob("*") if x.stat().st_size > 1e6}
    # The base is small enough for the state_dict.
    assert large == {ASSETS, "model.safetensors"}
    shutil.move("first", "moved")
    command("train", "moved", "--resume", "--set", "rounds=3")
    train(model, "whole", RUN | {"rounds": 3}, algorithm=smoothed)
    assert model_bytes("moved") == model_bytes("whole")
    assert pathlib.Path("moved", ASSETS).samefile(f"whole/{ASSETS}")

    pathlib.Path("moved", ASSETS).unlink()
    refusal = command("train", "moved", "--resume", "--set", "rounds=4", fails=True)
    assert f"{ASSETS}: cannot read the file" in refusal


def test_a_sweeps_runs_share_one_file(model):
    grid = {"train.batch_size": [2, 4]}
    hansa.sweep(RUN, seeds=[1, 2], grid=grid, model=model, data=CLIENTS, out="out", verbose=False)
    files = list(pathlib.Path("out").rglob(ASSETS))
    assert len(files) == 4
    assert all(file.samefile(files[0]) for file in files)


def test_a_process_that_is_given_alone_leaves_its_base_in_the_folder(model):
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.1))
    train(None, "out", algorithm=process, save_data="data")
    assert pathlib.Path("out/traced.program.pb").stat().st_size < 1e6
    assert "round 3/3" in command("train", "out", "--resume", "--set", "rounds=3")


def test_a_computation_that_is_serialized_for_tff_is_whole(model):
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.1))
    proto = hansa.framework.serialize_computation(process.next)
    assert len(proto.SerializeToString()) > 2 * 4 * WORDS * WIDTH


def test_a_base_in_bfloat16_stays_so():
    module = Net(100).bfloat16()
    model = models.from_torch_module(module, examples(0), nn.CrossEntropyLoss())
    result = train(model, "out")
    saved = safetensors.torch.load_file("out/model.safetensors")
    for name in ["words.weight", "mix.weight", "mix.bias"]:
        own = module.state_dict()[name]
        torch.testing.assert_close(saved[name], own, rtol=0, atol=0)
        np.testing.assert_array_equal(result.weights[name], own.float())


@needs_sites
def test_a_coordinator_from_python_hands_out_the_base(model):
    for name, (x, y) in CLIENTS.items():
        np.savez(f"{name}.npz", x=x, y=y)
    settings = RUN | {"sites": {"names": list(CLIENTS)}}
    with sites(CLIENTS, "sites") as address:
        objects = {"model": model, "algorithm": smoothed, "data": CLIENTS, "verbose": False}
        hansa.serve(settings, listen=address, insecure=True, out="served", **objects)
    train(model, "simulated", algorithm=smoothed)
    assert model_bytes("served") == model_bytes("simulated")
    assert len(list(pathlib.Path("sites/a/assets").iterdir())) == 3


def on_a_rank():
    """Each rank has a base of its own, and only rank 0's counts."""
    rank = hansa.ranks.rank()
    process = algorithms.build_weighted_fed_avg(convert(rank), optimizers.build_sgdm(0.1))
    state = process.next(process.initialize(), [[each] for each in CLIENTS.values()]).state
    train(convert(10 + rank), f"on_{hansa.ranks.size()}")
    return b"".join(x.tobytes() for x in process.get_model_weights(state).trainable.values())


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_a_rank_fetches_the_base_of_rank_0():
    subprocess.run(
        [*f"{MPIRUN} {LOCAL} -n 2".split(), sys.executable, __file__],
        env=os.environ | {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT}"},
        stdin=subprocess.DEVNULL,
        timeout=200,
        check=True,
    )
    alone = on_a_rank()
    assert [pathlib.Path(rank).read_bytes() for rank in "01"] == [alone] * 2
    assert model_bytes("on_2") == model_bytes("on_1")


if __name__ == "__main__":
    hansa.ranks.share()
    hansa.backends.native.set_execution_context(seed=0, engine="native")
    pathlib.Path(str(hansa.ranks.rank())).write_bytes(on_a_rank())
