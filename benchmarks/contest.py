"""Runs one workload in Hansa and in each peer, in turns, on the same cores."""

import argparse
import json
import math
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.runs import Run, argument_parser, train
from benchmarks.workloads import Workload, Workloads

# Each peer's environment, its package, and the module that runs it.
PEERS = {
    "TFF": ("tff", "tensorflow_federated", "tff_fed_avg"),
    "pfl": ("torch", "pfl", "pfl_research"),
    "PyTorch": ("torch", "torch", "torch_loop"),
    "JAX": ("jax", "jax", "jax_loop"),
}
# These step all of a round's clients together, as the XLA engine does.
STACKED_PEERS = {
    "torch.func.vmap": ("torch", "torch", "torch_vmap"),
    "jax.vmap": ("jax", "jax", "jax_vmap"),
}
# The peers start from Hansa's weights, but draw cohorts, shuffles and dropout of their own.
LOSS_TOLERANCE = 0.2


@dataclass(frozen=True)
class Result:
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


def contest_parser(
    description: str | None, peers: Sequence[str] = tuple(PEERS)
) -> argparse.ArgumentParser:
    parser = argument_parser(description)
    for name, folder in {"jax": "venv", "tff": "tff", "torch": "pytorch"}.items():
        default = Path("build", folder, "bin", "python")
        parser.add_argument(f"--{name}-python", type=Path, default=default)
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--repeats", type=int, default=1, help="runs of each program")
    parser.add_argument("--folder", type=Path, default=Path("build/workloads"), help="for data")
    return parser


class Contest:
    """`source` is as in `Workloads`."""

    def __init__(self, options: argparse.Namespace, source: Path | None = None) -> None:
        self._options = options
        self.workloads = Workloads(options.hansa, options.experiments, options.folder, source)
        self.faults: list[str] = []
        self._peers = {}
        for peer in options.peers:
            environment, package, module = (PEERS | STACKED_PEERS)[peer]
            python = getattr(options, f"{environment}_python")
            probe = f"import importlib.util; exit(not importlib.util.find_spec('{package}'))"
            if python.exists() and subprocess.call([python, "-c", probe]) == 0:
                self._peers[peer] = [str(python), "-m", f"benchmarks.peers.{module}"]
            else:
                print(f"{peer} could not be installed, or is not: {python} has no {package}.")

    def peak_flops(self, core: int) -> float:
        program = Path(self._options.hansa).with_name("peak_bench")
        command = ["taskset", "--cpu-list", str(core), str(program), "--benchmark_format=json"]
        report = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        return float(max(entry["flops"] for entry in report["benchmarks"]))

    def run(
        self, title: str, workload: Workload, cores: Sequence[int], device: str | None = None
    ) -> dict[str, Result]:
        """With a `device`, all run there, and Hansa on its XLA engine."""
        commands = {"Hansa": [self._options.hansa, "train", *workload.arguments]}
        commands |= {peer: [*start, str(workload.job)] for peer, start in self._peers.items()}
        if device:
            commands = {name: [*start, "--device", device] for name, start in commands.items()}
            commands["Hansa"] += ["--engine", "xla"]
        results = {name: Result([]) for name in commands}
        for _ in range(self._options.repeats):
            for name in list(results):
                try:
                    results[name].runs.append(train(commands[name], cores, len(cores)))
                except RuntimeError as error:
                    # A peer that fails, as for lack of memory, should not cost the other figures.
                    if name == "Hansa":
                        raise
                    self.faults.append(f"{title}: {error}")
                    del results[name]
        ours = results["Hansa"].loss
        self.faults += [
            f"{title}: {name} reached a loss of {result.loss:.3f}, and Hansa {ours:.3f}"
            for name, result in results.items()
            if not math.isclose(result.loss, ours, rel_tol=LOSS_TOLERANCE)
        ]
        return results

    def verdict(self) -> int:
        print("\n".join(self.faults) or f"\nAll losses agree within {LOSS_TOLERANCE:.0%}.")
        return 1 if self.faults else 0


def speed_up(results: dict[str, Result], peers: Sequence[str]) -> str:
    """Hansa's, against the fastest of those peers."""
    times = [results[peer].seconds for peer in peers if peer in results]
    return f"{min(times) / results['Hansa'].seconds:.2f}x" if times else ""


def speed_up_cells(results: dict[str, Result]) -> list[str]:
    return [speed_up(results, ["TFF", "pfl", "PyTorch"]), speed_up(results, ["JAX"])]


SPEED_UP_HEADINGS = ["Against TFF, pfl and PyTorch", "Against JAX"]
