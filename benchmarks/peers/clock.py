"""Times a program's rounds, and reports them as `hansa train` does."""

import contextlib
import itertools
import math
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.peers.job import Job

# Short rounds go on beyond the job's number, until the steady ones add up to this.
LEAST_SECONDS = 1.0


def namespace_seconds() -> float:
    """The processor time of a run whose /proc has only its own processes."""
    ticks = 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            ticks += sum(map(int, file.read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def proportional_bytes(process: Path) -> int:
    try:
        found = re.search(r"^Pss: +(\d+) kB", (process / "smaps_rollup").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return 1024 * int(found[1]) if found else 0


class Clock:
    """On one core it takes processor time, in which the machine's other programs do not count.

    An `isolated` program has a process namespace, and all of that counts.
    """

    def __init__(self, job: Job, isolated: bool = False) -> None:
        self._job, self._isolated = job, isolated
        self._now: Callable[[], float] = time.perf_counter
        if job.threads * job.processes == 1 and job.gpu is None:
            self._now = namespace_seconds if isolated else time.process_time
        self._seconds: list[float] = []
        self.loss = math.nan
        self._last = self._now()

    def round_done(self, test_loss: Callable[[], float]) -> bool:
        """Tells whether that was enough. `test_loss` is called once, off the clock."""
        self._seconds.append(self._now() - self._last)
        done = len(self._seconds)
        if done == 1:
            print(f"round 1/{self._job.rounds}", flush=True)
        if done == self._job.rounds:
            self.loss = test_loss()
        is_enough = done >= self._job.rounds and sum(self._seconds[1:]) >= LEAST_SECONDS
        self._last = self._now()
        return is_enough

    def finish(self) -> None:
        others = set(Path("/proc").glob("[0-9]*")) - {Path("/proc/self").resolve()}
        others_bytes = sum(map(proportional_bytes, others)) if self._isolated else 0
        rows = ["round,seconds,test_loss,other_processes_bytes"]
        rows += [f"{number},{seconds},," for number, seconds in enumerate(self._seconds, start=1)]
        rows[-1] = f"{rows[-1][:-1]}{self.loss},{others_bytes}"
        (self._job.out / "metrics.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")

    def run(self, one_round: Callable[[int], object], test_loss: Callable[[], float]) -> None:
        for number in itertools.count():
            one_round(number)
            if self.round_done(test_loss):
                break
        self.finish()
