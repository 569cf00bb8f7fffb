"""A converted module in a model file, and on several ranks."""

import copy
import csv
import os
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn

import hansa
from hansa.learning import algorithms, models, optimizers
from tests.python.test_ranks import LOCAL, MPIRUN
from tests.python.torch.beside_torch import differences

ROOT = pathlib.Path(__file__).parents[3]
HANSA = ROOT / "build" / "bin" / "hansa"
EXPERIMENT = """
rounds = 3
data = { format = "npz", path = "data.npz" }
model = { path = "net.hansa" }
train = { batch_size = "full", client_optimizer = { kind = "sgd", learning_rate = 0.1 } }
"""


def test_hansa_train_takes_pytorchs_steps_on_a_saved_model(tmp_path):
    module = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(24, 2)
    )
    x, y, loss = torch.rand(12, 3, 5, 4), torch.arange(12) % 2, nn.CrossEntropyLoss()
    models.save_model_file(models.from_torch_module(module, (x, y), loss), tmp_path / "net.hansa")
    np.savez(tmp_path / "data.npz", x=x.permute(0, 2, 3, 1), y=y, client=np.zeros(12, int))
    (tmp_path / "net.toml").write_text(EXPERIMENT, encoding="utf-8")
    subprocess.run([HANSA, "train", "net.toml", "--out", "out"], cwd=tmp_path, check=True)

    ours, losses = copy.deepcopy(module), []
    trained = safetensors.numpy.load_file(tmp_path / "out" / "model.safetensors")
    models.ModelWeights(trained, {}).assign_weights_to(ours)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(loss(module(x), y))
        losses[-1].backward()
        optimizer.step()
    expected = {name: t for name, t in module.state_dict().items() if t.is_floating_point()}
    assert differences(ours.state_dict(), expected, 1e-4) == {}
    with (tmp_path / "out" / "metrics.csv").open(encoding="utf-8") as file:
        reported = [float(row["train_loss"]) for row in csv.DictReader(file)]
    assert reported == pytest.approx([one.item() for one in losses], rel=1e-4)

    command = [HANSA, "predict", "out", "--data", "data.npz", "--probabilities"]
    rows = list(csv.reader(subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()))
    chances = np.array([row[-2:] for row in rows[1:]], float)
    np.testing.assert_allclose(chances, module.eval()(x).softmax(1).detach(), atol=1e-4)


def two_rounds():
    """Each rank's module has other weights, frozen ones too, of which only rank 0's count."""
    torch.manual_seed(0)
    clients = [[(torch.randn(size, 3), torch.randint(2, (size,)))] for size in range(2, 7)]
    torch.manual_seed(hansa.ranks.rank())
    frozen = nn.Linear(3, 8).requires_grad_(False)
    module = nn.Sequential(frozen, nn.Dropout(0.2), nn.Linear(8, 2))
    model = models.from_torch_module(module, clients[0][0], nn.CrossEntropyLoss())
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.1))
    state = process.initialize()
    for _ in range(2):
        state = process.next(state, clients).state
    return b"".join(x.tobytes() for x in process.get_model_weights(state).trainable.values())


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_two_ranks_give_the_bytes_of_one_process(tmp_path):
    subprocess.run(
        [*f"{MPIRUN} {LOCAL} -n 2".split(), sys.executable, __file__],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT}"},
        stdin=subprocess.DEVNULL,
        timeout=200,
        check=True,
    )
    alone = two_rounds()
    assert [(tmp_path / str(rank)).read_bytes() for rank in (0, 1)] == [alone] * 2


if __name__ == "__main__":
    hansa.ranks.share()
    hansa.backends.native.set_execution_context(seed=0, engine="native")
    pathlib.Path(str(hansa.ranks.rank())).write_bytes(two_rounds())
