"""Times the XLA engine on the CPU plugin, beside hand-written JAX with the whole round compiled."""

import sys
from dataclasses import replace

from benchmarks.contest import Contest, contest_parser
from benchmarks.runs import print_header, print_row, usable_cores
from benchmarks.workloads import WORKLOADS

PEER = "jax-vmap"
MOST_OF_PEERS_TIME = 1.15
# On a CPU, JAX takes minutes for a round of ten clients' convolutions.
CASES = {
    "cohort": replace(WORKLOADS["cohort"], rounds=20),
    "mlp": replace(WORKLOADS["mlp"], rounds=6),
    "cnn": replace(WORKLOADS["cnn"], population=100, cohort=2, steps=60, rounds=3),
}


def main() -> int:
    parser = contest_parser(__doc__, [PEER])
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cohorts", nargs="+", type=float, default=[1, 10], help="factors")
    options = parser.parse_args()
    if min(options.cohorts) <= 0:
        parser.error("expected factors above 0")

    contest = Contest(options, "/CPU:0")
    figures = ("Round (ms)", "Compiling (s)", "Peak memory (MB)")
    headings = (f"{figure}: Hansa / JAX" for figure in figures)
    print_header("Workload", "Clients a round", *headings, "Hansa's time over JAX's")
    for name in options.only:
        for factor in options.cohorts:
            title = f"xla-{name}-x{factor:g}"
            work = CASES[name].with_cohort(max(1, round(factor * CASES[name].cohort)))
            results = contest.run(title, work, usable_cores())
            if PEER not in results:
                print("\n".join(contest.faults))
                return 1
            both = results["Hansa"], results[PEER]
            ratio = both[0].seconds / both[1].seconds
            print_row(
                name,
                f"{work.cohort:,}",
                " / ".join(f"{1e3 * one.seconds:,.1f}" for one in both),
                " / ".join(f"{one.compile_seconds:.1f}" for one in both),
                " / ".join(f"{one.peak_bytes / 1e6:,.0f}" for one in both),
                f"{ratio:.2f}",
            )
            if ratio > MOST_OF_PEERS_TIME:
                contest.faults.append(
                    f"{title}: {ratio:.2f} misses the target of {MOST_OF_PEERS_TIME}"
                )
    return contest.verdict()


if __name__ == "__main__":
    sys.exit(main())
