"""Runs a module as a program, and then kills every process that it has left behind.

TFF starts a `worker_binary` for each context. Those outlive it, and may keep it from exiting.

Usage: python -m tools.contained MODULE [ARGUMENT...]
"""

import contextlib
import os
import runpy
import signal
import sys
import traceback
from typing import NoReturn


def run_module(name: str) -> NoReturn:
    status = 1
    try:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
        status = 0
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def main() -> int:
    del sys.argv[0]
    child = os.fork()
    if child == 0:
        os.setpgid(0, 0)
        # A background job ignores SIGINT, and its children inherit that. TFF stops a worker with
        # that signal, and would wait for it for ever.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run_module(sys.argv[0])
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        # The child may not have done so yet.
        os.setpgid(child, child)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(main())
