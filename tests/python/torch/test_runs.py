"""A process with client state, on a module with two inputs, wherever a run can go."""

import os
import pathlib
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import hansa
from hansa.learning import models
from tests.python.run.commands import ROOT, command, model_bytes, needs_sites, sites
from tests.python.run.own_process import smoothed
from tests.python.test_ranks import LOCAL, MPIRUN

RUN = {"rounds": 6, "train": {"batch_size": 8}, "checkpoint": {"every": 1}}


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(10, 4)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(7, 2))

    def forward(self, tokens, numbers):
        return self.head(torch.cat([self.words(tokens).mean(1), numbers], 1))


def examples(seed):
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(20, 3)).astype(np.float32)
    return {"tokens": random.integers(10, size=(20, 5)), "numbers": numbers}, (
        numbers[:, 0] > 0
    ) * 1


CLIENTS = {name: examples(seed) for seed, name in enumerate("abc")}


def objects(seed=0):
    torch.manual_seed(seed)
    model = models.from_torch_module(TwoInputs(), examples(0), nn.CrossEntropyLoss(), ["auroc"])
    return {"model": model, "algorithm": smoothed, "test": examples(9), "verbose": False}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return hansa.train(RUN, data=CLIENTS, out=tmp_path_factory.mktemp("run") / "out", **objects())


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_a_process(*arguments, launcher=""):
    return subprocess.run(
        [*launcher.split(), sys.executable, __file__, *arguments],
        env=os.environ | {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT}"},
        stdin=subprocess.DEVNULL,
        timeout=300,
        check=False,
    ).returncode


def test_the_module_takes_the_weights_that_were_measured(unbroken):
    module = TwoInputs().eval()
    unbroken.assign_weights_to(module)
    x, y = examples(9)
    output = module(**{name: torch.tensor(value) for name, value in x.items()})
    loss = nn.functional.cross_entropy(output, torch.tensor(y)).item()
    assert loss == pytest.approx(unbroken.metrics["test_loss"][-1], rel=1e-5)
    assert loss < unbroken.metrics["test_loss"][0]


def test_it_is_killed_and_resumes_to_the_same_bytes_with_or_without_python(unbroken):
    assert in_a_process("killed") == -signal.SIGKILL
    shutil.copytree("out", "copy")
    hansa.train(RUN, data=CLIENTS, out="out", resume=True, **objects())
    assert "Resuming after round 3" in command("train", "copy", "--resume")
    assert model_bytes("out") == model_bytes("copy") == model_bytes(unbroken.folder)


def test_other_first_weights_are_another_run(unbroken):
    with pytest.raises(ValueError, match="seed"):
        hansa.train(RUN, data=CLIENTS, out=unbroken.folder, resume=True, **objects(seed=1))


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_two_ranks_give_the_same_bytes(unbroken):
    assert in_a_process("ranks", launcher=f"{MPIRUN} {LOCAL} -n 2") == 0
    assert model_bytes("out") == model_bytes(unbroken.folder)


@needs_sites
def test_three_sites_give_the_same_bytes(unbroken):
    for name, (x, y) in CLIENTS.items():
        np.savez(f"{name}.npz", **x, y=y)
    with sites(CLIENTS, "sites") as address:
        served = hansa.serve(
            RUN, {"sites.names": list(CLIENTS)}, listen=address, insecure=True, **objects()
        )
    assert model_bytes(served.folder) == model_bytes(unbroken.folder)
    np.testing.assert_equal(served.metrics["test_loss"], unbroken.metrics["test_loss"])


def test_it_is_in_a_sweeps_report(unbroken):
    swept = hansa.sweep(RUN, grid={"train.arguments.lr": [0.1, 0.2]}, data=CLIENTS, **objects())
    assert model_bytes(swept.runs["train.arguments.lr=0.1"][0]) == model_bytes(unbroken.folder)
    assert "train.arguments.lr=0.2" in swept.report.read_text()


def test_without_its_state_it_is_private():
    private = {
        "privacy": {"clip_norm": 1.0, "noise_multiplier": 5.0},
        "train.arguments.keeps_state": False,
    }
    result = hansa.train(RUN, private, data=CLIENTS, **objects())
    # Six Gaussian mechanisms, by Renyi divergence and the conversion of Canonne et al.
    orders = np.linspace(1.1, 64, 10_000)
    spent = 6 * orders / 50 + np.log1p(-1 / orders) - np.log(1e-5 * orders) / (orders - 1)
    assert result.metrics["epsilon"][-1] == pytest.approx(spent.min(), rel=1e-3)
    assert "train_loss" not in result.metrics


if __name__ == "__main__":
    if sys.argv[1] == "ranks":
        hansa.ranks.share()
        hansa.train(RUN, data=CLIENTS, out="out", **objects(seed=hansa.ranks.rank()))
    else:
        hansa.train(
            RUN,
            data=CLIENTS,
            out="out",
            save_data=pathlib.Path("kept"),
            on_round=lambda done: done.number == 4 and os.kill(os.getpid(), signal.SIGKILL),
            **objects(),
        )


def test_a_clients_own_model_goes_into_the_module(tmp_path):
    module = TwoInputs()
    module.words.requires_grad_(False)
    model = models.from_torch_module(module, examples(0), nn.CrossEntropyLoss())
    run = {"rounds": 2, "train": {"algorithm": "ditto", "client_optimizer": {"learning_rate": 0.5}}}
    test = {"b": CLIENTS["b"]}
    result = hansa.train(run, model=model, data=CLIENTS, test=test, out=tmp_path, verbose=False)
    assert set(result.weights_of("b")) == set(module.state_dict())
    result.assign_weights_to(module, client="b")
    x, y = CLIENTS["b"]
    scores = module.eval()(**{name: torch.tensor(part) for name, part in x.items()})
    loss = nn.functional.cross_entropy(scores, torch.tensor(y)).item()
    assert loss == pytest.approx(result.metrics["test_loss"][-1], rel=1e-5)
