"""Runs a training program on chosen cores, and reads what it measured."""

import argparse
import contextlib
import csv
import math
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

PEER_SETTINGS = {
    "NO_GCE_CHECK": "true",
    "JAX_PLATFORMS": "cpu",
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "PFL_PYTORCH_DEVICE": "cpu",
    # Hansa compiles afresh, as the peers do on a device.
    "HANSA_XLA_CACHE": "",
}
QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_LOG_LEVEL": "ERROR",
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this keeps Ray to loopback, and from looking for the machine's address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# No process of the run outlives it, or leaves its family.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "-"]


@dataclass(frozen=True)
class Run:
    round_seconds: list[float]
    # From the start of the process to the end of its first round.
    first_round_seconds: float
    # On the test set, after the last round.
    loss: float
    # Test accuracy, by the rounds that measured it.
    accuracies: dict[int, float]
    # Of the host. It is 0 without the program `time`.
    peak_bytes: int


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--experiments", type=Path, required=True, help="the folder of NAME.toml")
    parser.add_argument("--hansa", default="build/bin/hansa", help="the program to measure")
    return parser


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def has_bfloat16() -> bool:
    return "_bf16" in Path("/proc/cpuinfo").read_text("ascii")


def _read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def train(
    command: Sequence[str | Path],
    cores: Sequence[int],
    threads: int,
    may_diverge: bool = False,
    settings: Mapping[str, str] | None = None,
) -> Run:
    """Runs a command that takes `--threads` and `--out`, tells of its first round on standard
    output, and writes metrics.csv. A private run must write its diagnostics too."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, peak, errors = Path(scratch, "run"), Path(scratch, "peak"), Path(scratch, "errors")
        folder.mkdir()
        # A child of this process would start with this process's peak memory as its own.
        pinned = ["time", "--format=%M", f"--output={peak}"] if shutil.which("time") else []
        # A job in the background ignores this signal, and TFF stops its worker with it.
        pinned += ["env", "--default-signal=INT", "taskset", "--cpu-list"]
        pinned += [",".join(map(str, cores)), *map(str, command)]
        pinned += ["--threads", str(threads), "--out", str(folder)]
        start, first_round = time.perf_counter(), math.nan
        with (
            errors.open("wb") as stderr,
            subprocess.Popen(
                pinned,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env={**os.environ, **PEER_SETTINGS, **(settings or {})},
                process_group=0,
            ) as process,
        ):
            lines = process.stdout or ()
            # Whatever else it prints must not fill the pipe.
            drain = threading.Thread(target=list, args=[lines])
            try:
                if any(line.startswith(b"round 1/") for line in lines):
                    first_round = time.perf_counter() - start
                drain.start()
                process.wait()
            finally:
                # Nothing that it started outlives it.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            drain.join()
        complaint = errors.read_text("utf-8", "replace")
        diverged = may_diverge and "the run diverged" in complaint
        if process.returncode != 0 and not diverged:
            raise RuntimeError(f"{shlex.join(pinned)} failed:\n{complaint}")
        rows = _read_rows(folder / ("metrics.partial.csv" if diverged else "metrics.csv"))
        if "seconds" in rows[0]:
            seconds = [row["seconds"] for row in rows]
        else:
            figures = _read_rows(folder / "diagnostics.NOT-PRIVATE.csv")
            seconds = [row["value"] for row in figures if row["metric"] == "seconds"]
        peak_bytes = 1024 * int(peak.read_text("ascii").split()[-1]) if peak.exists() else 0
    return Run(
        round_seconds=[float(cell) for cell in seconds],
        first_round_seconds=first_round,
        accuracies={
            int(row["round"]): float(row["test_accuracy"])
            for row in rows
            if row.get("test_accuracy")
        },
        loss=float(rows[-1].get("test_loss") or "nan"),
        peak_bytes=peak_bytes + int(rows[-1].get("other_processes_bytes", 0)),
    )


def print_row(*cells: object) -> None:
    """Prints one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
