"""How many copies of a large model a run holds at its peak."""

import subprocess
import sys

import numpy as np
import pytest

from tests.python.run.commands import HANSA, command, model_bytes

WIDTH, DEPTH = 3000, 4
LAYERS = ", ".join([f'{{kind = "dense", units = {WIDTH}}}'] * DEPTH)
EXPERIMENT = f"""
seed = 1
rounds = 2
data = {{format = "npz", path = "data.npz", test_path = "data.npz", partition = {{kind = "iid", clients = 8}}}}
model.layers = [{LAYERS}]
train = {{clients_per_round = 8, batch_size = 1, client_optimizer = {{kind = "sgd", learning_rate = 1e-4}}}}
"""  # noqa: E501
# A process starts with its parent's peak, so a small one stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.fixture(autouse=True)
def experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(16, WIDTH)).astype(np.float32)
    np.savez("data.npz", x=x, y=np.arange(16))
    (tmp_path / "large.toml").write_text(EXPERIMENT)


def copies_at_peak(*settings):
    train = HANSA, "train", "large.toml", "--threads", "1", "--out", "run"
    overrides = (word for setting in settings for word in ("--set", setting))
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, *train, *overrides])
    return int(peak) / (4 * DEPTH * WIDTH * WIDTH)


def test_sgd_holds_the_model_a_client_and_one_sum():
    assert 3 < copies_at_peak() < 4
    # Four threads may keep all sums in memory.
    command("train", "large.toml", "--threads", 4, "--out", "threads")
    assert model_bytes("threads") == model_bytes("run")


def test_scaffold_holds_at_most_ten_copies():
    assert copies_at_peak('train.algorithm="scaffold"', "train.clients_per_round=4") < 10
