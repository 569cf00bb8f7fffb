import numpy as np
import pytest
from safetensors.numpy import save_file

import hansa

# Neither is a bfloat16, and they round to 1 and to 256.
DATA = {"only": (np.float32([[1.003]]), np.float32([0]))}


def trained(tmp_path, rounds=1, resume=False, **train):
    first = tmp_path / "first.safetensors"
    save_file({"dense.kernel": np.float32([[257]])}, first)
    layers = [{"kind": "dense", "units": 1, "use_bias": False}]
    model = {"layers": layers, "loss": "mean_squared_error", "initial_weights": str(first)}
    train = {"client_optimizer": {"kind": "sgd", "learning_rate": 2**-12}} | train
    run = {"rounds": rounds, "model": model, "train": train}
    return hansa.train(run, data=DATA, out=tmp_path / "out", resume=resume, verbose=False)


def test_products_round_their_operands_and_weights_stay_float32(tmp_path):
    result = trained(tmp_path, precision="bfloat16")
    assert result.metrics["train_loss"][0] == 256**2
    assert result.weights["dense.kernel"] == np.float32(257 - 2 * 256 * 2**-12)


def test_the_default_is_float32(tmp_path):
    assert trained(tmp_path).metrics["train_loss"][0] == pytest.approx((257 * 1.003) ** 2)


def test_a_run_resumes_only_in_its_own_precision(tmp_path):
    trained(tmp_path, precision="bfloat16")
    with pytest.raises(ValueError, match=r"train\.precision"):
        trained(tmp_path, 2, resume=True)


def test_another_precision_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"train\.precision.*bfloat16"):
        trained(tmp_path, precision="float16")
