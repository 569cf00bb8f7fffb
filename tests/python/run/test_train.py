import _thread
import pathlib
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import hansa


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"c{row % 4},{row % 7 - 3},{'yes' if row % 7 > 3 else 'no'}" for row in range(140)]
    pathlib.Path("data.csv").write_text("\n".join(["who,x,label", *rows]))
    return {
        "rounds": np.int64(6),
        "data": {"format": "csv", "path": pathlib.Path("data.csv"), "client_column": "who"},
        "model": {"layers": ({"kind": "dense", "units": 2, "use_bias": True},)},
        "train": {"batch_size": 4, "client_optimizer": {"learning_rate": 0.5}},
        "evaluate": {"every": 2},
    }


def test_a_dictionary_and_its_resolved_file_train_alike(experiment, capsys):
    first = hansa.train(experiment, {"data.test_fraction": 0.2, "train.batch_size": 5})
    assert "round 6/6" in capsys.readouterr().out
    assert first.metrics["round"].tolist() == [1, 2, 3, 4, 5, 6]
    np.testing.assert_equal(first.metrics["test_accuracy"][-2:], [np.nan, 1])

    second = hansa.train(first.folder / "resolved.toml", ["checkpoint.every=1"], verbose=False)
    assert capsys.readouterr().out == ""
    assert second.folder == pathlib.Path("out/resolved")
    np.testing.assert_equal(second.weights, first.weights)


def test_other_libraries_read_the_files_of_a_resumed_run(experiment):
    from safetensors.numpy import load_file, save_file
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    overrides = {"data.test_fraction": 0.2, "checkpoint.every": 1}
    folder = hansa.train(experiment, {**overrides, "rounds": 4}).folder
    (folder / "checkpoints/round-000004.ckpt").write_bytes(b"")
    result = hansa.train(experiment, overrides, resume=True)
    events = EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
    assert set(events.Tags()["scalars"]) == set(result.metrics) - {"round"}
    for name, steps in [("train_loss", [1, 2, 3, 4, 5, 6]), ("test_loss", [2, 4, 6])]:
        assert [event.step for event in events.Scalars(name)] == steps
        values = [event.value for event in events.Scalars(name)]
        np.testing.assert_allclose(values, result.metrics[name][np.array(steps) - 1], rtol=1e-6)
    np.testing.assert_equal(load_file(folder / "model.safetensors"), result.weights)

    mine = {name: np.ones_like(weight) for name, weight in result.weights.items()}
    save_file(mine, "mine.safetensors")
    start = {"model.initial_weights": "mine.safetensors", "train.algorithm": "fed_eval"}
    np.testing.assert_equal(hansa.train(experiment, start).weights, mine)


def test_ctrl_c_saves_and_raises(experiment, monkeypatch, capsys, request):
    # A job in the background starts with the signal ignored.
    outer = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, outer))

    def interrupt_after_the_first_round(text):
        if text.startswith("round 1/"):
            _thread.interrupt_main()
            time.sleep(0)

    with monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "write", interrupt_after_the_first_round)
        with pytest.raises(KeyboardInterrupt):
            hansa.train(experiment)
    resumed = hansa.train(experiment, resume=True)
    assert "Resuming after round 1" in capsys.readouterr().out
    np.testing.assert_equal(resumed.weights, hansa.train(experiment, out="unbroken").weights)


def test_a_signal_reaches_a_silent_run_which_needs_no_tensorflow(experiment):
    folder = hansa.train(experiment).folder
    script = f"""
import os, signal, sys, threading, time
sys.path = {sys.path!r}
signal.signal(signal.SIGINT, signal.default_int_handler)
import hansa
def interrupt():
    rows = "long/metrics.partial.csv"
    while not os.path.exists(rows) or os.path.getsize(rows) < 999:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt, daemon=True).start()
try:
    hansa.train("{folder}/resolved.toml", {{"rounds": 10**9}}, out="long", verbose=False)
except KeyboardInterrupt:
    assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
    assert len(list(pathlib.Path("long/run.partial/checkpoints").glob("*.ckpt"))) == 1


def test_bad_input_names_its_key(experiment):
    with pytest.raises(ValueError, match=r"overrides: train.batchsize: .*'batch_size'"):
        hansa.train(experiment, {"train.batchsize": 1})
    with pytest.raises(TypeError, match=r"model.layers\[0\]: expected a number"):
        hansa.train({**experiment, "model": {"layers": [None]}})
    with pytest.raises(ValueError, match=r"seed: .* does not fit"):
        hansa.train({**experiment, "seed": 2**70})
    with pytest.raises(OSError, match=r"absent.toml"):
        hansa.train("absent.toml")
    experiment["data"]["itself"] = experiment
    with pytest.raises(hansa.LimitError):
        hansa.train(experiment)
    assert not pathlib.Path("out").exists()
