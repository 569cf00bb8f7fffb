"""Sites that run a client of their own."""

import concurrent.futures
import contextlib
import io
import json
import os
import pathlib
import re
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import hansa
from tests.python.run.commands import HANSA, ROOT, command, model_bytes, needs_sites
from tests.python.run.plain_clients import Line

pytestmark = needs_sites

FIRST = [np.ones(2, np.float32), np.zeros((), np.float32)]
RUN = {"rounds": 3, "train": {"config": {"lr": 0.05}, "metrics": ["loss"]}}
JOIN = """
import sys, time, hansa
from tests.python.run.plain_clients import Line, NumPyClient, with_fit

def failing(self, parameters, config):
    raise ValueError("a patient's name")

def resampling(self, parameters, config):
    *answer, metrics = Line.fit(self, parameters, config)
    return *answer, metrics | {"resampled": config.get("resample", False)}

def sleeping(self, parameters, config):
    time.sleep(600)

address, name, fit = sys.argv[1:]
if fit == "flower":
    client = type("Client", (Line, NumPyClient), {})(int(name)).to_client()
else:
    client = (with_fit(globals()[fit], Line) if fit else Line)(int(name))
hansa.join(address, f"{name}.toml", client=client, threads=1)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_site(name, policy='programs = "any"', certs=False):
    who = f'certs = "certs/sites/{name}"' if certs else f'name = "{name}"\ninsecure = true'
    results = "" if certs else 'results = "any"'
    text = f'{who}\nfolder = "site{name}"\n[policy]\n{results}\n{policy}\n'
    pathlib.Path(f"{name}.toml").write_text(text)


@contextlib.contextmanager
def sites(names, fit="", finish=True):
    """Each prints to NAME.log. Without a `fit`, they are the program `hansa`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    path = {"PYTHONPATH": f"{pathlib.Path(hansa.__file__).parents[1]}:{ROOT}"}
    processes = []
    try:
        for name in names:
            words = [sys.executable, "-c", JOIN, address, name, fit]
            with pathlib.Path(f"{name}.log").open("w") as log:
                processes.append(
                    subprocess.Popen(
                        [HANSA, "join", address, f"{name}.toml"] if fit is None else words,
                        stdout=log,
                        stderr=log,
                        env=os.environ | path,
                        start_new_session=True,
                    )
                )
        yield address
        if finish:
            assert [process.wait(60) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
            process.wait()


def serve(address, names, overrides=None, **arguments):
    keys = {"sites.names": list(names), "sites.patience": 60} | (overrides or {})
    has_certs = pathlib.Path("certs").exists()
    trust = {"certs": "certs/coordinator"} if has_certs else {"insecure": True}
    return hansa.serve(RUN, keys, initial_parameters=FIRST, listen=address, **trust, **arguments)


def told_until(address, names, pattern):
    """What the coordinator prints, up to a line with the pattern, at which it is stopped."""

    class Listener(io.StringIO):
        def write(self, text):
            was_found = re.search(pattern, self.getvalue())
            super().write(text)
            if re.search(pattern, text) and not was_found:
                raise InterruptedError

    with contextlib.redirect_stdout(Listener()) as told, pytest.raises(InterruptedError):
        serve(address, names)
    return told.getvalue()


def read(file):
    return pathlib.Path(file).read_text()


def simulate(population, overrides=()):
    arguments = {"population": population, "initial_parameters": FIRST, "start_method": "fork"}
    return hansa.train(RUN, overrides, clients=Line, out="simulated", verbose=False, **arguments)


def events(name, kind):
    lines = pathlib.Path(f"site{name}/audit.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def test_sites_give_the_simulations_bytes_and_the_run_resumes():
    for name in "01":
        write_site(name)
    for rounds, fit in ((2, ""), (3, "flower")):
        with sites("01", fit) as address:
            served = serve(address, "01", {"rounds": rounds}, out="served", resume=True)
    simulated = simulate(2)
    assert model_bytes("served") == model_bytes("simulated")
    np.testing.assert_equal(served.model_weights, simulated.model_weights)
    for column in ("train_loss", "examples", "bytes_down"):
        np.testing.assert_equal(served.metrics[column], simulated.metrics[column])
    assert [event["examples"] for event in events("1", "ran")] == [6, 6, 6]


def test_a_site_without_examples_or_a_client_is_told_of_both():
    write_site("0")
    told = command("join", "127.0.0.1:0", "0.toml", fails=True)
    assert re.search(r"0\.toml.* \[data\].* hansa\.join\(client=\.\.\.\)", told)


def test_masks_cover_a_client_and_it_repeats_no_update_in_another_sum():
    command("certs", "new", "certs", "--host", "127.0.0.1", *[f"--site={name}" for name in "0123"])
    for name in "0123":
        write_site(name, certs=True)
    with sites("0123", "resampling") as address:
        served = serve(address, "0123")
    for masked, exact in zip(served.model_weights, simulate(4).model_weights, strict=True):
        np.testing.assert_allclose(masked, exact, atol=1e-5)
    assert events("0", "sending")[0]["masked_with"] == list("0123")

    with sites("012", finish=False) as address:
        told_until(address, "012", "its own client could not train on a resample")
    assert len(events("0", "sent")) == 3
    with sites("012", "resampling") as address:
        serve(address, "012", {"rounds": 1})
    assert events("0", "ran")[-1]["resampled"]


def test_a_site_clips_and_noises_its_clients_update_once_it_has_approved_the_program():
    write_site("0", policy="")
    noise = {"rounds": 1, "sites.noise": {"clip_norm": 0.01, "multiplier": 1e-5}}
    with sites("0") as address, concurrent.futures.ThreadPoolExecutor(1) as thread:
        run = thread.submit(serve, address, "0", noise)
        while not (found := re.search(r"hansa approve \S+ (\w+)\n", read("0.log"))):
            assert not run.done()
            time.sleep(0.05)
        told = command("approve", "0.toml", found[1], "--yes")
        served = run.result()
    assert 'own client fit 2 arrays, with the config {"lr":0.05}' in told
    assert "It sends 3 numbers" in told
    change = np.append(served.model_weights[0] - 1, served.model_weights[1])
    assert np.linalg.norm(change) == pytest.approx(0.01, rel=1e-3)
    assert np.isnan(served.metrics["train_loss"]).all()
    assert events("0", "sending")[0]["noise_multiplier"] == 1e-5


@pytest.mark.parametrize(
    ("fit", "reason", "own_log"),
    [
        (None, r"this site has none; .* hansa\.join\(address, site, client=", "declined"),
        ("failing", "its own client failed; the site's own log", "in failing\n"),
        ("sleeping", "the site's limit of 0.5 seconds", "declined"),
    ],
)
def test_a_site_declines_without_a_client_that_answers(fit, reason, own_log):
    write_site("0", 'programs = "any"\nseconds = ' + ("0.5" if fit == "sleeping" else "60"))
    if fit is None:
        np.savez("0.npz", x=np.zeros([2, 2]), y=[0, 1])
        with pathlib.Path("0.toml").open("a") as file:
            file.write('[data]\nformat = "npz"\npath = "0.npz"\n')
    with sites("0", fit, finish=False) as address:
        told = told_until(address, "0", reason)
    assert "patient" not in told
    assert own_log in read("0.log")
