"""The program `hansa`, and sites that join a coordinator."""

import contextlib
import pathlib
import socket
import subprocess

import pytest

ROOT = pathlib.Path(__file__).parents[3]
HANSA = ROOT / "build" / "bin" / "hansa"
needs_sites = pytest.mark.skipif(not HANSA.with_name("hansa-rpc").exists(), reason="needs gRPC")


def command(*arguments, fails=False):
    """What it printed."""
    done = subprocess.run(
        [HANSA, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert done.returncode == fails, done.stderr
    return done.stdout + done.stderr


def model_bytes(folder):
    return pathlib.Path(folder, "model.safetensors").read_bytes()


@contextlib.contextmanager
def sites(names, folder, certs=None):
    """Each has its examples in NAME.npz. It gives the address that they dial.

    With the folder of `hansa certs new`, they send only what is masked.
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    processes = []
    try:
        for name in names:
            file = pathlib.Path(f"{name}.toml")
            who = f'name = "{name}"\ninsecure = true\npolicy.results = "any"'
            if certs:
                who = f'certs = "{certs}/sites/{name}"'
            file.write_text(
                f'{who}\nfolder = "{folder}/{name}"\npolicy.programs = "any"\n'
                f'data = {{ format = "npz", path = "{name}.npz" }}\n'
            )
            processes.append(subprocess.Popen([HANSA, "join", address, file]))
        yield address
        assert [process.wait(60) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
            process.wait()
