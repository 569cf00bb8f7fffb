"""The processes of plain clients: how they start, fail and end."""

import os
import pathlib
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import hansa
from tests.python.run.commands import ROOT, model_bytes
from tests.python.run.plain_clients import RUN, Line, Shift, is_running, with_fit
from tests.python.test_ranks import LOCAL, MPIRUN
from tests.python.test_ranks import pytestmark as needs_mpi


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{pathlib.Path(hansa.__file__).parents[1]}:{ROOT}")


def train(clients, overrides=(), **arguments):
    usual = {"population": 4, "verbose": False, "threads": 2, "start_method": "fork"}
    return hansa.train(RUN, overrides, clients=clients, **(usual | arguments))


def noted_pids():
    return [int(file.stem) for file in pathlib.Path().glob("*.pid")]


def wait_until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def leave_a_child_and_exit(answer):
    if os.fork() == 0:
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(600)
    os._exit(3)


@pytest.mark.parametrize(
    ("spoil", "text"),
    [
        (lambda a: 1 / 0, r"it raised ZeroDivisionError(.|\n)*test_plain_workers.py.*\n.*1 / 0"),
        (lambda a: sys.exit(2), "it raised SystemExit: 2"),
        (leave_a_child_and_exit, "fit: its process exited with code 3"),
        (lambda a: os.kill(os.getpid(), signal.SIGKILL), "fit: .* signal 9.*memory runs out"),
        (lambda a: a[0], r"fit must return \(parameters, examples, metrics\), .* a list of 2"),
        (lambda a: (a[0][:1], *a[1:]), "fit was given 2 parameters, but returned 1"),
        (lambda a: (a[0][::-1], *a[1:]), r"fit .* float32\[2\] as parameter 0, .* float32\[\]"),
        (lambda a: ([a[0][0], 0.0], *a[1:]), r"fit .* parameter 1, but returned float64\[\]"),
        (lambda a: (a[0], -1, a[2]), "fit must return a whole number of examples"),
        (lambda a: (a[0], 2.5, a[2]), "fit must return a whole number of examples"),
        (lambda a: (*a[:2], None), "fit must return its metrics as a dict"),
    ],
)
def test_a_client_that_fails_is_named_and_the_run_resumes(spoil, text):
    def fit(self, parameters, config):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        answer = Line.fit(self, parameters, config)
        return spoil(answer) if (self.number, config["server_round"]) == (2, 3) else answer

    with pytest.raises(hansa.ExecutionError, match=f"^round 3: client '2': {text}"):
        train(with_fit(fit, Line), out="broken")
    assert noted_pids()
    wait_until(lambda: not any(map(is_running, noted_pids())))
    rounds = []
    train(Line, out="broken", resume=True, on_round=lambda done: rounds.append(done.number))
    train(Line, out="whole")
    assert rounds == [3]
    assert model_bytes("broken") == model_bytes("whole")


def test_a_failure_before_the_rounds_or_in_an_evaluation_is_named_too():
    with pytest.raises(hansa.ExecutionError, match="client '0': it raised KeyError: 0"):
        train(lambda number: {}[number])
    with pytest.raises(hansa.ExecutionError, match=r"client '0': .* `fit`; NoneType has none"):
        train(lambda number: None)
    with pytest.raises(ValueError, match="give initial_parameters="):
        train(lambda number: type("Bare", (), {"fit": Shift.fit})())

    class Late(Line):
        def evaluate(self, parameters, config):
            is_bad = (self.number, config["server_round"]) == (1, 2)
            return ("bad" if is_bad else 1.0), 1, {}

    with pytest.raises(hansa.ExecutionError, match=r"after round 2: client '1': .* as its loss"):
        train(Late)


def test_a_fork_takes_any_closure_and_a_new_interpreter_says_what_it_cannot():
    lock = threading.Lock()
    assert train(lambda number: lock and Shift(number)).model_weights[0][0] == 6
    with pytest.raises(TypeError, match=r"cannot be pickled .*lock"):
        train(lambda number: lock and Shift(number), start_method="spawn")


