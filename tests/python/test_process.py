"""Hansa as a guest in a process: imports, contexts, signals, threads, forks and the exit."""

import asyncio
import concurrent.futures
import ctypes
import ctypes.util
import importlib.util
import os
import pathlib
import platform
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import hansa as tff
from hansa import _context, _core
from hansa.backends import native

PRELUDE = """
import itertools, os, signal, sys, threading, time
import numpy as np
import hansa as tff
tff.backends.native.set_execution_context(threads=2)
numbers = tff.SequenceType(np.float32)
total = tff.federated_computation(
    lambda data: tff.federated_sum(tff.sequence_sum(data)), tff.type_at_clients(numbers))

@tff.local_computation(np.float32, numbers)
def endless(start, steps):
    step = lambda total, x: total + x
    for _ in range(5):
        step = lambda total, x, inner=step: tff.arrays.reduce(inner, steps, total)
    return step(start, start)

long_round = tff.federated_computation(
    lambda start, steps: tff.federated_map(endless, (start, steps)),
    tff.type_at_clients(np.float32), tff.type_at_clients(numbers))
LONG = [1.0] * 1000
"""


def run_python(code):
    """Gives what it prints. A crash fails, and so does a hang."""
    env = os.environ | {"PYTHONPATH": str(pathlib.Path(tff.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def run_script(code):
    return run_python(PRELUDE + textwrap.dedent(code))


@pytest.fixture
def own_default():
    before = _context.stack.default
    yield
    _context.set_default_context(before)


def count_clients():
    return tff.federated_computation(
        lambda: tff.federated_sum(tff.federated_value(1, tff.CLIENTS))
    )()


def test_importing_loads_no_framework():
    loaded = run_python("import sys, hansa; hansa.local_computation; print(*sys.modules)").split()
    assert not {"tensorflow", "keras", "torch", "hansa.learning"} & {*loaded}


def test_the_module_exports_only_its_entry_point():
    listing = subprocess.run(
        ["nm", "--dynamic", "--defined-only", "--format=just-symbols", _core.__file__],
        capture_output=True,
        text=True,
        check=True,
    )
    assert listing.stdout.split() == ["PyInit__core"]


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs PyTorch")
@pytest.mark.parametrize("order", ["torch, hansa", "hansa, torch"])
def test_pytorch_in_either_order(order):
    code = f"""
import numpy as np, {order}
torch.set_num_threads(2)
square = hansa.local_computation(lambda x: (x @ x).sum())
print(float(square(np.ones((128, 128), np.float32))))
print((torch.ones(128, 128) @ torch.ones(128, 128)).sum())
print(torch.get_num_threads())
"""
    assert run_python(code).split() == ["2097152.0", "tensor(2097152.)", "2"]


def test_the_callers_openmp_setting_is_kept():
    openmp = ctypes.CDLL(_core.__file__)
    before = openmp.omp_get_max_threads()
    openmp.omp_set_num_threads(3)
    try:
        assert tff.local_computation(lambda x: x @ x)(np.ones((128, 128), np.float32))[0, 0] == 128
        assert openmp.omp_get_max_threads() == 3
    finally:
        openmp.omp_set_num_threads(before)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets a register of x86-64")
def test_the_callers_denormal_mode_is_kept_and_changes_no_result():
    halve = tff.local_computation(lambda x: x / 2, np.float32)
    least_normal = np.finfo(np.float32).tiny
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    usual, flushing, after = ((ctypes.c_uint32 * 8)() for _ in range(3))
    libm.fegetenv(usual)
    flushing[:] = [*usual[:7], usual[7] | 0x8040]
    libm.fesetenv(flushing)
    try:
        half = halve(least_normal)
        libm.fegetenv(after)
    finally:
        libm.fesetenv(usual)
    assert after[7] & 0x8040 == 0x8040
    assert half.tobytes() == np.uint32(0x400000).tobytes()


@pytest.mark.parametrize(
    "select",
    [
        native.set_execution_context,
        native.set_local_execution_context,
        native.set_sync_local_cpp_execution_context,
        tff.backends.test.set_sync_test_cpp_execution_context,
    ],
)
def test_a_context_gives_the_number_of_clients(own_default, select):
    select(default_num_clients=4)
    assert count_clients() == 4


def test_an_asynchronous_context_gives_coroutines(own_default):
    native.set_async_local_cpp_execution_context()
    add = tff.local_computation(lambda a, b: a + b, np.int32, np.int32)
    assert asyncio.run(add(add(1, 2), 4)) == 7


def test_a_seed_repeats_the_draws(own_default):
    draw = tff.local_computation(lambda: tff.arrays.random_uniform())
    draws = []
    for seed in (1, 1, 2):
        native.set_execution_context(seed=seed)
        draws.append(draw())
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize(
    "options",
    [{"threads": -1}, {"engine": "x"}, {"seed": -1}, {"default_num_clients": -1}, {"device": "x"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"\w"):
        native.ExecutionContext(**options)


def test_threads_trace_and_run_side_by_side():
    barrier = threading.Barrier(4)

    def work(offset):
        @tff.federated_computation(tff.type_at_clients(np.int32))
        def shifted(values):
            barrier.wait()
            shift = tff.local_computation(lambda x: x + offset)
            return tff.federated_sum(tff.federated_map(shift, values))

        return {shifted([1] * 20) for _ in range(50)}

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{20}, {40}, {60}, {80}]


# The timer's thread can send the signal only if the GIL is released.
@pytest.mark.parametrize(
    "call",
    [
        "endless(0.0, LONG)",
        "long_round([0.0] * 4, [LONG] * 4)",
        "long_round([0.0] * 2, [[1.0] * 10, LONG])",
        "total([itertools.repeat(1.0), itertools.repeat(1.0)])",
    ],
)
def test_ctrl_c_stops_a_call_that_would_not_end(call):
    code = f"""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        {call}
    except KeyboardInterrupt:
        print("stopped", total([[1.0], [2.0]]))
    """
    assert run_script(code) == "stopped 3.0"


def test_a_signal_handler_that_returns_stops_nothing():
    code = """
    seen = []
    def handle(number, frame):
        seen.append(number)
        if len(seen) == 3:
            raise TimeoutError("third")
        signal.setitimer(signal.ITIMER_REAL, 0.05)
    signal.signal(signal.SIGALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        endless(0.0, LONG)
    except TimeoutError as error:
        print(error)
    """
    assert run_script(code) == "third"


def test_a_forked_child_computes():
    code = """
    total([[1.0]] * 50)
    threading.Thread(target=long_round, args=([0.0] * 2, [LONG] * 2), daemon=True).start()
    time.sleep(0.1)
    if os.fork() == 0:
        sys.exit(int(total([[1.0]] * 7)))
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_script(code) == "7"


@pytest.mark.parametrize(
    "work",
    [
        "long_round([0.0] * 2, [LONG] * 2)",
        "total([itertools.repeat(1.0), itertools.repeat(1.0)])",
        "[total([[1.0]] * 3) for _ in itertools.count()]",
        "[tff.federated_computation(lambda: time.sleep(0.001) or 1) for _ in itertools.count()]",
    ],
)
def test_the_interpreter_ends_cleanly_under_a_busy_daemon_thread(work):
    code = f"""
    kept = iter(tff.federated_computation(lambda x: x, numbers)(itertools.repeat(1.0)))
    next(kept)
    threading.Thread(target=lambda: {work}, daemon=True).start()
    time.sleep(0.2)
    print("done")
    """
    assert run_script(code) == "done"
