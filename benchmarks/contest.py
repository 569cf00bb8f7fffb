"""Runs one workload in Hansa and in each peer, one after another, on the same cores."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.jobs import write_job
from benchmarks.programs import CONVERTED, HANSA, PEERS, Program, has_layers
from benchmarks.runs import ISOLATED, QUIET, Run, train
from benchmarks.workloads import Workload

PYTHONS = {
    "jax": "venv",
    "torch": "pytorch",
}
PYTHONS |= {name: name for name in ("pfl", "flower", "tff")}
# The peers start from Hansa's weights, but draw cohorts, shuffles and dropout of their own. A loss
# may be off by this share of Hansa's,
LOSS_TOLERANCE = 0.2
# and by no more than this share of how far Hansa's has moved, so that a peer must have trained.
MOVE_TOLERANCE = 0.5
# Otherwise glibc gives a large tensor's pages back each time, and the next one faults them in.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}


@dataclass(frozen=True)
class Result:
    family: str
    runs: list[Run]

    @property
    def seconds(self) -> float:
        """The median round, without each run's first, in which all of them plan or compile."""
        return statistics.median(seconds for run in self.runs for seconds in run.round_seconds[1:])

    @property
    def compile_seconds(self) -> float:
        """What the first round takes beyond a steady one."""
        return max(min(run.round_seconds[0] for run in self.runs) - self.seconds, 0)

    @property
    def peak_bytes(self) -> int:
        return max(run.peak_bytes for run in self.runs)

    @property
    def loss(self) -> float:
        return self.runs[-1].loss


def contest_parser(description: str | None, peers: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="the folder with mnist/ and shakespeare.txt")
    for name, folder in PYTHONS.items():
        default = Path("build", folder, "bin", "python")
        parser.add_argument(f"--{name}-python", type=Path, default=default)
    parser.add_argument("--peers", nargs="*", choices=peers, default=list(peers))
    parser.add_argument("--repeats", type=int, default=1, help="runs of each program, in turns")
    parser.add_argument("--folder", type=Path, default=Path("build/workloads"), help="for data")
    parser.set_defaults(hansa_python=Path(sys.executable))
    return parser


class Contest:
    """With a `device`, all run there, Hansa on its XLA engine, and no compiler keeps a cache."""

    def __init__(self, options: argparse.Namespace, device: str | None = None) -> None:
        if options.repeats < 1 or not (options.data and options.data.is_dir()):
            sys.exit("expected at least one repeat, and a folder as --data")
        self._options, self._device = options, device
        self.faults: list[str] = []
        self._peers = {name: PEERS[name] for name in options.peers if self._has(name)}

    def _python(self, program: Program) -> Path:
        python: Path = getattr(self._options, f"{program.environment}_python")
        return python

    def _has(self, name: str) -> bool:
        python, package = self._python(PEERS[name]), PEERS[name].package
        probe = f"import importlib.util; exit(not importlib.util.find_spec('{package}'))"
        if python.exists() and subprocess.call([python, "-c", probe]) == 0:
            return True
        print(f"{name} is not measured: {python} has no {package}.")
        return False

    def _run(self, program: Program, job: Path, cores: Sequence[int], processes: int = 1) -> Run:
        command = [str(self._python(program)), "-m", f"benchmarks.peers.{program.module}", str(job)]
        command += [f"--form={program.form}", f"--processes={processes}"]
        settings = {} if program.family == "Hansa" else dict(KEEP_MEMORY)
        if self._device:
            command += ["--device", self._device]
        else:
            caches = self._options.folder.resolve() / "caches"
            settings["TORCHINDUCTOR_CACHE_DIR"] = str(caches / "inductor")
            settings["JAX_COMPILATION_CACHE_DIR"] = str(caches / "jax")
        with tempfile.TemporaryDirectory() as scratch:
            if program.is_isolated:
                command = [*ISOLATED, *command]
                settings |= QUIET | {"FLWR_HOME": scratch, "RAY_TMPDIR": scratch}
            return train(command, cores, len(cores), settings=settings)

    def _run_apart(self, program: Program, job: Path, cores: Sequence[int]) -> Run:
        """A process on each core, with its share of the cohort. They do not even pay to average."""
        with ThreadPoolExecutor(len(cores)) as pool:
            runs = pool.map(lambda core: self._run(program, job, [core], len(cores)), cores)
            return max(runs, key=lambda run: statistics.median(run.round_seconds[1:]))

    def _check_losses(
        self, title: str, work: Workload, job: Path, results: dict[str, Result]
    ) -> None:
        first, ours = float(job.with_name("first_loss").read_text("ascii")), results["Hansa"].loss
        allowed = LOSS_TOLERANCE * ours
        if work.evaluates:
            # The strided convolutions of those networks are a pixel off in PyTorch.
            allowed = (0.01 if "residual" in work.kinds else 1e-4) * ours
        elif not work.is_chaotic:
            allowed = min(allowed, MOVE_TOLERANCE * abs(first - ours))
        self.faults += [
            f"{title}: from {first:.3f}, {name} reached a loss of {result.loss:.3f}, "
            f"and Hansa {ours:.3f}"
            for name, result in results.items()
            if not abs(result.loss - ours) <= allowed
        ]

    def run(
        self, title: str, work: Workload, cores: Sequence[int], only: Collection[str] = PEERS
    ) -> dict[str, Result]:
        job = write_job(work, self._options.data, self._options.folder / title)
        entries: dict[str, tuple[Program, Callable[[Program, Path, Sequence[int]], Run]]]
        entries = {"Hansa": (HANSA if has_layers(work) else CONVERTED, self._run)}
        can_split = len(cores) > 1 and work.cohort % len(cores) == 0 and not self._device
        for name, peer in self._peers.items():
            if name in only and peer.takes(work):
                entries[name] = peer, self._run
                if can_split and peer.family != "Hansa" and not peer.is_isolated:
                    entries[f"{name}, {len(cores)} processes"] = peer, self._run_apart
        results = {name: Result(program.family, []) for name, (program, _) in entries.items()}
        for _ in range(self._options.repeats):
            for name in list(results):
                program, run = entries[name]
                try:
                    results[name].runs.append(run(program, job, cores))
                except RuntimeError as error:
                    # A peer that fails, as for lack of memory, should not cost the other figures.
                    if name == "Hansa":
                        raise
                    self.faults.append(f"{title}: {error}")
                    del results[name]
        # A process with a part of the cohort learns something else, and has the same code.
        whole = {name: one for name, one in results.items() if entries[name][1] == self._run}
        self._check_losses(title, work, job, whole)
        return results

    def verdict(self) -> int:
        print("\n" + ("\n".join(self.faults) or "The losses agree, and no target is missed."))
        return 1 if self.faults else 0