def test_a_new_interpreter_finds_a_module_that_the_parent_no_longer_would(monkeypatch):
    pathlib.Path("code").mkdir()
    pathlib.Path("code/own_client.py").write_text(
        "from tests.python.run.plain_clients import Shift\nclass Client(Shift): pass\n"
    )
    with monkeypatch.context() as meanwhile:
        meanwhile.syspath_prepend(pathlib.Path("code").resolve())
        client = __import__("own_client").Client
    assert train(client, start_method="spawn", threads=1).model_weights[0][0] == 6


def test_a_parent_with_a_library_that_cannot_fork_starts_new_interpreters(monkeypatch):
    def fit(self, parameters, config):
        threads = os.environ["OMP_NUM_THREADS"]
        return parameters, 1, {"is_fork": "tensorflow" in sys.modules, "threads": int(threads)}

    monkeypatch.setitem(sys.modules, "tensorflow", sys)
    metrics = train(with_fit(fit), start_method="auto", threads=1).metrics
    assert (metrics["train_is_fork"][0], metrics["train_threads"][0]) == (0, 1)


def test_a_framework_that_a_client_imports_late_is_seeded_from_its_first_call():
    pathlib.Path("tf_keras.py").write_text(
        "class utils:\n    seed = 0\n    def set_random_seed(seed): utils.seed = seed % 1000\n"
    )

    def make(number):
        sys.path.append(".")
        seed = __import__("tf_keras").utils.seed
        return with_fit(lambda _, parameters, config: (parameters, 1, {"seeded": seed > 0}))(number)

    first = [np.zeros(1)]
    result = train(make, {"evaluate.every": 0}, initial_parameters=first)
    assert result.metrics["train_seeded"].tolist() == [1, 1, 1]


SLEEPER = """
import os, pathlib, time, hansa
from tests.python.run.plain_clients import RUN, Line, with_fit

def fit(self, parameters, config):
    if config["server_round"] == 3:
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(600)
    return Line.fit(self, parameters, config)

hansa.train(RUN, {"checkpoint.every": 5}, clients=with_fit(fit, Line), population=4, threads=2)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parent_and_ctrl_c_saves(number):
    command = ["env", "--default-signal=INT", sys.executable, "-c", SLEEPER]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        try:
            wait_until(lambda: len(noted_pids()) == 2 or parent.poll() is not None)
            parent.send_signal(number)
            complaint = parent.communicate(timeout=60)[1]
        finally:
            parent.kill()
    assert parent.returncode == -number, complaint
    wait_until(lambda: not any(map(is_running, noted_pids())))
    if number == signal.SIGINT:
        assert complaint.count("Traceback") == 1
        rounds = []
        train(Line, resume=True, on_round=lambda done: rounds.append(done.number))
        assert rounds == [3]


ON_RANKS = """
import os, hansa
from tests.python.run.plain_clients import RUN, Line, with_fit

hansa.ranks.share()
rank = hansa.ranks.rank()

def fit(self, parameters, config):
    with open(f"calls{rank}", "a") as file:
        print(self.number, file=file)
    return Line.fit(self, parameters, config)

def centrally(number, parameters, config):
    return parameters[1], {}

for rounds in (2, 3):
    hansa.train(RUN, {"rounds": rounds}, clients=with_fit(fit, Line), population=4, resume=True,
                evaluate_fn=centrally, out="ranks")

# Only one rank sees the client that takes the vector below zero.
def settle(self, parameters, config):
    return [parameters[0], parameters[1] * 0 + (1 if self.number else -9)], 1, {}

hansa.train({"rounds": 1}, clients=with_fit(settle), population=4, out="signs",
            initial_parameters=[[0.0, 0.0], [1.0, 1.0]])
"""


@needs_mpi
def test_ranks_share_the_clients_and_give_the_same_bytes():
    launcher = f"{MPIRUN} {LOCAL} -n 2".split()
    command = [*launcher, sys.executable, "-c", ON_RANKS]
    subprocess.run(command, stdin=subprocess.DEVNULL, timeout=200, check=True)
    alone = train(Line, out="alone")
    assert model_bytes("ranks") == model_bytes("alone")
    calls = [len(pathlib.Path(f"calls{rank}").read_text().split()) for rank in range(2)]
    assert sum(calls) == 12
    assert min(calls) >= 3
    table = np.genfromtxt("ranks/metrics.csv", delimiter=",", names=True)
    for name in ("train_loss", "validation_loss", "bytes_down"):
        np.testing.assert_equal(table[name], alone.metrics[name])
