import numpy as np
import pytest

from hansa.learning import layers, models


@pytest.fixture
def clients(tmp_path, monkeypatch):
    """Also in data.npz, and each in a file of its own."""
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(72, 3)).astype(np.float32)
    y = (x[:, 0] > 0).astype(np.int32)
    owners = np.repeat(list("abc"), 20)
    np.savez(
        "data.npz",
        x_train=x[:60],
        y_train=y[:60],
        client_train=owners,
        x_test=x[60:],
        y_test=y[60:],
    )
    own = {name: (x[:60][owners == name], y[:60][owners == name]) for name in "abc"}
    for name, pair in own.items():
        np.savez(f"{name}.npz", x=pair[0], y=pair[1])
    return {"data": own, "test": (x[60:], y[60:]), "verbose": False}


@pytest.fixture
def model():
    batch = {"x": (np.float32, [None, 3]), "y": (np.int32, [None])}
    stack = [layers.dense(8, activation="relu"), layers.dropout(0.25), layers.dense(2)]
    return models.sequential_model(stack, batch)
