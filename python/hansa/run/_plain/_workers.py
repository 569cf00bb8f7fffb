"""The worker processes, as the process that starts them sees them.

A worker is a fork, which shares the parent's memory and takes any function, unless the parent has
a library that would not work in one. It is then a new interpreter, and gets a pickle.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import gc
import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import NoReturn

from hansa._errors import ExecutionError
from hansa.run._plain import _libraries, _worker
from hansa.run._plain._answers import Answer
from hansa.run._plain._memory import Array, SharedMemory, nameless_file, specs_of
from hansa.run._plain._worker import Call, MakeClient

START_METHODS = ("auto", "fork", "spawn")
_SECONDS_BETWEEN_CHECKS = 0.05

# Some builds of PyTorch must be loaded before any other library of C++.
_BOOTSTRAP = """\
import sys
from multiprocessing.connection import Connection
link = Connection(int(sys.argv[1]))
sys.path[:], sys.argv[:], has_torch, arguments = link.recv()
if has_torch:
    import torch
from hansa.run._plain._worker import work_anew
work_anew(link, *arguments)
"""


def _pickled(make_client: MakeClient) -> bytes:
    why = "clients run in new interpreters, as they must beside a GPU, TensorFlow or JAX"
    try:
        cloudpickle = importlib.import_module("cloudpickle")
    except ImportError:
        raise ImportError(f"{why}, and that takes cloudpickle: pip install cloudpickle") from None
    try:
        return bytes(cloudpickle.dumps(make_client))
    except Exception as error:
        raise TypeError(
            f"{why}, but what makes them cannot be pickled ({error}); have it open its files and "
            "build its model itself"
        ) from error


def _search_path() -> list[str]:
    """With the folder of each loaded module, since the working folder may have changed."""
    folders = dict.fromkeys(sys.path)
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        for ending in (".py", "/__init__.py"):
            tail = f"/{name.replace('.', '/')}{ending}"
            if isinstance(file, str) and file.endswith(tail):
                folders.setdefault(file.removesuffix(tail))
    return list(folders)


def _describe_end(code: int) -> str:
    if code >= 0:
        return f"its process exited with code {code}"
    hint = ", as when memory runs out; try fewer `threads`" if -code == signal.SIGKILL else ""
    return f"its process was ended by signal {-code} ({signal.strsignal(-code)}){hint}"


class _Worker:
    def __init__(self, link: Connection) -> None:
        self.link = link
        self.memory = SharedMemory(nameless_file())
        self.pid = 0
        self.spawned: subprocess.Popen[bytes] | None = None

    def has_ended(self) -> bool:
        """What it has started may keep its end of the link open."""
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def release(self) -> None:
        self.link.close()
        self.memory.close()

    def stop(self) -> int:
        """With all that it has started. Gives its exit code, or the negated signal."""
        code = 0
        if self.pid:
            for kill in (os.kill, os.killpg):
                with contextlib.suppress(ProcessLookupError):
                    kill(self.pid, signal.SIGKILL)
            if self.spawned is not None:
                code = self.spawned.wait()
            else:
                code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self.release()
        return code


class Workers:
    """There are as many as have been called at once. Each has `threads`; zero sets no limit."""

    def __init__(self, make_client: MakeClient, threads: int, start_method: str) -> None:
        if start_method not in START_METHODS:
            raise ValueError(f"start_method must be one of {START_METHODS}, got {start_method!r}")
        self._make_client = make_client
        self._threads = threads
        self._start_method = start_method
        self._pickle: bytes | None = None
        self._lock = threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []

    def ask(
        self, call: Call, parameters: Sequence[Array], should_stop: Callable[[], bool]
    ) -> Answer | None:
        """None if the client has no such method, or if it should stop.

        The answer's arrays are the changes from `fit`, or what `get_parameters` gave.
        """
        call = dataclasses.replace(call, specs=specs_of(parameters))
        worker = self._take()
        try:
            worker.memory.write(parameters)
            worker.link.send(call)
            while not worker.link.poll(_SECONDS_BETWEEN_CHECKS):
                if worker.has_ended():
                    raise EOFError
                if should_stop():
                    self._remove(worker)
                    return None
            reply: Answer | str | None = worker.link.recv()
            if isinstance(reply, Answer):
                views = worker.memory.parameters(reply.specs)
                if call.method == "fit":
                    views = worker.memory.changes(call.specs)
                reply.arrays = [view.copy() for view in views]
        except (EOFError, ConnectionError):
            raise ExecutionError(f"{call.method}: {_describe_end(self._remove(worker))}") from None
        except BaseException:
            self._remove(worker)
            raise
        with self._lock:
            self._idle.append(worker)
        if isinstance(reply, str):
            raise ExecutionError(reply)
        return reply

    def close(self) -> None:
        """No call may be under way. A later one starts new workers."""
        self._idle.clear()
        while self._all:
            self._all.pop().stop()

    def _remove(self, worker: _Worker) -> int:
        with self._lock:
            if worker not in self._all:
                return 0
            self._all.remove(worker)
            return worker.stop()

    def _take(self) -> _Worker:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            link, far_end = multiprocessing.Pipe()
            worker = _Worker(link)
            self._all.append(worker)
            method = self._start_method
            if method == "fork" or (method == "auto" and _libraries.can_fork()):
                self._fork(worker, far_end)
                return worker
            self._pickle = pickle = self._pickle or _pickled(self._make_client)
            self._spawn(worker, far_end)
        # It reads this only after its imports, for which the others need not wait.
        with contextlib.suppress(ConnectionError):
            worker.link.send_bytes(pickle)
        return worker

    def _spawn(self, worker: _Worker, far_end: Connection) -> None:
        with far_end:
            worker.spawned = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, str(far_end.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[far_end.fileno(), worker.memory.descriptor],
                env=_libraries.environment(self._threads),
                start_new_session=True,
            )
        worker.pid = worker.spawned.pid
        arguments = worker.memory.descriptor, os.getpid(), self._threads
        worker.link.send((_search_path(), sys.argv, "torch" in sys.modules, arguments))

    def _fork(self, worker: _Worker, far_end: Connection) -> None:
        parent = os.getpid()

        def fork() -> None:
            worker.pid = os.fork()
            if worker.pid == 0:
                self._be(worker, far_end, parent)

        _worker.flush_output()
        # GNU OpenMP keeps a team for each thread, and in a fork would wait for it forever. A new
        # thread has none.
        with far_end, concurrent.futures.ThreadPoolExecutor(1) as new_thread:
            new_thread.submit(fork).result()

    def _be(self, worker: _Worker, link: Connection, parent: int) -> NoReturn:
        try:
            os.setsid()
            # The collector would write to, and so copy, every page that has an object.
            gc.freeze()
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.environ.update(_libraries.environment(self._threads))
            worker.link.close()
            for other in self._all:
                if other is not worker:
                    other.release()
            descriptor = worker.memory.descriptor
            _worker.work(lambda: self._make_client, link, descriptor, parent, self._threads)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
