"""Checks that TFF gives the same on `hansa worker` as on its own local runtime.

The scripts are those of `tools.interop_scripts`. They run on the native engine alone, less the
functions that a script lists in `NOT_ON_A_WORKER`.
"""

import argparse
import collections
import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import grpc
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from tools.interop_scripts import (
    ATOL,
    RTOL,
    client_data,
    differences,
    fed_avg,
    load_script,
    passes,
)

CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1)]
WITH_TENSORFLOW = "--tensorflow", str(Path(tf.__file__).parent)


@contextlib.contextmanager
def worker(program: Path, *options: str, port: str = "0") -> Iterator[str]:
    """Gives its address."""
    command = [str(program), "worker", "--port", port, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            line = process.stdout.readline()
            if not line.startswith("Listening on "):
                raise RuntimeError(f"{command} did not start")
            yield line.split()[2].rstrip(",")
        finally:
            process.terminate()


def native_worker(program: Path, *options: str, port: str = "0") -> Any:
    return worker(program, "--engine", "native", *options, port=port)


def dial(address: str) -> Any:
    return grpc.insecure_channel(address, CHANNEL_OPTIONS)


def remote_context(
    channel: Any,
    kind: Any = tff.framework.SyncExecutionContext,
    stream_structs: bool = False,
    compiler: Any = None,
) -> Any:
    """As docs/worker.md makes it."""

    def connect(cardinalities: Any) -> Any:
        stub = tff.framework.RemoteExecutorGrpcStub(channel)
        executor = tff.framework.RemoteExecutor(stub, stream_structs=stream_structs)
        executor.set_cardinalities({tff.CLIENTS: 0, **cardinalities})
        return executor

    return kind(
        executor_fn=tff.framework.ResourceManagingExecutorFactory(connect),
        compiler_fn=compiler,
        transform_args=tff.tensorflow.transform_args,
        transform_result=tff.tensorflow.transform_result,
    )


def results_in(context: Any, results: Callable[[], Any]) -> Any:
    """A script that asks for TFF's test runtime, for its secure sums, stays in `context`."""
    tff.framework.set_default_context(context)
    with mock.patch.object(tff.backends.test, "set_sync_test_cpp_execution_context"):
        return results()


def compare_script(program: Path, path: Path) -> list[str]:
    script = load_script(path)
    for name in getattr(script, "NOT_ON_A_WORKER", ()):
        print(f"{path} on a worker: leaving out {name}", flush=True)
        setattr(script, name, lambda *_, **__: ())
    theirs = script.results(tff)
    with native_worker(program) as address:
        ours = results_in(remote_context(dial(address)), partial(script.results, tff))
    tolerances = getattr(script, "RTOL", RTOL), getattr(script, "ATOL", ATOL)
    return list(differences(ours, theirs, *tolerances))


@cache
def process() -> Any:
    return fed_avg(tff)


def train(before_round: Callable[[], None] = lambda: None) -> list[Any]:
    state, rounds = process().initialize(), []
    for _ in range(3):
        before_round()
        rounds.append(process().next(state, client_data()))
        state = rounds[-1].state
    return rounds


@cache
def trained_locally() -> list[Any]:
    return train()


def compare_training(context: Any, results: Callable[[], Any] = train) -> list[str]:
    theirs = trained_locally()
    return list(differences(results_in(context, results), theirs, RTOL, ATOL))


def one_worker(program: Path, stream_structs: bool) -> list[str]:
    with native_worker(program) as address:
        return compare_training(remote_context(dial(address), stream_structs=stream_structs))


def compiled_by_tff(program: Path) -> list[str]:
    """TFF turns the sums into `federated_aggregate`, and Grappler rewrites the graphs."""
    compiler = tff.backends.native.desugar_and_transform_to_native
    with native_worker(program) as address:
        return compare_training(remote_context(dial(address), compiler=compiler))


def several_workers(program: Path, count: int) -> list[str]:
    with contextlib.ExitStack() as workers:
        channels = [dial(workers.enter_context(native_worker(program))) for _ in range(count)]
        contexts = [remote_context(each, tff.framework.AsyncExecutionContext) for each in channels]
        return compare_training(
            tff.backends.native.create_mergeable_comp_execution_context(contexts)
        )


def restarted_worker(program: Path) -> list[str]:
    with contextlib.ExitStack() as running:
        address = running.enter_context(native_worker(program))

        def restart() -> None:
            running.close()
            running.enter_context(native_worker(program, port=address.rpartition(":")[2]))

        return compare_training(remote_context(dial(address)), partial(train, restart))


def over_tls(program: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        make = [str(program), "certs", "new", folder, "--host", "127.0.0.1", "--site", "driver"]
        subprocess.run(make, check=True, stdout=subprocess.DEVNULL)
        names = "authority.pem", "key.pem", "certificate.pem"
        files = [Path(folder, "sites/driver", name).read_bytes() for name in names]
        with native_worker(program, "--certs", f"{folder}/coordinator") as address:
            credentials = grpc.ssl_channel_credentials(*files)
            channel = grpc.secure_channel(address, credentials, CHANNEL_OPTIONS)
            return compare_training(remote_context(channel))


def data_in_sqlite(program: Path) -> list[str]:
    """As TFF's own datasets are. The worker reads the file, through TensorFlow, if it may."""
    datasets = tff.simulation.datasets
    source = datasets.TestClientData(
        {
            str(size): collections.OrderedDict(
                x=np.linspace(-1, size, 4 * size, dtype=np.float32).reshape(size, 4),
                y=np.arange(size, dtype=np.int32) % 3,
            )
            for size in (9, 2)
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/clients.sqlite"
        datasets.save_to_sql_client_data(
            source.client_ids, source.create_tf_dataset_for_client, path
        )
        saved = datasets.load_and_parse_sql_client_data(path, source.element_type_structure)
        data = [saved.create_tf_dataset_for_client(name).batch(4) for name in saved.client_ids]

        def one_round() -> Any:
            return process().next(process().initialize(), data)

        theirs = one_round()
        with worker(program, *WITH_TENSORFLOW, "--allow-io") as address:
            ours = results_in(remote_context(dial(address)), one_round)
        faults = list(differences(ours, theirs, RTOL, ATOL))
        with worker(program, *WITH_TENSORFLOW) as address:
            try:
                results_in(remote_context(dial(address)), one_round)
            except grpc.RpcError as error:
                return faults if "--allow-io" in error.details() else [*faults, error.details()]
    return [*faults, "without --allow-io, the worker read the file"]


def checks_of(program: Path, scripts: Sequence[Path]) -> dict[str, Callable[[], list[str]]]:
    return {
        **{f"{path} on a worker": partial(compare_script, program, path) for path in scripts},
        "FedAvg on a worker": partial(one_worker, program, False),
        "FedAvg with streamed structs": partial(one_worker, program, True),
        "FedAvg as TFF compiles it": partial(compiled_by_tff, program),
        "FedAvg on two workers": partial(several_workers, program, 2),
        "FedAvg on more workers than clients": partial(several_workers, program, 4),
        "FedAvg on a worker that restarts": partial(restarted_worker, program),
        "FedAvg over TLS": partial(over_tls, program),
        "FedAvg on data in SQLite": partial(data_in_sqlite, program),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the program hansa")
    parser.add_argument("scripts", type=Path, nargs="*")
    arguments = parser.parse_args()
    checks = checks_of(arguments.program, arguments.scripts)
    results = [passes(name, check) for name, check in checks.items()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
