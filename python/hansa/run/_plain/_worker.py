"""The inside of a worker process: it makes a client for each call, and checks its answer."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from hansa.run._plain import _answers, _libraries
from hansa.run._plain._answers import Answer, BadAnswerError
from hansa.run._plain._memory import SharedMemory, Spec, specs_of

MakeClient = Callable[[int], Any]


@dataclasses.dataclass(frozen=True)
class Call:
    """`specs` are those of the parameters, which are in the worker's memory."""

    method: str
    client: int
    seed: int
    config: dict[str, Any]
    specs: list[Spec] = dataclasses.field(default_factory=list)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _seeded_client(make_client: MakeClient, call: Call) -> Any:
    seeded = None
    # A framework that `make_client` imports has no seed the first time.
    while seeded != _libraries.seedable():
        seeded = _libraries.seedable()
        _libraries.seed_all(call.seed + 1)
        client = make_client(call.client)
    # What it loads only once in a worker must not change the draws that follow.
    _libraries.seed_all(call.seed)
    # Flower's `to_client` wraps it.
    return getattr(client, "numpy_client", client)


def _method_of(client: Any, name: str) -> Any:
    """Those of Flower's base class stand for none."""
    method = getattr(client, name, None)
    return None if str(getattr(method, "__module__", "")).startswith("flwr.") else method


def _answer(make_client: MakeClient, call: Call, memory: SharedMemory) -> Answer | None:
    client = _seeded_client(make_client, call)
    method = _method_of(client, call.method)
    if method is None and (call.method == "fit" or _method_of(client, "fit") is None):
        raise BadAnswerError(f"a client needs a method `fit`; {type(client).__name__} has none")
    if method is None:
        return None
    if call.method == "get_parameters":
        arrays = _answers.arrays_of(method(call.config), call.method)
        memory.write(arrays)
        return Answer(specs=specs_of(arrays))

    returned = method([array.copy() for array in memory.parameters(call.specs)], call.config)
    names = ["parameters" if call.method == "fit" else "loss", "examples", "metrics"]
    first, examples, metrics = _answers.parts_of(returned, call.method, names)
    examples = _answers.count_of(examples, call.method)
    if call.method == "evaluate":
        return _answers.answer_of(call.method, examples, metrics, [first])
    arrays = _answers.arrays_of(first, call.method)
    _answers.check_same_specs(arrays, call.specs)
    memory.subtract(arrays)
    return _answers.answer_of(call.method, examples, metrics)


def _describe(error: BaseException) -> str:
    """The traceback starts at the user's code."""
    if isinstance(error, BadAnswerError):
        return str(error)
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_globals is globals():
        entry = entry.tb_next
    lines = traceback.format_exception(type(error), error, entry)
    summary = "".join(traceback.format_exception_only(type(error), error)).strip()
    return f"it raised {summary}" + ("\n\n" + "".join(lines).rstrip() if entry else "")


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os.killpg(0, signal.SIGKILL)


def work(
    load: Callable[[], MakeClient], link: Connection, descriptor: int, parent: int, threads: int
) -> NoReturn:
    """Answers each `Call` with an `Answer`, `None` for an absent method, or why it failed.

    The process leads a session of its own.
    """
    threading.Thread(target=_die_with, args=[parent], daemon=True).start()
    if threads:
        _libraries.limit_threads(threads)
    memory = SharedMemory(descriptor)
    make_client = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            call = link.recv()
            reply: Answer | str | None
            try:
                make_client = make_client or load()
                reply = _answer(make_client, call, memory)
            except BaseException as error:
                reply = _describe(error)
            flush_output()
            link.send(reply)
    os._exit(0)


def work_anew(link: Connection, descriptor: int, parent: int, threads: int) -> NoReturn:
    """In a new interpreter, whose first message is the pickle of `make_client`."""
    pickles = [link.recv_bytes()]
    work(lambda: pickle.loads(pickles.pop()), link, descriptor, parent, threads)
