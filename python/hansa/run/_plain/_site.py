"""A site's own client, as `src/hansa/sites/own_client.h` asks for it."""

from __future__ import annotations

import contextlib
import importlib
import json
import math
import pathlib
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hansa._errors import ExecutionError
from hansa.run._plain._memory import Array
from hansa.run._plain._worker import Call
from hansa.run._plain._workers import Workers

_LENGTH = struct.Struct("=I")


def _read(link: socket.socket, size: int) -> bytearray:
    content = bytearray(size)
    left = memoryview(content)
    while left:
        if (count := link.recv_into(left)) == 0:
            raise ConnectionResetError
        left = left[count:]
    return content


def _hear(link: socket.socket) -> bytearray:
    return _read(link, *_LENGTH.unpack(_read(link, _LENGTH.size)))


def _tell(link: socket.socket, content: bytes) -> None:
    link.sendall(_LENGTH.pack(len(content)))
    link.sendall(content)


def _hear_parameter(link: socket.socket, dtype: str, shape: list[int]) -> Array:
    kind = importlib.import_module("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    return np.frombuffer(_hear(link), kind).reshape(shape)


def _fit(link: socket.socket, workers: Workers) -> list[Array]:
    task = json.loads(_hear(link))
    number, seed, resamples = map(int, _hear(link).split())
    parameters = [_hear_parameter(link, **spec) for spec in task["parameters"]]
    config = {**json.loads(task["config"]), "server_round": number}
    config.pop("resample", None)
    if resamples:
        config["resample"] = True

    def has_hung_up() -> bool:
        return bool(select.select([link], [], [], 0)[0])

    answer = workers.ask(Call("fit", 0, seed, config), parameters, has_hung_up)
    if answer is None:
        raise ConnectionResetError
    if resamples and not answer.metrics.get("resampled"):
        raise ExecutionError(
            'given config["resample"], fit must train on a sample of its examples, drawn with '
            'replacement, and say so with the metric "resampled"'
        )
    metrics = [answer.metrics.get(name, math.nan) for name in task["metrics"]]
    return [np.array([answer.examples, *metrics], np.float64), *answer.arrays]


def _answer(link: socket.socket, workers: Workers, warn: Callable[[str], None]) -> None:
    try:
        arrays = _fit(link, workers)
    except ConnectionError:
        raise
    except Exception as error:
        warn(f"warning: the site's client failed: {error}\n")
        _tell(link, f"fit: {error}".partition("\n")[0].encode(errors="backslashreplace"))
        return
    _tell(link, b"")
    for array in arrays:
        _tell(link, array.tobytes())


@contextlib.contextmanager
def serving(
    client: Any, path: pathlib.Path, threads: int, start_method: str, warn: Callable[[str], None]
) -> Iterator[None]:
    """Meanwhile, a thread answers each task that comes to the socket at `path`."""
    is_client = hasattr(getattr(client, "numpy_client", client), "fit")
    if not is_client and not callable(client):
        raise TypeError(
            f"client must have a method `fit`, or make one that does; got {type(client).__name__}"
        )
    makes = isinstance(client, type) or not is_client
    workers = Workers(lambda _: client() if makes else client, threads, start_method)

    def accept_all(server: socket.socket) -> None:
        # It ends when the socket is shut.
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as link, contextlib.suppress(ConnectionError):
                    _answer(link, workers, warn)

    with socket.socket(socket.AF_UNIX) as server, contextlib.closing(workers):
        server.bind(str(path))
        server.listen()
        thread = threading.Thread(target=accept_all, args=[server], daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()
