"""Times whole rounds of each workload in Hansa and in its peers, and fails if it misses a target.

A time is the median round without the first. It includes sampling, shuffling, batching, aggregation
and the server's step. On one core it is processor time. On several it is wall time, and a peer also
runs as a process on each core. Each workload's folder keeps an experiment for `hansa train`.
"""

import argparse
import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.contest import Contest, Result, contest_parser
from benchmarks.flops import peak_flops, round_flops
from benchmarks.programs import PEERS, has_layers
from benchmarks.runs import has_bfloat16, print_header, print_row, usable_cores
from benchmarks.workloads import WORKLOADS, Workload

FAMILIES = ["JAX", "PyTorch", "pfl", "Flower", "TFF"]
MOST_SLOWDOWN_CONVERTED = 1.15
# For --quick: the forms that are near their family's fastest, and at times the simulators.
SIMULATORS = "pfl flower tff"
CONTENDERS = {
    "cohort": f"jax-scan jax-vmap torch-vmap {SIMULATORS}",
    "mlp": f"jax-scan torch torch-vmap hansa-converted {SIMULATORS}",
    "mlp-momentum": "jax-scan torch",
    "mlp-adam": "jax-scan torch",
    "cnn": f"jax-steps torch torch-onednn {SIMULATORS}",
    "cifar": "jax-steps torch torch-onednn",
    "lenet": "jax-steps torch torch-compile",
    "resnet18": "jax-steps torch torch-compile hansa-converted",
    "gru": "jax-scan torch hansa-converted",
    "lstm": "jax-scan torch",
    "unet3d": "torch",
    "test-mlp": "torch torch-onednn",
}
USUAL_CONTENDERS = "torch torch-compile"

Results = dict[str, Result]


def parse() -> argparse.Namespace:
    parser = contest_parser(__doc__, PEERS)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--quick", action="store_true", help="leave out forms that are far behind")
    parser.add_argument("--cores", type=int, default=1)
    sizes = {"--sizes": "widths and batches, which then become odd", "--cohorts": "the cohort"}
    for name, what in sizes.items():
        parser.add_argument(name, nargs="+", type=float, default=[1], help=f"factors of {what}")
    parser.add_argument("--batch", type=int, help="in place of each workload's; the target is 1")
    parser.add_argument("--peak-program", type=Path, default=Path("build/bin/peak_bench"))
    options = parser.parse_args()
    if not 1 <= options.cores <= len(usable_cores()):
        parser.error(f"expected from 1 to {len(usable_cores())} cores")
    if min(*options.sizes, *options.cohorts, options.batch or 1) <= 0:
        parser.error("expected factors and a batch above 0")
    return options


def variants(name: str, options: argparse.Namespace) -> Iterator[tuple[str, Workload]]:
    for size, factor in itertools.product(options.sizes, options.cohorts):
        work = WORKLOADS[name].scaled(size)
        title = name + (f"-{size:.0%}" if size != 1 else "")
        if not work.evaluates:
            work = work.with_cohort(max(options.cores, round(factor * work.cohort)))
            title += f"-x{factor:g}" if factor != 1 else ""
        if options.batch:
            title, work = f"{title}-batch{options.batch}", work.with_batch(options.batch)
        yield title, work


def print_programs(title: str, results: Results) -> None:
    for name, result in results.items():
        first = min(run.first_round_seconds for run in result.runs)
        figures = f"{1e3 * result.seconds:,.1f}", f"{first:.1f}", f"{result.peak_bytes / 1e6:,.0f}"
        print_row(title, name, *figures, f"{result.loss:.3f}")


def leads(results: Results) -> dict[str, float]:
    """Hansa's, over the fastest of each family."""
    slowest_first = sorted(results.values(), key=lambda result: -result.seconds)
    return {one.family: one.seconds / results["Hansa"].seconds for one in slowest_first}


def misses(title: str, work: Workload, results: Results) -> list[str]:
    missed, lead = [], leads(results).get(work.against, math.inf)
    if lead < work.target:
        missed.append(f"{title}: {lead:.2f}x against {work.against} misses {work.target:g}x")
    slowdown = results.get("hansa-converted", results["Hansa"]).seconds / results["Hansa"].seconds
    if slowdown > MOST_SLOWDOWN_CONVERTED:
        missed.append(f"{title}: a module from PyTorch takes {slowdown:.2f}x the time of layers")
    return missed


def times(ratio: float) -> str:
    return f"{ratio:,.2f}x" if ratio < 10 else f"{ratio:,.0f}x"


def summary(work: Workload, results: Results, peak: float) -> list[str]:
    ours, ratios = results["Hansa"].seconds, leads(results)
    peers = [name for name, result in results.items() if result.family != "Hansa"]
    cells = [
        f"{1e3 * ours:,.1f}",
        f"{round_flops(work) / ours / peak:.0%}" if has_layers(work) else "",
    ]
    fastest = min(peers, key=lambda name: results[name].seconds, default="")
    cells.append(fastest)
    for family in FAMILIES:
        cell = "" if family not in ratios else times(ratios[family])
        cells.append(f"**{cell}**" if fastest and results[fastest].family == family else cell)
    verdict = ", not measured"
    if work.against in ratios:
        verdict = ": **missed**" if ratios[work.against] < work.target else ""
    return [*cells, f"{work.target:g}x {work.against}{verdict}"]


def main() -> int:
    options = parse()
    contest, cores, rows = Contest(options), usable_cores()[-options.cores :], []
    peak = len(cores) * peak_flops(options.peak_program, cores[0])
    headings = ["Workload", "Hansa (ms)", "Of the peak", "Fastest peer", *FAMILIES]
    headings += ["Target"] if len(cores) == 1 else []
    print_header("Workload", "Program", "Round (ms)", "To the first (s)", "Peak (MB)", "Loss")
    for name in options.only:
        if WORKLOADS[name].precision == "bfloat16" and not has_bfloat16():
            print_row(name, "not measured: this CPU has no bfloat16 instructions", *[""] * 4)
            continue
        only = CONTENDERS.get(name, USUAL_CONTENDERS).split() if options.quick else PEERS
        for title, work in variants(name, options):
            results = contest.run(title, work, cores, only)
            print_programs(title, results)
            rows.append([title, *summary(work, results, peak)][: len(headings)])
            contest.faults += misses(title, work, results) if len(cores) == 1 else []
    print(f"\nThe peak of {len(cores)} of these cores is {peak / 1e9:.0f} GFLOP/s.\n")
    print_header(*headings)
    for row in rows:
        print_row(*row)
    return contest.verdict()


if __name__ == "__main__":
    sys.exit(main())
