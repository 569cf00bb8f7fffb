"""The command line with the CPU plugin, which it finds through the `python3` in `PATH`."""

import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest

PROGRAM = pathlib.Path(__file__).parents[2] / "build/bin/hansa"
EXPERIMENT = """
rounds = 2
[data]
format = "npz"
path = "data.npz"
partition = { kind = "iid", clients = 3 }
[model]
layers = [{ kind = "dense", units = 2 }]
[train]
batch_size = 4
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(pathlib.Path(sys.executable).parent))
    monkeypatch.setenv("HANSA_XLA_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    np.savez("data.npz", x=np.eye(12, dtype=np.float32), y=np.arange(12) % 2)
    pathlib.Path("small.toml").write_text(EXPERIMENT)


def hansa(*arguments):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, check=False)


def test_devices_lists_the_plugins_and_logs_nothing():
    done = hansa("devices")
    assert "\nxla         /device:CPU:0  cpu\n" in done.stdout
    assert not done.stderr


def test_a_profile_shows_that_a_second_run_compiles_nothing():
    def programs(*options):
        done = hansa("train", "small.toml", "--profile", *options)
        assert not done.stderr
        found = re.search(r"XLA on cpu: (\d+) programs compiled, (\d+) from the cache", done.stdout)
        return int(found[1]), int(found[2])

    compiled, loaded = programs("--out=first", "--engine=xla", "--group-size=2")
    assert compiled > 0
    assert programs("--out=second", "--group-size=2") == (0, compiled + loaded)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device=/GPU:0"], "jax-cuda13-plugin"),
        (["--engine=xla", "--device=/CPU:1"], "the present ones are: /device:CPU:0"),
        (["--device=/CPU:1"], "on XLA, there is no device"),
        (["--xla-plugin=absent.so"], "absent.so: there is no XLA plugin"),
        (["--engine=native", "--group-size=2"], "are for the engine xla"),
    ],
)
def test_errors_name_the_cause(options, message):
    done = hansa("train", "small.toml", *options)
    assert done.returncode == 1
    assert message in done.stderr
